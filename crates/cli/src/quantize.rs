//! `ocellus quantize`: writing a smaller checkpoint.

use std::future::poll_fn;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::task::Poll;

use clap::Args;
use indicatif::HumanBytes;
use ocellus::{LoadProgress, Loader, Precision};

use crate::failure::Failure;
use crate::interrupt::Interrupt;
use crate::progress::Progress;
use crate::terminal;

#[derive(Args)]
pub struct Arguments {
    /// A hub id or a folder
    model: String,
    /// A new or an empty folder
    out: PathBuf,
    /// The precision of the language model and its embeddings
    #[arg(long, value_name = "q8|q4")]
    quantize: Precision,
    /// The precision of the vision and audio towers [default: q8]
    #[arg(long, value_name = "none|q8|q4")]
    quantize_towers: Option<Precision>,
    /// A branch, tag or commit of a hub model
    #[arg(long)]
    revision: Option<String>,
}

pub async fn run(Arguments { model, out, quantize, quantize_towers, revision }: Arguments) -> Result<(), Failure> {
    // Once there is a draft to remove, Ctrl-C drops the work in place of ending the program.
    let (progress, interrupted) = (Progress::default(), Arc::new(OnceLock::new()));
    let (observer, watch) = (progress.clone(), interrupted.clone());
    let loader = Loader::new().quantize(quantize).on_progress(move |update| match update {
        LoadProgress::Weights { done, total } => {
            watch.get_or_init(Interrupt::watch);
            observer.quantizing(done, total);
        }
        other => observer.loading(other),
    });
    let loader =
        revision.into_iter().fold(quantize_towers.into_iter().fold(loader, Loader::quantize_towers), Loader::revision);

    let mut work = pin!(loader.write_quantized(&model, &out));
    let outcome = poll_fn(|context| match interrupted.get().is_some_and(Interrupt::is_set) {
        true => Poll::Ready(Err(Failure::Interrupted)),
        false => work.as_mut().poll(context).map_err(Failure::from),
    });
    let outcome = outcome.await;
    progress.clear();
    terminal::note(&format!("Wrote {} of weights to {}", HumanBytes(outcome?), out.display()));
    Ok(())
}
