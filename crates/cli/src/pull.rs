//! `ocellus pull`: fetching models for later use without a network.

use std::process::ExitCode;

use clap::Args;
use indicatif::HumanBytes;
use ocellus::{Input, Loader};

use crate::cache::{for_each, short};
use crate::failure::Failure;
use crate::progress::Progress;
use crate::terminal;

#[derive(Args)]
pub struct Arguments {
    /// Hub ids, as owner/name or owner/name@revision
    #[arg(value_name = "MODEL", required = true)]
    models: Vec<String>,
    /// A branch, tag or commit [default: main]
    #[arg(long)]
    revision: Option<String>,
    /// Skip files that only other kinds of input need: text, image, video, audio [default: all]
    #[arg(long, value_name = "KIND,...", value_delimiter = ',')]
    inputs: Option<Vec<Input>>,
}

pub fn run(arguments: &Arguments) -> ExitCode {
    for_each(&arguments.models, |model| pull(model, arguments))
}

fn pull(model: &str, arguments: &Arguments) -> Result<(), Failure> {
    let progress = Progress::default();
    let observer = progress.clone();
    let mut loader = Loader::new().on_progress(move |update| observer.loading(update));
    if let Some(revision) = &arguments.revision {
        loader = loader.revision(revision);
    }
    if let Some(inputs) = &arguments.inputs {
        loader = loader.inputs(inputs.iter().copied());
    }
    let pulled = ocellus::block_on(loader.pull(model));
    progress.clear();
    let pulled = pulled?;

    let outcome = if pulled.was_current { format!("{model} is up to date") } else { format!("Pulled {model}") };
    terminal::print(&format!("{outcome} (commit {}, {})\n", short(&pulled.commit), HumanBytes(pulled.bytes)))?;
    if let Some(old) = &pulled.replaced {
        let command = format!("ocellus rm {}@{}", pulled.id, short(old));
        terminal::note(&format!("note: the commit before it is still cached; `{command}` removes it"));
    }
    Ok(())
}
