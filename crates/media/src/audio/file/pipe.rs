//! Keeps what a pipe gives in a temporary file, since several formats cannot be read in one pass.

use std::env;
use std::fs::File;
use std::io::{self, Read};

use super::{Container, unreadable};
use crate::spool::Spool;
use crate::{MediaError, MediaLimits};

/// A pipe without end must not fill the disk. 48 kHz stereo fits in this for each second that is allowed.
const BYTES_A_SECOND: u64 = 200_000;

/// Under a low limit on the length, there is still room for more channels, or for a video's pictures.
const LEAST_BYTES: u64 = 8 << 30;

pub(super) fn spool(mut pipe: File, limits: MediaLimits) -> Result<Spool, MediaError> {
    let mut head = Vec::new();
    pipe.by_ref().take(Container::HEAD_BYTES).read_to_end(&mut head).map_err(unreadable)?;
    if !head.is_empty() && !head.starts_with(b"ID3") && Container::of(&head).is_none() {
        return Err(MediaError::UnknownAudioFormat);
    }
    let failed = |error: io::Error| MediaError::AudioUnreadable {
        cause: format!("the pipe cannot be copied to {}: {error}", env::temp_dir().display()),
    };
    let (spool, mut file) = Spool::create().map_err(failed)?;
    let most = limits.audio_seconds.saturating_mul(BYTES_A_SECOND).max(LEAST_BYTES);
    if io::copy(&mut head.as_slice().chain(pipe).take(most), &mut file).map_err(failed)? == most {
        let found = format!("the pipe gives the bytes of {} seconds or more", most / BYTES_A_SECOND);
        return Err(MediaError::LimitExceeded { name: "audio_seconds", found, limit: limits.audio_seconds });
    }
    Ok(spool)
}
