//! `ocellus list` and `ocellus rm`: what the hub cache holds.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use indicatif::HumanBytes;
use ocellus::{CachedModel, CachedRevision, Error, HubConfig};
use serde::Serialize;

use crate::failure::Failure;
use crate::terminal;

#[derive(Args)]
pub struct ListArguments {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub struct RemoveArguments {
    /// Hub ids: owner/name for a whole model, or owner/name@revision for one branch, tag or commit
    #[arg(value_name = "MODEL", required = true)]
    models: Vec<String>,
}

#[derive(Serialize)]
struct Listing {
    cache: String,
    models: Vec<CachedModel>,
}

fn folder() -> PathBuf {
    HubConfig::from_env().cache
}

pub fn list(arguments: &ListArguments) -> Result<(), Failure> {
    let cache = folder();
    let models = ocellus::cached_models(&cache).map_err(Error::from)?;
    let listing = Listing { cache: cache.display().to_string(), models };
    if arguments.json {
        terminal::print_json(&listing)?;
    } else if listing.models.is_empty() {
        terminal::note(&format!("No models are cached in {}; `ocellus pull` fetches one", listing.cache));
    } else {
        terminal::print(&table(&listing.models))?;
    }
    Ok(())
}

fn table(models: &[CachedModel]) -> String {
    let width = models.iter().map(|model| model.id.len()).fold("MODEL".len(), usize::max);
    let row = |id: &str, size: &str, rest: &str| format!("{id:<width$}  {size:>11}  {rest}\n");
    let mut table = row("MODEL", "SIZE", "REVISIONS");
    for model in models {
        let mut parts: Vec<String> = model.revisions.iter().map(describe).collect();
        if model.unfinished {
            parts.push("a download is unfinished".to_owned());
        }
        table.push_str(&row(&model.id, &HumanBytes(model.bytes).to_string(), &parts.join("; ")));
    }
    table
}

fn describe(revision: &CachedRevision) -> String {
    let mut labels = revision.refs.clone();
    if !revision.whole {
        labels.push("partial".to_owned());
    }
    let commit = short(&revision.commit);
    if labels.is_empty() { commit.to_owned() } else { format!("{commit} ({})", labels.join(", ")) }
}

pub fn remove(arguments: &RemoveArguments) -> ExitCode {
    for_each(&arguments.models, remove_one)
}

fn remove_one(model: &str) -> Result<(), Failure> {
    let removed = ocellus::remove_cached(&folder(), model).map_err(Error::from)?;
    let outcome = if removed.kept_for.is_empty() {
        format!("freed {}", HumanBytes(removed.freed_bytes))
    } else {
        format!("kept its files for {}", removed.kept_for.join(", "))
    };
    Ok(terminal::print(&format!("Removed {model} and {outcome}\n"))?)
}

/// Reports each failure as it comes, and goes on to the next model.
pub fn for_each(models: &[String], work: impl Fn(&str) -> Result<(), Failure>) -> ExitCode {
    let mut status = ExitCode::SUCCESS;
    for model in models {
        match work(model) {
            Ok(()) | Err(Failure::ReaderLeft) => {}
            Err(failure) => status = failure.report(),
        }
    }
    status
}

/// As many digits of a commit as `ocellus rm` needs.
pub fn short(commit: &str) -> &str {
    commit.get(..7).unwrap_or(commit)
}
