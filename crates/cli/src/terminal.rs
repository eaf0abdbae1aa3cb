//! Writing text that a model or a checkpoint chose, without letting it drive the terminal.

use std::io::{self, IsTerminal, Write};

fn printable(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_control() && !matches!(c, '\n' | '\t') { char::REPLACEMENT_CHARACTER } else { c })
        .collect()
}

/// Writes to standard output at once. A pipe or a file gets the text exactly.
pub fn print(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    if stdout.is_terminal() {
        stdout.write_all(printable(&text.replace('\r', "")).as_bytes())?;
    } else {
        stdout.write_all(text.as_bytes())?;
    }
    stdout.flush()
}

pub fn print_json(value: &impl serde::Serialize) -> io::Result<()> {
    print_json_line(&(serde_json::to_string(value)? + "\n"))
}

/// JSON may hold DEL and the C1 controls bare. A terminal gets their escapes, so the value stays the same.
pub fn print_json_line(line: &str) -> io::Result<()> {
    if !io::stdout().is_terminal() {
        return print(line);
    }
    let escaped = |c: char| if c.is_control() && c != '\n' { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    print(&line.chars().map(escaped).collect::<String>())
}

/// Writes a line to standard error. With nowhere to write it, the work still goes on.
pub fn note(text: &str) {
    let _ = writeln!(io::stderr(), "{}", printable(text));
}
