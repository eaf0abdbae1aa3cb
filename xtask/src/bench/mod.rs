//! Measures Ocellus beside llama.cpp, on the same weights and the same Vulkan device.

mod ours;
mod peer;
pub mod serving;

use std::time::Instant;

use anyhow::Result;
use serde::Serialize;

use self::ours::Ours;
pub use self::ours::build_program;
use self::peer::Peer;
use crate::paths::Paths;
use crate::setup::Vulkan;
use crate::setup::vulkan::Kind;

const TEXT_MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
const VISION_MODEL: &str = "HuggingFaceTB/SmolVLM-256M-Instruct";

const FIGURES: [Figure; 4] = [
    Figure::Prefill { tokens: 128 },
    Figure::Prefill { tokens: 512 },
    Figure::Decode { tokens: 32, after: 128 },
    Figure::Tile,
];

/// One thing to measure.
#[derive(Clone, Copy)]
enum Figure {
    /// Tokens a second over a prompt.
    Prefill { tokens: u32 },
    /// Tokens a second, generated after a prompt. Both sides attend over the same length.
    Decode { tokens: u32, after: u32 },
    /// Milliseconds to encode one image tile, with the shaders compiled.
    Tile,
}

impl Figure {
    fn name(self) -> String {
        match self {
            Self::Prefill { tokens } => format!("prefill {tokens}"),
            Self::Decode { tokens, after } => format!("decode {tokens} after {after}"),
            Self::Tile => "one tile".into(),
        }
    }

    fn model_and_unit(self) -> (&'static str, &'static str) {
        if matches!(self, Self::Tile) { (VISION_MODEL, "ms") } else { (TEXT_MODEL, "tokens/s") }
    }

    /// A measured value on a scale where more is faster.
    fn speed(self, value: f64) -> f64 {
        if matches!(self, Self::Tile) { value.recip() } else { value }
    }
}

#[derive(Serialize)]
struct Report {
    device: String,
    runs: usize,
    figures: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    name: String,
    model: &'static str,
    unit: &'static str,
    ocellus: f64,
    llama_cpp: f64,
    /// Our speed over the peer's: above 1, Ocellus is faster.
    ratio: f64,
    llama_cpp_settings: peer::Settings,
    ocellus_runs: Vec<f64>,
    llama_cpp_runs: Vec<f64>,
}

impl Row {
    fn new(figure: Figure, settings: peer::Settings, ocellus_runs: Vec<f64>, llama_cpp_runs: Vec<f64>) -> Self {
        let (model, unit) = figure.model_and_unit();
        let (ocellus, llama_cpp) = (median(&ocellus_runs), median(&llama_cpp_runs));
        let ratio = figure.speed(ocellus) / figure.speed(llama_cpp);
        let name = figure.name();
        Self {
            name,
            model,
            unit,
            ocellus,
            llama_cpp,
            ratio,
            llama_cpp_settings: settings,
            ocellus_runs,
            llama_cpp_runs,
        }
    }
}

/// Measures every figure `runs` times on each side and prints the medians.
pub fn run(paths: &Paths, runs: Option<usize>, json: bool) -> Result<()> {
    // The peer comes first because its environment brings a software driver.
    let peer_programs = peer::programs(paths)?;
    let vulkan = Vulkan::get(paths)?;
    let peer = Peer::prepare(paths, peer_programs, &vulkan)?;
    let ours = Ours::build(paths, &vulkan)?;
    // On a software device with two cores, each run takes about four minutes.
    let runs = runs.unwrap_or(if vulkan.device.kind == Kind::Software { 2 } else { 5 });

    let started = Instant::now();
    let mut figures = Vec::new();
    for figure in FIGURES {
        let settings = peer.fastest_settings(figure)?;
        let (mut our_runs, mut peer_runs) = (Vec::new(), Vec::new());
        // Alternating spreads any drift in the machine's speed over both sides.
        for run in 1..=runs {
            let (our_value, peer_value) = (ours.measure(figure)?, peer.measure(figure, settings)?);
            eprintln!("{}, run {run} of {runs}: Ocellus {our_value:.1}, llama.cpp {peer_value:.1}", figure.name());
            our_runs.push(our_value);
            peer_runs.push(peer_value);
        }
        figures.push(Row::new(figure, settings, our_runs, peer_runs));
    }
    eprintln!("Measured in {} s", started.elapsed().as_secs());

    let report = Report { device: vulkan.device.name.clone(), runs, figures };
    if json {
        println!("{}", serde_json::to_string_pretty(&report)?);
    } else {
        print_table(&report);
    }
    Ok(())
}

fn print_table(report: &Report) {
    println!("{}; medians of {}; a ratio above 1 means Ocellus is faster", report.device, report.runs);
    println!("Text: {TEXT_MODEL}. Tile: {VISION_MODEL}.\n");
    println!("{:<32}{:>10}{:>11}{:>7}  llama.cpp's fastest settings", "", "Ocellus", "llama.cpp", "ratio");
    for Row { name, unit, ocellus, llama_cpp, ratio, llama_cpp_settings, .. } in &report.figures {
        println!("{:<32}{ocellus:>10.1}{llama_cpp:>11.1}{ratio:>7.2}  {llama_cpp_settings}", format!("{name}, {unit}"));
    }
}

fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ratio_of_medians_is_above_one_when_we_are_faster() {
        let ratio = |figure, ours: &[f64], peer: &[f64]| {
            Row::new(figure, peer::SETTINGS[0], ours.to_vec(), peer.to_vec()).ratio
        };
        assert_eq!(ratio(Figure::Prefill { tokens: 1 }, &[90.0, 2.0, 8.0], &[5.0, 3.0]), 2.0);
        assert_eq!(ratio(Figure::Tile, &[4.0], &[8.0]), 2.0);
    }
}
