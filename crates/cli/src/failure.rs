//! How the command ends when it cannot do its job.

use std::io;
use std::process::ExitCode;

use ocellus::{Error, ModelError};

use crate::options::flag;
use crate::problem::Problem;
use crate::terminal;

pub enum Failure {
    /// The command line or the environment asks for something impossible.
    Usage(String),
    Other(String),
    /// Whoever read standard output has gone, as `head` does.
    ReaderLeft,
    /// Ctrl-C cut the answer short.
    Interrupted,
}

impl Failure {
    pub fn report(self) -> ExitCode {
        let (message, status) = match self {
            Self::Usage(message) => (message, 2),
            Self::Other(message) => (message, 1),
            Self::ReaderLeft => return ExitCode::SUCCESS,
            // What a shell reports for a program that this signal ended.
            Self::Interrupted => return ExitCode::from(130),
        };
        terminal::note(&format!("error: {message}"));
        ExitCode::from(status)
    }
}

/// The library names options as Rust and JavaScript spell them. What the user wrote is left as it is.
impl From<Error> for Failure {
    fn from(mut error: Error) -> Self {
        if let Error::InvalidOption { range, .. } = &mut error {
            *range = with_flags(range);
        }
        match (&error, error.option()) {
            (Error::Inherited { origin, cause }, Some(name)) => {
                Self::Other(format!("in {origin}, {cause}; {} overrides it", flag(name)))
            }
            (_, Some(name)) => {
                let flags = if name.contains(' ') { with_flags(name) } else { flag(name) };
                Self::Usage(error.to_string().replacen(name, &flags, 1))
            }
            (Error::Model(ModelError::MediaTooLong { .. } | ModelError::AudioTooLong { .. }), _) => {
                Self::Other(with_flags(&error.to_string()))
            }
            (Error::Task(cause), _) if cause.is_about_region() => Self::Usage(format!("--region: {cause}")),
            (Error::Task(cause), _) => Self::Usage(cause.to_string()),
            _ if error.code() == "out_of_memory" => Self::Other(with_flags(&error.to_string())),
            (Error::InputNotLoaded(_), _) => Self::Usage(error.to_string().replace("its inputs", "--inputs")),
            _ if error.code() == "invalid_option" => Self::Usage(with_flags(&error.to_string())),
            _ => Self::Other(error.to_string()),
        }
    }
}

fn with_flags(text: &str) -> String {
    let spell = |word: &str| {
        if word.contains('_') || ["logprobs", "quantize"].contains(&word) { flag(word) } else { word.into() }
    };
    text.split(' ').map(spell).collect::<Vec<_>>().join(" ")
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self::Other(problem.message)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::ReaderLeft,
            _ => Self::Other(format!("cannot write to standard output: {error}")),
        }
    }
}
