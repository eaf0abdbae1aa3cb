//! The shallow random checkpoints, for every part that runs one.

use std::env;
use std::path::{self, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::bench::Bench;
use crate::random_model;

/// Narrows a part to some of its models, by their names with commas between.
const SELECTION: &str = "OCELLUS_FAMILIES";

/// The folder with the published configs and the source of `gpu_stats`.
pub fn shared() -> Result<PathBuf> {
    let folder = env::var_os("OCELLUS_SHARED").filter(|folder| !folder.is_empty());
    Ok(path::absolute(folder.context("set OCELLUS_SHARED to the folder that holds checkpoints/ and gpu-stats/")?)?)
}

/// What `--model` takes for `name`: a hub id as it is, or the folder of that recipe's shallow checkpoint.
pub fn model(bench: &Bench, name: &str) -> Result<String> {
    if name.contains('/') {
        return Ok(name.into());
    }
    let folder = random_model::shallow(name, &shared()?, &bench.folder().join("shallow"))?;
    Ok(folder.to_str().context("the target folder's path is not UTF-8")?.into())
}

/// A recipe's name, or a hub id without its owner.
pub fn short_name(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name)
}

/// Those of `all` that the environment selects, which by default is every one.
pub fn selected<T: Copy>(all: &[T], name: impl Fn(T) -> &'static str) -> Result<Vec<T>> {
    let list = env::var(SELECTION).unwrap_or_default();
    let wanted: Vec<&str> = list.split(',').filter(|name| !name.is_empty()).collect();
    let mut known: Vec<&str> = all.iter().map(|&each| short_name(name(each))).collect();
    known.dedup();
    ensure!(wanted.iter().all(|name| known.contains(name)), "{SELECTION} may name only {}", known.join(", "));
    Ok(all.iter().copied().filter(|&each| wanted.is_empty() || wanted.contains(&short_name(name(each)))).collect())
}
