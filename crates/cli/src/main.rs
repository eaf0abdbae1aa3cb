//! The `ocellus` command.

mod annotation;
mod attachment;
mod batch;
mod bench;
mod cache;
mod chat;
mod completions;
mod devices;
mod examples;
mod failure;
mod files;
mod inspect;
mod interrupt;
mod limits;
mod media;
mod memory;
mod model;
mod options;
mod pipe;
mod problem;
mod progress;
#[cfg(test)]
mod properties;
mod pull;
mod quantize;
mod request;
mod run;
mod selftest;
mod serve;
mod show;
mod terminal;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use failure::Failure;
use limits::Limited;

/// Runs published vision and audio language models, unconverted, on any GPU.
#[derive(Parser)]
#[command(name = "ocellus", version, after_help = examples::OCELLUS)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Answer a prompt, with or without images, videos and audio
    #[command(after_help = examples::RUN)]
    Run(Limited<run::Arguments>),
    /// Hold a conversation in the terminal
    #[command(after_help = examples::CHAT)]
    Chat(Limited<chat::Arguments>),
    /// Answer every row of a JSONL file, or one prompt about every file of a folder
    #[command(after_help = examples::BATCH)]
    Batch(Limited<batch::Arguments>),
    /// Serve a model over OpenAI's chat completions API
    #[command(after_help = examples::SERVE)]
    Serve(Limited<serve::Arguments>),
    /// Say what a model takes and what memory it needs, without downloading or loading it
    #[command(after_help = examples::INSPECT)]
    Inspect(inspect::Arguments),
    /// Write a model at 8 or 4 bits, in MLX's format
    #[command(after_help = examples::QUANTIZE)]
    Quantize(quantize::Arguments),
    /// Measure a model's speed and memory on this machine
    #[command(after_help = examples::BENCH)]
    Bench(Limited<bench::Arguments>),
    /// Download models, or their newer commits, for use without a network
    #[command(after_help = examples::PULL)]
    Pull(pull::Arguments),
    /// List the models in the hub cache
    #[command(visible_alias = "ls", after_help = examples::LIST)]
    List(cache::ListArguments),
    /// Remove models, or single revisions, from the hub cache
    #[command(after_help = examples::RM)]
    Rm(cache::RemoveArguments),
    /// List this machine's GPUs, and which --device takes each
    #[command(after_help = examples::DEVICES)]
    Devices(devices::Arguments),
    /// Check that every kernel computes correctly on this machine, and measure its speed
    #[command(after_help = examples::SELFTEST)]
    Selftest(selftest::Arguments),
    /// Print a script that completes commands and flags in a shell
    #[command(after_help = examples::COMPLETIONS)]
    Completions(completions::Arguments),
}

fn main() -> ExitCode {
    quiet_mesa_without_a_desktop();
    let outcome = match Arguments::parse().command {
        Command::Run(arguments) => ocellus::block_on(run::run(arguments.apply())),
        Command::Chat(arguments) => chat::run(&arguments.apply()),
        Command::Batch(arguments) => batch::run(&arguments.apply()),
        Command::Serve(arguments) => serve::run(arguments.apply()),
        Command::Inspect(arguments) => ocellus::block_on(inspect::run(arguments)),
        Command::Quantize(arguments) => ocellus::block_on(quantize::run(arguments)),
        Command::Bench(arguments) => ocellus::block_on(bench::run(arguments.apply())),
        Command::Pull(arguments) => return pull::run(&arguments),
        Command::List(arguments) => cache::list(&arguments),
        Command::Rm(arguments) => return cache::remove(&arguments),
        Command::Devices(arguments) => ocellus::block_on(devices::run(arguments)),
        Command::Selftest(arguments) => ocellus::block_on(selftest::run(arguments)),
        Command::Completions(arguments) => completions::run(&arguments, Arguments::command()),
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
