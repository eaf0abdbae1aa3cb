//! How the command ends when it cannot do its job.

use std::io;
use std::process::ExitCode;

use crate::terminal;

pub enum Failure {
    /// The command line or the environment asks for something impossible.
    Usage(String),
    Other(String),
    /// Whoever read standard output has gone, as `head` does.
    ReaderLeft,
}

impl Failure {
    pub fn report(self) -> ExitCode {
        let (message, status) = match self {
            Self::Usage(message) => (message, 2),
            Self::Other(message) => (message, 1),
            Self::ReaderLeft => return ExitCode::SUCCESS,
        };
        terminal::note(&format!("error: {message}"));
        ExitCode::from(status)
    }
}

impl From<ocellus::Error> for Failure {
    fn from(error: ocellus::Error) -> Self {
        if error.code() != "invalid_option" {
            return Self::Other(error.to_string());
        }
        // The library names an option as Rust and JavaScript spell it.
        let as_flag = |word: &str| {
            let is_option = word.contains('_') || matches!(word, "temperature" | "logprobs" | "runs");
            if is_option { format!("--{}", word.replace('_', "-")) } else { word.to_owned() }
        };
        Self::Usage(error.to_string().split(' ').map(as_flag).collect::<Vec<_>>().join(" "))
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
