//! Keeps what a pipe gives in a temporary file, where it can be read twice and out of order.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::{env, process};

use super::{Container, unreadable};
use crate::MediaError;

/// Twelve hours of 48 kHz stereo fit, and a pipe without end does not fill the disk.
const MAX_BYTES: u64 = 8 << 30;

/// A file that only its owner can read. Dropping this removes it.
pub(super) struct Spool(PathBuf);

impl Spool {
    pub(super) fn fill(mut pipe: File) -> Result<Spool, MediaError> {
        let mut head = Vec::new();
        pipe.by_ref().take(Container::HEAD_BYTES).read_to_end(&mut head).map_err(unreadable)?;
        if !head.is_empty() && !head.starts_with(b"ID3") && Container::of(&head).is_none() {
            return Err(MediaError::UnknownAudioFormat);
        }
        let failed = |error: io::Error| MediaError::AudioUnreadable {
            cause: format!("the pipe cannot be copied to {}: {error}", env::temp_dir().display()),
        };
        let path = env::temp_dir().join(format!("ocellus-audio-{:016x}", RandomState::new().hash_one(process::id())));
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let mut file = options.write(true).create_new(true).open(&path).map_err(failed)?;
        let spool = Spool(path);
        if io::copy(&mut head.as_slice().chain(pipe).take(MAX_BYTES), &mut file).map_err(failed)? == MAX_BYTES {
            return Err(MediaError::AudioUnreadable { cause: "the pipe gives 8 GiB or more".into() });
        }
        Ok(spool)
    }

    pub(super) fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Spool {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}
