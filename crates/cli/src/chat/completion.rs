//! What Tab offers in the chat: commands, options and files.

use ocellus::Options;
use rustyline::completion::{Completer, FilenameCompleter, Pair};
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::validate::Validator;
use rustyline::{Context, Helper};

use super::command::COMMANDS;

#[derive(Default)]
pub struct Completion(FilenameCompleter);

impl Completer for Completion {
    type Candidate = Pair;

    fn complete(&self, line: &str, position: usize, _: &Context<'_>) -> rustyline::Result<(usize, Vec<Pair>)> {
        let typed = &line[..position];
        match typed.split_once(' ') {
            None if typed.starts_with('/') => Ok((0, matching(COMMANDS.iter().map(|command| command.0), typed))),
            Some(("/set", start)) if !start.contains(' ') => {
                Ok((position - start.len(), matching(Options::FIELDS.iter().map(|field| field.name), start)))
            }
            Some(("/attach" | "/image" | "/video" | "/audio" | "/set", _)) => {
                // The editor would print such a name as it is.
                let (start, mut files) = self.0.complete_path(line, position)?;
                files.retain(|file| !file.replacement.contains(char::is_control));
                Ok((start, files))
            }
            _ => Ok((position, Vec::new())),
        }
    }
}

fn matching<'a>(words: impl Iterator<Item = &'a str>, start: &str) -> Vec<Pair> {
    let words = words.filter(|word| word.starts_with(start));
    words.map(|word| Pair { display: word.into(), replacement: format!("{word} ") }).collect()
}

impl Hinter for Completion {
    type Hint = String;
}

impl Highlighter for Completion {}

impl Validator for Completion {}

impl Helper for Completion {}
