//! Checkpoints with the published configs, tensors and files, and random weights.

mod shallow;
mod tensors;
mod tokenizer;
mod values;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Map, Value, json};

pub use self::shallow::VOCABULARY as SHALLOW_VOCABULARY;
pub use self::tensors::Contents;
use crate::paths;

/// Holds `recipes.json`, and for each model the list that `tests/reference/published_shapes.py` recorded.
const RECIPES: &str = "xtask/random-models";

/// What a model has besides its tensors.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Recipe {
    /// Published files. Where a model's own is not at hand, a sibling's stands in.
    copy: Vec<String>,
    /// Top-level keys to set in JSON files, which need not have been copied.
    set: BTreeMap<String, Map<String, Value>>,
    /// The special tokens that `tokenizer_config.json` does not number, in runs, by the id of each run's first.
    tokens: BTreeMap<usize, String>,
    /// The special tokens that the tokenizer puts around a text, which is `$`.
    frame: Option<String>,
    /// The limit on a file of weights. A copied index takes its place.
    shard_gigabytes: Option<u64>,
    /// How to cut it down to a layer of each kind.
    shallow: shallow::Cut,
}

impl Recipe {
    fn named(name: &str) -> Result<Self> {
        let mut all: BTreeMap<String, Self> =
            serde_json::from_value(read_json(&Path::new(RECIPES).join("recipes.json"))?)?;
        all.remove(name).with_context(|| {
            format!("no model is called {name}; there are {}", Vec::from_iter(all.into_keys()).join(", "))
        })
    }

    fn write_configs(&self, shared: &Path, folder: &Path) -> Result<()> {
        for path in &self.copy {
            let source = shared.join("checkpoints").join(path);
            let bytes = fs::read(&source).with_context(|| format!("cannot read {}", source.display()))?;
            let name = path.rsplit('/').next().unwrap_or(path).replace(".partial", "");
            fs::write(folder.join(name), bytes)?;
        }
        for (name, keys) in &self.set {
            let mut file = read_json_if_present(&folder.join(name))?;
            keys.iter().for_each(|(key, value)| file[key] = value.clone());
            write_json(&folder.join(name), &file)?;
        }
        Ok(())
    }
}

/// Writes the model called `name` into a new or empty `folder`. `shared` has the published files under `checkpoints/`.
pub fn write(name: &str, shared: &Path, folder: &Path, contents: Contents) -> Result<()> {
    let recipe = Recipe::named(name)?;
    let tensors = tensors::parse(&read_list(name)?)?;
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    ensure!(folder.read_dir()?.next().is_none(), "{} is not empty; name a new folder", folder.display());

    announce(name, &tensors, folder);
    recipe.write_configs(shared, folder)?;
    tokenizer::write(&recipe, folder)?;
    tensors::write(&tensors, recipe.shard_gigabytes.map(|limit| limit * 1_000_000_000), folder, contents)
}

/// The folder under `parent` that holds `name` at its published widths, with a layer of each kind and a small
/// vocabulary. It is written unless it is there already.
pub fn shallow(name: &str, shared: &Path, parent: &Path) -> Result<PathBuf> {
    let (recipe, list, folder) = (Recipe::named(name)?, read_list(name)?, parent.join(name));
    paths::make_once(&folder, &format!("{SHALLOW_VOCABULARY} {recipe:?}\n{list}"), || {
        recipe.write_configs(shared, &folder)?;
        let mut config = read_json(&folder.join("config.json"))?;
        let tensors = recipe.shallow.tensors(&list, vocabulary(&config)?)?;
        announce(name, &tensors, &folder);
        recipe.shallow.configure(&mut config)?;
        write_json(&folder.join("config.json"), &config)?;
        tokenizer::write(&recipe, &folder)?;
        // A copied index names the layers that are gone.
        if folder.join(tensors::INDEX).exists() {
            fs::remove_file(folder.join(tensors::INDEX))?;
        }
        tensors::write(&tensors, None, &folder, Contents::Random { seed: 0 })
    })?;
    Ok(folder)
}

fn read_list(name: &str) -> Result<String> {
    Ok(fs::read_to_string(Path::new(RECIPES).join(format!("{name}.txt")))?)
}

fn announce(name: &str, tensors: &[tensors::Tensor], folder: &Path) {
    let size: u64 = tensors.iter().map(tensors::Tensor::bytes).sum();
    eprintln!("Writing {name}, {} tensors in {:.1} GB, to {}", tensors.len(), size as f64 / 1e9, folder.display());
}

fn vocabulary(config: &Value) -> Result<u64> {
    config.get("text_config").unwrap_or(config)["vocab_size"].as_u64().context("no vocab_size")
}

/// The names that a pattern such as `layers.{0-3,7}.weight` stands for. One without braces stands for itself.
fn expand(pattern: &str) -> Result<Vec<String>> {
    let Some((before, rest)) = pattern.split_once('{') else { return Ok(vec![pattern.into()]) };
    let (ranges, after) = rest.split_once('}').with_context(|| format!("{pattern} lacks a closing brace"))?;
    let mut names = Vec::new();
    for range in ranges.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        names.extend((first.parse::<u32>()?..=last.parse()?).map(|number| format!("{before}{number}{after}")));
    }
    Ok(names)
}

fn read_json(path: &Path) -> Result<Value> {
    let read = || anyhow::Ok(serde_json::from_slice(&fs::read(path)?)?);
    read().with_context(|| format!("cannot read {}", path.display()))
}

fn read_json_if_present(path: &Path) -> Result<Value> {
    if path.exists() { read_json(path) } else { Ok(json!({})) }
}

fn write_json(path: &Path, value: &impl serde::Serialize) -> Result<()> {
    fs::write(path, serde_json::to_vec_pretty(value)?).with_context(|| format!("cannot write {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::expand;

    #[test]
    fn a_pattern_stands_for_every_number_in_its_ranges() {
        assert_eq!(expand("a.{0-1,9}.b").unwrap(), ["a.0.b", "a.1.b", "a.9.b"]);
        assert_eq!(expand("a.0.b").unwrap(), ["a.0.b"]);
    }
}
