//! Our CPU path beside transformers, with the same number of threads.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::comparison::{Comparison, Figure, Weights};
use super::ours::Ours;
use super::{Bench, SMOLLM2, SMOLVLM, median, print_table};
use crate::process::Run;
use crate::setup::Venv;

const SCRIPT: &str = "tests/peers/time_transformers.py";
const REQUIREMENTS: &str = "tests/peers/requirements-torch.txt";

/// Each figure, and the ratio that it should reach.
const FIGURES: [(Figure, f64); 4] = [
    (Figure::Decode { tokens: 32, after: 128, weights: Weights::Stored }, 2.0),
    (Figure::Prefill { tokens: 128 }, 0.8),
    (Figure::Prefill { tokens: 512 }, 0.8),
    (Figure::Tile, 0.8),
];

/// The type of our own arithmetic, which gets a column even where the other is faster.
const FLOAT32: &str = "float32";
const DTYPES: [&str; 2] = [FLOAT32, "bfloat16"];

/// What one run of the script prints.
#[derive(Deserialize)]
struct Measured {
    versions: String,
    /// By type, then by work.
    figures: BTreeMap<String, BTreeMap<String, f64>>,
}

/// Prints the table.
pub fn run(bench: &Bench) -> Result<()> {
    let python = Venv::for_peers(bench.paths, &[REQUIREMENTS])?;
    let ours = Ours::on(bench, "cpu")?;
    let threads = thread_count(&ours.device_name)?;

    let (mut comparisons, mut peer_runs) = (FIGURES.map(Comparison::new), Vec::new());
    // The peer measures all its figures in one process, because starting torch takes longer than any of them.
    for _ in 0..bench.runs {
        comparisons.iter_mut().try_for_each(|comparison| comparison.measure(&ours))?;
        let measured = measure(&python, threads)?;
        eprintln!("transformers: {:.1?}", measured.figures);
        peer_runs.push(measured);
    }

    let rows = comparisons.iter().map(|comparison| row(comparison, &peer_runs)).collect::<Result<Vec<_>>>()?;
    let header = [Comparison::header("transformers"), vec!["Its fastest type", "It in float32"]].concat();
    let title = format!("Beside {} on the {}, medians of {}:", peer_runs[0].versions, ours.device_name, bench.runs);
    print_table(&title, &header, &rows);
    Ok(())
}

fn measure(python: &Venv, threads: usize) -> Result<Measured> {
    let mut command = python.command("python");
    command.arg(SCRIPT).args(FIGURES.map(|(figure, _)| work(figure))).arg("--dtypes").args(DTYPES);
    command.args(["--text-model", SMOLLM2, "--vision-model", SMOLVLM, "--threads", &threads.to_string()]);
    serde_json::from_str(&command.read()?).with_context(|| format!("cannot read the output of {SCRIPT}"))
}

fn row(comparison: &Comparison, peer_runs: &[Measured]) -> Result<Vec<String>> {
    let (figure, work) = (comparison.figure, work(comparison.figure));
    let middle = |dtype: &str| {
        let values: Option<_> = peer_runs.iter().map(|run| run.figures.get(dtype)?.get(&work).copied()).collect();
        values.map(median).with_context(|| format!("{SCRIPT} did not measure {work} in {dtype}"))
    };
    let medians = DTYPES.into_iter().map(|dtype| Ok((dtype, middle(dtype)?))).collect::<Result<Vec<_>>>()?;
    let (dtype, best) = figure.fastest(medians)?;
    Ok([comparison.cells(best), vec![dtype.into(), figure.cell(middle(FLOAT32)?)]].concat())
}

/// The figure as the script names it.
fn work(figure: Figure) -> String {
    match figure {
        Figure::Prefill { tokens } => format!("prefill:{tokens}"),
        Figure::Decode { tokens, after, .. } => format!("decode:{after}:{tokens}"),
        Figure::Tile => "tile".into(),
    }
}

/// Reads the count in a name such as "CPU (8 threads)".
fn thread_count(device: &str) -> Result<usize> {
    let count = device.strip_prefix("CPU (").and_then(|rest| rest.split(' ').next()?.parse().ok());
    count.with_context(|| format!("no thread count in {device:?}"))
}
