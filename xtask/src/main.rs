//! Development jobs: `cargo xtask --help` lists them. Each one installs what it needs before it starts.

mod bench;
mod full_size;
mod fuzz;
mod lint;
mod paths;
mod process;
mod random_model;
mod server;
mod setup;
mod shrink;
mod soak;
mod test;
mod web;

use std::num::NonZeroUsize;
use std::path::{self, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Parser};

use crate::paths::Paths;
use crate::random_model::Contents;

/// Every optimised native build selects exactly these packages. Cargo unifies features over the selection, so
/// another one would compile burn again.
const PRODUCT: [&str; 4] = ["--release", "--workspace", "--exclude", "xtask"];

/// The same for the browser's module, without the profile: it is built with `web` and checked with `release`.
const WASM_PRODUCT: [&str; 2] = ["--package", "ocellus-wasm"];

/// Sets up, builds, tests and measures Ocellus. Tools go to OCELLUS_TOOLS, by default ~/.cache/ocellus-dev.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Job {
    /// Install what the tests need: the wasm target, a Vulkan driver, ffmpeg, Chromium, Node, npm packages, openai
    Setup,
    /// Build the npm package into web/dist/ocellus and the demo page around it, and serve them on this machine
    Web {
        /// The port to listen on; 0 takes any free one
        #[arg(long, default_value_t = 8080)]
        port: u16,
        /// Only build
        #[arg(long)]
        no_serve: bool,
    },
    /// Run the native tests, then the browser tests
    Test {
        /// Add the slow tests on real models
        #[arg(long)]
        full: bool,
        /// Run only the browser tests, and of those only the ones whose names match this regular expression
        #[arg(long, value_name = "PATTERN", num_args = 0..=1, default_missing_value = "")]
        browser: Option<String>,
    },
    /// Check formatting, lints and types in Rust, TypeScript and Python
    Lint,
    /// Measure Ocellus beside other runtimes and on its own, and print the tables of docs/performance.md
    Bench {
        /// Run only these parts
        parts: Vec<bench::Part>,
        /// How many times to measure each figure; the median is reported
        #[arg(long, default_value = "3")]
        runs: NonZeroUsize,
        /// The GPU API; vulkan takes the driver that set-up chose
        #[arg(long, default_value = "vulkan", value_parser = ["vulkan", "metal", "dx12"])]
        device: String,
    },
    /// Measure the server's throughput with one client and with eight
    BenchServe {
        /// As for `ocellus serve`; vulkan takes the driver that set-up chose
        #[arg(long, default_value = "auto")]
        device: String,
        /// How many times to measure; the median is reported
        #[arg(long, default_value = "3")]
        runs: NonZeroUsize,
    },
    /// Write a checkpoint with a published model's configs, tensors and files, and random weights
    RandomModel {
        /// One of the names in xtask/random-models, such as gemma-4-e2b
        name: String,
        /// A new or an empty folder
        #[arg(value_parser = absolute)]
        folder: PathBuf,
        /// The same seed gives the same weights
        #[arg(long, default_value_t = 0)]
        seed: u64,
        /// Write only the headers of the weights, in sparse files of the full size
        #[arg(long, conflicts_with = "seed")]
        sparse: bool,
        #[command(flatten)]
        published: Published,
    },
    /// Run each family at a published size, natively and in Chromium, and check the memory that it takes
    FullSize {
        /// Run only these models
        names: Vec<String>,
        #[command(flatten)]
        published: Published,
    },
    /// Run the parsers' property tests under a coverage-guided fuzzer, and save what fails in fuzz/finds
    Fuzz(fuzz::Arguments),
    /// Send mixed, cancelled and bad requests, load and dispose of models, and check the answers and the memory
    Soak(soak::Arguments),
    /// List Vulkan devices as JSON. Set-up runs this as a child, because drivers are chosen by the environment.
    #[command(hide = true)]
    VulkanDevices,
}

#[derive(Args)]
struct Published {
    /// The folder whose checkpoints/ holds the published configs
    #[arg(long, value_name = "FOLDER", env = "OCELLUS_SHARED", value_parser = absolute)]
    shared: PathBuf,
}

/// Jobs run in the workspace root, so a path is resolved before that is entered.
fn absolute(path: &str) -> std::io::Result<PathBuf> {
    path::absolute(path)
}

fn run(job: Job) -> Result<()> {
    let paths = Paths::from_env()?;
    match job {
        Job::Setup => setup::run(&paths),
        Job::Web { port, no_serve } => web::run(&paths, (!no_serve).then_some(port)),
        Job::Test { full, browser } => test::run(&paths, full, browser.as_deref()),
        Job::Lint => lint::run(&paths),
        Job::Bench { parts, runs, device } => bench::run(&paths, &parts, runs.get(), device),
        Job::BenchServe { device, runs } => bench::serving::run(&paths, &device, runs.get()),
        Job::RandomModel { name, folder, seed, sparse, published } => {
            let contents = if sparse { Contents::Hole } else { Contents::Random { seed } };
            random_model::write(&name, &published.shared, &folder, contents)
        }
        Job::FullSize { names, published } => full_size::run(&paths, &published.shared, &names),
        Job::Fuzz(arguments) => fuzz::run(&paths, &arguments),
        Job::Soak(arguments) => soak::run(&paths, &arguments),
        Job::VulkanDevices => setup::vulkan::print_devices(),
    }
}

fn main() -> ExitCode {
    let outcome = match std::env::var_os(fuzz::ENGINE) {
        Some(engine) => fuzz::wrap_rustc(&engine),
        None => run(Job::parse()).map(|()| ExitCode::SUCCESS),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}
