//! Text on standard input.

use std::io::{self, Read};

use crate::failure::Failure;
use crate::files;

/// All of it, with `\n` for CRLF and without the line breaks at its end, or `None` if there is nothing else.
pub fn read_prompt() -> Result<Option<String>, Failure> {
    let refuse = |cause: &str| Failure::Other(format!("cannot read the prompt from standard input: {cause}"));
    let (limits, mut bytes) = (crate::limits::get(), Vec::new());
    files::utf8(io::stdin())
        .and_then(|pipe| pipe.take(limits.request_bytes().saturating_add(1)).read_to_end(&mut bytes))
        .map_err(|error| refuse(&error.to_string()))?;
    limits.check_request(bytes.len())?;
    // Zeros are valid UTF-8, but no prompt has them.
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| {
        refuse("it is not UTF-8 text; for a picture or a recording, write `--image -` or `--audio -`")
    })?;
    Ok(Some(text.trim_end_matches(['\n', '\r']).replace("\r\n", "\n")).filter(|text| !text.is_empty()))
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
