//! The `ocellus` command.

mod bench;
mod failure;
mod memory;
mod model;
mod progress;
mod run;
mod terminal;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use failure::Failure;

/// Runs published vision language models, unconverted, on any GPU.
#[derive(Parser)]
#[command(name = "ocellus", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Answer a prompt, with or without images
    #[command(after_help = "Example:\n  ocellus run \"What is in this picture?\" --image cat.png")]
    Run(run::Arguments),
    /// Measure a model's speed and memory on this machine
    Bench(bench::Arguments),
}

fn main() -> ExitCode {
    let outcome = match Arguments::parse().command {
        Command::Run(arguments) => ocellus::block_on(run::run(arguments)),
        Command::Bench(arguments) => ocellus::block_on(bench::run(arguments)),
    };
    outcome.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}
