//! Produces the tables of `docs/performance.md`. Each part prints its own as Markdown, with progress on standard error.

mod browser;
mod comparison;
mod counts;
mod families;
mod growth;
mod llama;
mod ours;
mod scale;
pub mod serving;
mod spills;
mod startup;
mod transformers;

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde_json::Value;

pub use self::ours::build_program;
use crate::paths::Paths;
use crate::process::Run;
use crate::setup::Vulkan;

/// The model that text is measured with.
pub const SMOLLM2: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
/// The model that images are measured with.
pub const SMOLVLM: &str = "HuggingFaceTB/SmolVLM-256M-Instruct";

/// One subject of measurement.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Part {
    /// Beside llama.cpp, on the same Vulkan device
    Llama,
    /// Beside transformers, on the CPU
    Transformers,
    /// Beside onnxruntime-web, in the same Chromium
    Browser,
    /// What one decode step asks of the graphics API, natively and in Chromium
    Counts,
    /// Time and memory against context, prompt length, pixels and beams
    Growth,
    /// One layer of each tower and decoder at its published size, by kernel
    Families,
    /// Registers and spills of the kernels, as compiled for a hardware GPU
    Spills,
    /// From a cached model to the first token, by stage
    Startup,
    /// A usual input beside one ten times as large, for each limit
    Scale,
}

impl Part {
    fn run(self, bench: &Bench) -> Result<()> {
        match self {
            Self::Llama => llama::run(bench),
            Self::Transformers => transformers::run(bench),
            Self::Browser => browser::run(bench),
            Self::Counts => counts::run(bench),
            Self::Growth => growth::run(bench),
            Self::Families => families::run(bench),
            Self::Spills => spills::run(bench),
            Self::Startup => startup::run(bench),
            Self::Scale => scale::run(bench),
        }
    }
}

/// What every part measures with.
pub struct Bench<'a> {
    /// How many times to measure each figure.
    pub runs: usize,
    /// A GPU API, as `--device` takes it.
    pub device: String,
    /// Where build output and tools go.
    pub paths: &'a Paths,
    /// The device that set-up chose, if the API is Vulkan.
    pub vulkan: Option<Vulkan>,
    program: PathBuf,
}

impl<'a> Bench<'a> {
    fn prepare(paths: &'a Paths, runs: usize, device: String) -> Result<Self> {
        let vulkan = (device == "vulkan").then(|| Vulkan::get(paths)).transpose()?;
        let bench = Self { runs, device, paths, vulkan, program: build_program(paths)? };
        fs::create_dir_all(bench.folder()).with_context(|| format!("cannot create {}", bench.folder().display()))?;
        Ok(bench)
    }

    /// The optimised binary, in the Vulkan driver's environment. The caller gives `--device`.
    pub fn ocellus(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.envs(self.vulkan.iter().flat_map(|vulkan| vulkan.variables.clone()));
        command
    }

    /// Runs the binary with `--json` added, and returns what it prints.
    pub fn json(&self, arguments: &[&str]) -> Result<Value> {
        let output = self.ocellus().args(arguments).arg("--json").read()?;
        serde_json::from_str(&output).with_context(|| format!("`ocellus {}` printed no JSON", arguments.join(" ")))
    }

    /// Scratch space, kept between runs.
    pub fn folder(&self) -> PathBuf {
        self.paths.target.join("bench")
    }
}

/// Runs `parts`, or all if there are none. One that fails does not hide the next.
pub fn run(paths: &Paths, parts: &[Part], runs: usize, device: String) -> Result<()> {
    let parts = if parts.is_empty() { Part::value_variants() } else { parts };
    let bench = Bench::prepare(paths, runs, device)?;
    let mut failed = Vec::new();
    for part in parts {
        let (name, started) = (format!("{part:?}").to_lowercase(), Instant::now());
        match part.run(&bench) {
            Ok(()) => eprintln!("{name}: done in {} s", started.elapsed().as_secs()),
            Err(error) => {
                eprintln!("{name}: FAILED: {error:#}");
                failed.push(name);
            }
        }
    }
    ensure!(failed.is_empty(), "some parts failed: {}", failed.join(", "));
    Ok(())
}

/// The middle value, or the mean of the middle two. There must be at least one.
pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

/// Prints a line of `title` and a Markdown table.
pub fn print_table(title: &str, header: &[&str], rows: &[Vec<String>]) {
    println!("{title}\n\n| {} |\n|{}", header.join(" | "), "---|".repeat(header.len()));
    for row in rows {
        println!("| {} |", row.join(" | "));
    }
    println!();
}
