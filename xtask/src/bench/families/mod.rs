//! Where the time goes in one layer of each tower and decoder, at its published size.

pub mod checkpoints;

use std::fs;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::{Bench, SMOLVLM, print_table};
use crate::random_model::SHALLOW_VOCABULARY;

/// SmolVLM is small enough to run whole. Phi-3-mini is left out, being Phi-3.5-vision's decoder.
const MODELS: &[&str] = &[
    SMOLVLM,
    "bart-base",
    "florence-2-base",
    "gemma-4-e2b",
    "ministral-3-3b",
    "mistral-7b",
    "phi-3.5-vision",
    "phi-4-multimodal",
    "qwen2-0.5b",
    "qwen2-vl-2b",
];
const PROMPT_TOKENS: &str = "64";
const NEW_TOKENS: &str = "4";

/// What the names of the kernels that have columns of their own begin with.
const GROUPS: [&str; 2] = ["product", "attention"];

#[derive(Deserialize)]
struct Profiled {
    device: String,
    profile: Profile,
}

#[derive(Deserialize)]
struct Profile {
    stages: Vec<Stage>,
}

#[derive(Deserialize)]
struct Stage {
    stage: String,
    ms: f64,
    kernels: Vec<Kernel>,
}

#[derive(Deserialize)]
struct Kernel {
    name: String,
    ms: f64,
    share_of_peak: f64,
}

impl Stage {
    fn cells(&self) -> Vec<String> {
        let named = |group| self.kernels.iter().filter(|kernel| kernel.name.starts_with(group)).collect::<Vec<_>>();
        let others = self.kernels.iter().filter(|kernel| !GROUPS.iter().any(|group| kernel.name.starts_with(group)));
        let slowest = others.max_by(|one, other| one.ms.total_cmp(&other.ms));
        let mut cells = vec![self.stage.clone(), format!("{:.1}", self.ms)];
        cells.extend(GROUPS.map(|group| self.shares(&named(group))));
        cells.extend(slowest.map_or_else(Default::default, |kernel| [kernel.name.clone(), self.shares(&[kernel])]));
        cells
    }

    /// The share of the stage's time that `kernels` take, and their share of the peak over that time.
    fn shares(&self, kernels: &[&Kernel]) -> String {
        let ms: f64 = kernels.iter().map(|kernel| kernel.ms).sum();
        let ms_at_peak: f64 = kernels.iter().map(|kernel| kernel.ms * kernel.share_of_peak).sum();
        if ms > 0.0 {
            format!("{:.0}% at {:.0}%", 100.0 * ms / self.ms, 100.0 * ms_at_peak / ms)
        } else {
            String::new()
        }
    }
}

/// Profiles each model, and prints a row for each of its stages. One that fails does not keep the next from running.
pub fn run(bench: &Bench) -> Result<()> {
    let (mut rows, mut device, mut failures) = (Vec::new(), String::new(), String::new());
    for model in checkpoints::selected(MODELS, |name| name)? {
        let name = checkpoints::short_name(model);
        match profile(bench, model) {
            Ok(profiled) => {
                device = profiled.device;
                for (index, stage) in profiled.profile.stages.iter().enumerate() {
                    rows.push(
                        [vec![if index == 0 { format!("`{name}`") } else { String::new() }], stage.cells()].concat(),
                    );
                }
            }
            Err(error) => failures += &format!("\n  {name}: {error:#}"),
        }
    }
    let title = format!(
        "On {device}. SmolVLM is whole. The others have random weights, one layer of each kind and a vocabulary of \
         {SHALLOW_VOCABULARY}. Prefill is of {PROMPT_TOKENS} tokens, and decode is one step. \"60% at 80%\" is 60% \
         of the stage's time, at 80% of the device's measured peak."
    );
    print_table(
        &title,
        &["Model", "Stage", "ms", "Products", "Attention", "Slowest other kernel", "Its shares"],
        &rows,
    );
    eprintln!("Each kernel's figures are in {}", bench.folder().join("profile-*.json").display());
    ensure!(failures.is_empty(), "some models could not be profiled:{failures}");
    Ok(())
}

fn profile(bench: &Bench, name: &str) -> Result<Profiled> {
    let (model, name) = (checkpoints::model(bench, name)?, checkpoints::short_name(name));
    eprintln!("Profiling {name}");
    let subject = ["bench", "--model", &model, "--device", &bench.device, "--profile", "--no-counts", "--runs", "1"];
    let json = bench.json(&[&subject[..], &["--prompt-tokens", PROMPT_TOKENS, "--new-tokens", NEW_TOKENS]].concat())?;
    fs::write(bench.folder().join(format!("profile-{name}.json")), serde_json::to_vec_pretty(&json)?)?;
    serde_json::from_value(json).context("cannot read the profile")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_of_kernels_has_their_time_and_a_share_of_the_peak_weighted_by_it() {
        let kernels = [("product a", 60.0, 0.5), ("product b", 20.0, 0.9), ("copy", 5.0, 1.0), ("norm", 15.0, 0.2)];
        let kernels = kernels.map(|(name, ms, share_of_peak)| Kernel { name: name.into(), ms, share_of_peak }).into();
        let cells = Stage { stage: "image".into(), ms: 100.0, kernels }.cells();
        assert_eq!(cells, ["image", "100.0", "80% at 60%", "", "norm", "15% at 20%"]);
    }
}
