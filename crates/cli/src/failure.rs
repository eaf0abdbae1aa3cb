//! How the command ends when it cannot do its job.

use std::io;
use std::process::ExitCode;

use ocellus::Error;

use crate::options::flag;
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

impl From<Error> for Failure {
    fn from(mut error: Error) -> Self {
        // The library names options as Rust and JavaScript spell them. What the user wrote is left as it is.
        let as_flags = |text: &str| {
            let is_option = |word: &str| word.contains('_') || matches!(word, "logprobs" | "runs");
            text.split(' ')
                .map(|word| if is_option(word) { flag(word) } else { word.into() })
                .collect::<Vec<_>>()
                .join(" ")
        };
        if let Error::InvalidOption { range, .. } = &mut error {
            *range = as_flags(range);
        }
        let message = error.to_string();
        match error {
            Error::InvalidOption { name, .. }
            | Error::InvalidPattern { name, .. }
            | Error::UnsupportedOption { name, .. } => {
                Self::Usage(message.replacen(name, &if name.contains(' ') { as_flags(name) } else { flag(name) }, 1))
            }
            _ if error.code() == "invalid_option" => Self::Usage(as_flags(&message)),
            _ => Self::Other(message),
        }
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
