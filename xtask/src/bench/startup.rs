//! The time from a cached model to the first token, by stage.

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::json;

use super::{Bench, SMOLLM2, browser, median, print_table};
use crate::paths;
use crate::process::Run;

const PROMPT_TOKENS: usize = 32;
const HEADER: [&str; 8] = ["Device", "Case", "Open", "Files", "Weights", "Shaders", "First token", "In all"];

#[derive(Deserialize)]
struct Benchmark {
    device: String,
    startup: Startup,
}

#[derive(Deserialize)]
struct Startup {
    device_ms: f64,
    files_ms: f64,
    weights_ms: f64,
    shaders_ms: f64,
    first_token_ms: f64,
}

impl Startup {
    fn stages_and_sum(&self) -> Vec<f64> {
        let stages = [self.device_ms, self.files_ms, self.weights_ms, self.shaders_ms, self.first_token_ms];
        stages.into_iter().chain([stages.iter().sum()]).collect()
    }
}

/// Prints the stages on the CPU, on the GPU with and without the driver's shader cache, and in Chromium.
pub fn run(bench: &Bench) -> Result<()> {
    let cache = bench.folder().join("shader-cache");
    let natively = |device: &str, cold: bool| -> Result<Benchmark> {
        if cold {
            paths::clear(&cache)?;
        }
        let mut command = bench.ocellus();
        command.args(["bench", "--model", SMOLLM2, "--device", device, "--runs", "1", "--no-counts", "--json"]);
        command.args(["--prompt-tokens", &PROMPT_TOKENS.to_string(), "--new-tokens", "1"]);
        let output = command.env("MESA_SHADER_CACHE_DIR", &cache).env_remove("MESA_SHADER_CACHE_DISABLE").read()?;
        serde_json::from_str(&output).context("cannot read `ocellus bench`")
    };

    // This downloads the model if need be, and brings it into the system's file cache.
    natively("cpu", false)?;
    let (mut cpu, mut cold, mut warm) = (Vec::new(), Vec::new(), Vec::new());
    for run in 1..=bench.runs {
        eprintln!("Starting up, run {run} of {}", bench.runs);
        cpu.push(natively("cpu", false)?);
        cold.push(natively(&bench.device, true)?);
        warm.push(natively(&bench.device, false)?);
    }
    let mut rows = vec![row("", &cpu), row("Empty shader cache", &cold), row("Warm shader cache", &warm)];

    // The native rows are worth having even if Chromium fails.
    let in_chromium = second_visit(bench).map(|visit| rows.push(row("Chromium, second visit", &[visit])));
    let title = format!(
        "{SMOLLM2}, from the model's cache to the first token after a prompt of {PROMPT_TOKENS}, in ms. Medians of {} \
         alternating runs, and one run in Chromium. Shaders is what is left to compile after the weights. Only Mesa's \
         drivers heed the setting that empties the shader cache.",
        bench.runs
    );
    print_table(&title, &HEADER, &rows);
    in_chromium
}

fn second_visit(bench: &Bench) -> Result<Benchmark> {
    let workload = json!({"prompt_tokens": PROMPT_TOKENS, "new_tokens": 1, "runs": 1, "media": false, "counts": false});
    serde_json::from_value(browser::benchmark(bench, SMOLLM2, workload, true)?).context("cannot read the benchmark")
}

fn row(case: &str, runs: &[Benchmark]) -> Vec<String> {
    let times: Vec<_> = runs.iter().map(|run| run.startup.stages_and_sum()).collect();
    let column = |index: usize| format!("{:.0}", median(times.iter().map(|run| run[index]).collect()));
    [runs[0].device.clone(), case.into()].into_iter().chain((0..times[0].len()).map(column)).collect()
}
