//! `ocellus batch`: many requests, decoded together, to JSONL that a later run can complete.

mod folder;
mod journal;
mod jsonl;
mod key;
mod output;
#[cfg(test)]
pub mod properties;
mod record;
mod row;
mod swift;
mod tally;
mod work;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;
use ocellus::block_on;
use serde_json::json;

use self::journal::Journal;
use self::key::Keys;
use self::output::Output;
use self::row::Row;
use self::tally::Tally;
use crate::failure::Failure;
use crate::model::ModelArguments;
use crate::options::OptionArguments;
use crate::request::Defaults;

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct Arguments {
    /// A JSONL file of messages, `-` for one on standard input, or a folder of images, videos or recordings
    input: PathBuf,
    /// The JSONL file for the answers. Rows that it has already are not answered again [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// What to ask about each file of a folder
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// A system prompt, for rows that have none
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    system: Option<String>,
    /// How many rows to decode together
    #[arg(long, value_name = "N", default_value = "8", alias = "batch-size")]
    parallel: NonZeroUsize,
    /// Discard what the output has, and start again
    #[arg(long, requires = "output")]
    overwrite: bool,
    #[command(flatten)]
    model: ModelArguments,
    #[command(flatten)]
    options: OptionArguments,
}

pub fn run(arguments: &Arguments) -> Result<(), Failure> {
    let defaults = Defaults::new(arguments.system.clone(), &arguments.options)?;
    let rows = rows(arguments)?;
    let mut output = match &arguments.output {
        Some(path) if path.canonicalize().is_ok_and(|own| arguments.input.canonicalize().is_ok_and(|it| it == own)) => {
            return Err(Failure::Usage("--output is the input; name another file".into()));
        }
        Some(path) if path.as_os_str() != "-" => Output::File(Journal::open(path, &rows, arguments.overwrite)?),
        _ => Output::stdout(),
    };
    let total = rows.len();
    let open: Vec<Row> = rows.into_iter().filter(|row| !output.has(row)).collect();
    let mut tally = Tally::new(total, open.len(), matches!(output, Output::File(_)));
    if open.is_empty() {
        output.close()?;
        return tally.conclude(Ok(()));
    }

    let model = block_on(arguments.model.load())?;
    if open.len() == total {
        folder::check(&open, &model)?;
    }
    arguments.model.announce(&model);
    output.begin()?;
    tally.begin();
    let outcome = work::answer(&model, open, defaults, arguments.parallel.get(), &mut output, &mut tally);
    let closed = output.close();
    tally.conclude(outcome.and(closed))
}

fn rows(arguments: &Arguments) -> Result<Vec<Row>, Failure> {
    let Arguments { input, prompt, system, model, options, .. } = arguments;
    // Two data sets can have files of the same names and sizes.
    let home = input.canonicalize().ok().map(|path| if path.is_dir() { path } else { path.with_file_name("") });
    let home = home.filter(|_| input.is_dir() || input.is_file()).map(|path| path.to_string_lossy().into_owned());
    let mut keys = Keys::new(&json!([model.weights(), system, prompt, options.settings()?, home]));
    match prompt {
        Some(prompt) if input.is_dir() => folder::rows(input, prompt, |kind| model.wants(kind), &mut keys),
        None if input.is_dir() => {
            Err(Failure::Usage("a folder needs a --prompt to ask about each of its files".into()))
        }
        Some(_) => Err(Failure::Usage(format!("--prompt is for a folder, and {} is not one", input.display()))),
        None => jsonl::rows(input, &mut keys),
    }
}
