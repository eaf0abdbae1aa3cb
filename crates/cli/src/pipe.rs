//! Text on standard input.

use std::io::{self, Read};

use crate::failure::Failure;
use crate::files;

/// Far above any context, and far below what a pipe without end would give.
const MAX_BYTES: u64 = 16 << 20;

/// All of it, without the line breaks at its end, or `None` if there is nothing else.
pub fn read_prompt() -> Result<Option<String>, Failure> {
    let refuse = |cause: &str| Failure::Other(format!("cannot read the prompt from standard input: {cause}"));
    let mut bytes = Vec::new();
    io::stdin().take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(|error| refuse(&error.to_string()))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(refuse(&format!("it is larger than {} MiB", MAX_BYTES >> 20)));
    }
    let text = String::from_utf8(files::to_utf8(bytes))
        .map_err(|_| refuse("it is not UTF-8 text; for a picture or a recording, write `--image -` or `--audio -`"))?;
    Ok(Some(text.trim_end_matches(['\n', '\r']).to_owned()).filter(|text| !text.is_empty()))
}

/// Whether a pipe or a file has bytes ready. This neither reads nor waits.
#[cfg(unix)]
pub fn has_unread_input() -> bool {
    let mut count: libc::c_int = 0;
    // SAFETY: the call writes one integer.
    let status = unsafe { libc::ioctl(libc::STDIN_FILENO, libc::FIONREAD, &raw mut count) };
    status == 0 && count > 0 && !io::IsTerminal::is_terminal(&io::stdin())
}

#[cfg(not(unix))]
pub fn has_unread_input() -> bool {
    false
}
