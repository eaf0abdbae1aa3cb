//! The limits of this process, which `--limit` sets and no request can change.

use std::sync::OnceLock;

use clap::Args;
use ocellus::{Limits, Part};
use serde_json::Value;

use crate::attachment::{Attachment, Scratch};
use crate::options::literal;
use crate::problem::Problem;

static LIMITS: OnceLock<Limits> = OnceLock::new();

// The flag is not global, because clap would then drop those before the command for those after it.
#[derive(Args)]
pub struct Limited<A: Args> {
    #[arg(long, value_name = "NAME=N", value_parser = setting, help = help())]
    limit: Vec<(String, Value)>,
    #[command(flatten)]
    arguments: A,
}

fn help() -> String {
    let defaults = Limits::default().entries().map(|(name, value)| format!("{name}={value}"));
    format!("Raise or lower a limit on requests; repeat the flag for several [defaults: {}]", defaults.join(" "))
}

fn setting(text: &str) -> Result<(String, Value), String> {
    let (name, value) = text.split_once('=').ok_or("write a name and a number, such as beams=128")?;
    let (name, value) = (name.replace('-', "_"), literal(value));
    Limits::default().set(&name, &value).map_err(|error| error.to_string())?;
    Ok((name, value))
}

impl<A: Args> Limited<A> {
    /// Sets what [`get`] gives, and leaves the command's other arguments.
    pub fn apply(self) -> A {
        let mut limits = Limits::default();
        for (name, value) in &self.limit {
            limits.set(name, value).expect("the flag's parser has checked it");
        }
        LIMITS.set(limits).expect("the flags are read once");
        self.arguments
    }
}

pub fn get() -> Limits {
    LIMITS.get().copied().unwrap_or_default()
}

/// Reads none if there are too many, and no more once they take too much memory.
pub fn read_media<'a>(
    attachments: impl IntoIterator<Item = &'a Attachment>,
    scratch: &mut Scratch,
) -> Result<Vec<Part>, Problem> {
    let (limits, attachments) = (get(), Vec::from_iter(attachments));
    limits.check_media_count(attachments.len())?;
    let (mut parts, mut held) = (Vec::new(), 0);
    for attachment in attachments {
        let part = attachment.read(scratch)?;
        held += part.decoded_bytes();
        limits.check_decoded(held)?;
        parts.push(part);
    }
    Ok(parts)
}
