//! The `ocellus` command.

mod annotation;
mod bench;
mod failure;
mod files;
mod media;
mod memory;
mod model;
mod options;
mod progress;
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
    /// Measure a model's speed and memory on this machine
    Bench(bench::Arguments),
}

fn main() -> ExitCode {
    quiet_mesa_without_a_desktop();
    let outcome = match Arguments::parse().command {
        Command::Run(arguments) => ocellus::block_on(run::run(arguments)),
        Command::Bench(arguments) => ocellus::block_on(bench::run(arguments)),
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
