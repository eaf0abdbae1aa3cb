//! The `ocellus` command.

mod annotation;
mod bench;
mod cache;
mod failure;
mod files;
mod inspect;
mod media;
mod memory;
mod model;
mod options;
mod progress;
mod pull;
mod quantize;
mod run;
mod show;
mod terminal;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use failure::Failure;

/// Runs published vision and audio language models, unconverted, on any GPU.
#[derive(Parser)]
#[command(name = "ocellus", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Answer a prompt, with or without images, videos and audio
    #[command(after_help = "Example:\n  ocellus run \"What is in this picture?\" --image cat.png")]
    Run(run::Arguments),
    /// Say what a model takes and what memory it needs, without downloading or loading it
    Inspect(inspect::Arguments),
    /// Write a model at 8 or 4 bits, in MLX's format
    Quantize(quantize::Arguments),
    /// Measure a model's speed and memory on this machine
    Bench(bench::Arguments),
    /// Download models, or their newer commits, for use without a network
    Pull(pull::Arguments),
    /// List the models in the hub cache
    #[command(visible_alias = "ls")]
    List(cache::ListArguments),
    /// Remove models, or single revisions, from the hub cache
    Rm(cache::RemoveArguments),
}

fn main() -> ExitCode {
    quiet_mesa_without_a_desktop();
    let outcome = match Arguments::parse().command {
        Command::Run(arguments) => ocellus::block_on(run::run(arguments)),
        Command::Inspect(arguments) => ocellus::block_on(inspect::run(arguments)),
        Command::Quantize(arguments) => ocellus::block_on(quantize::run(arguments)),
        Command::Bench(arguments) => ocellus::block_on(bench::run(arguments)),
        Command::Pull(arguments) => return pull::run(&arguments),
        Command::List(arguments) => cache::list(&arguments),
        Command::Rm(arguments) => return cache::remove(&arguments),
    };
    outcome.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

/// Mesa's device-selection layer looks for a Wayland display, and prints errors where there is no session to have one.
fn quiet_mesa_without_a_desktop() {
    let settings = ["XDG_RUNTIME_DIR", "MESA_VK_DEVICE_SELECT", "DRI_PRIME", "NODEVICE_SELECT"];
    if cfg!(target_os = "linux") && settings.iter().all(|name| std::env::var_os(name).is_none()) {
        // SAFETY: no other thread has started yet.
        unsafe { std::env::set_var("NODEVICE_SELECT", "1") };
    }
}
