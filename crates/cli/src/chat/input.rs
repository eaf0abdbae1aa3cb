//! The lines of a chat: edited and remembered on a terminal, or taken from a pipe as they are.

use std::fmt::Display;
use std::io::{self, BufRead, IsTerminal};
use std::path::PathBuf;
use std::{env, fs};

use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{Behavior, CompletionType, Config, Editor};

use super::completion::Completion;
use crate::failure::Failure;
use crate::{files, terminal};

const REMEMBERED_LINES: usize = 1000;

pub struct Lines {
    /// None for a pipe.
    editor: Option<Editor<Completion, FileHistory>>,
    history: Option<PathBuf>,
    /// Opened when its first line is wanted.
    pipe: Option<Box<dyn BufRead>>,
}

impl Lines {
    pub fn open(keeps_history: bool) -> Result<Self, Failure> {
        if !io::stdin().is_terminal() {
            return Ok(Self { editor: None, history: None, pipe: None });
        }
        // Where the answers go to a file, the line is still edited on the terminal.
        let behavior = if io::stdout().is_terminal() { Behavior::Stdio } else { Behavior::PreferTerm };
        let config = Config::builder().max_history_size(REMEMBERED_LINES).map_err(unreadable)?;
        let config = config.history_ignore_space(true).completion_type(CompletionType::List).behavior(behavior);
        let mut editor = Editor::with_config(config.build()).map_err(unreadable)?;
        editor.set_helper(Some(Completion::default()));
        let history = history_file().filter(|_| keeps_history);
        if let Some(Err(error)) = history.as_ref().filter(|path| path.exists()).map(|path| editor.load_history(path)) {
            terminal::note(&format!("note: the history cannot be read: {error}"));
        }
        Ok(Self { editor: Some(editor), history, pipe: None })
    }

    pub fn are_typed(&self) -> bool {
        self.editor.is_some()
    }

    /// The next message or command, or `None` at the end. A line that ends with a backslash goes on in the next.
    pub fn read(&mut self) -> Result<Option<String>, Failure> {
        if self.are_typed() {
            terminal::note("");
        }
        let mut text = String::new();
        loop {
            match self.line(if text.is_empty() { "> " } else { ". " }) {
                Ok(line) => match line.strip_suffix('\\') {
                    Some(start) => text.extend([start, "\n"]),
                    None => {
                        text += &line;
                        break;
                    }
                },
                Err(ReadlineError::Interrupted) => {
                    terminal::note("Ctrl-D or /exit leaves.");
                    text.clear();
                }
                Err(ReadlineError::Eof) if text.is_empty() => return Ok(None),
                Err(ReadlineError::Eof) => break,
                Err(ReadlineError::Io(error)) if error.kind() == io::ErrorKind::InvalidData && self.are_typed() => {
                    terminal::note("error: that was not UTF-8; set the terminal to it");
                }
                Err(error) => return Err(unreadable(error)),
            }
        }
        self.remember(&text);
        Ok(Some(text))
    }

    fn line(&mut self, prompt: &str) -> rustyline::Result<String> {
        match &mut self.editor {
            Some(editor) => editor.readline(prompt),
            None => {
                let pipe = self.pipe.take().map_or_else(|| files::utf8(io::stdin()), Ok)?;
                Ok(self.pipe.insert(pipe).lines().next().ok_or(ReadlineError::Eof)??)
            }
        }
    }

    /// Each line is written at once, so that a chat that is killed, or another that is open, loses none.
    fn remember(&mut self, text: &str) {
        let Some(editor) = &mut self.editor else { return };
        let (Ok(true), Some(path)) = (editor.add_history_entry(text), &self.history) else { return };
        let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
        if let Err(error) = folder.map_err(ReadlineError::from).and_then(|()| editor.append_history(path)) {
            terminal::note(&format!("note: the history cannot be kept in {}: {error}", path.display()));
            self.history = None;
        }
    }
}

fn history_file() -> Option<PathBuf> {
    let named = |variable: &str| env::var_os(variable).map(PathBuf::from).filter(|folder| folder.is_absolute());
    let usual = || if cfg!(windows) { named("LOCALAPPDATA") } else { Some(env::home_dir()?.join(".local/state")) };
    Some(named("XDG_STATE_HOME").or_else(usual)?.join("ocellus").join("history"))
}

fn unreadable(cause: impl Display) -> Failure {
    Failure::Other(format!("cannot read standard input: {cause}"))
}
