//! A sound on disk or in a pipe.

mod convert;
mod pipe;

use std::fs::{self, File};
use std::io::{self, BufReader};
use std::path::Path;

use super::Audio;
use super::decode::{self, Container};
use crate::{MediaError, MediaLimits};

pub(super) fn open(path: &Path, limits: MediaLimits) -> Result<Audio, MediaError> {
    if fs::metadata(path).map_err(unreadable)?.is_dir() {
        return Err(MediaError::AudioUnreadable { cause: "it is a folder".into() });
    }
    let file = File::open(path).map_err(unreadable)?;
    // ffmpeg needs the file's own name: to it, `/dev/stdin` and `/dev/fd/3` are other files.
    match fs::canonicalize(path) {
        Ok(path) if path.is_file() && !path.starts_with("/dev/fd") => read(file, &path, limits),
        _ => {
            let spool = pipe::spool(file, limits)?;
            read(File::open(spool.path()).map_err(unreadable)?, spool.path(), limits)
        }
    }
}

fn read(file: File, path: &Path, limits: MediaLimits) -> Result<Audio, MediaError> {
    let mut file = BufReader::with_capacity(64 << 10, file);
    match decode::decode(&mut file, limits) {
        Err(MediaError::UnsupportedAudio { format }) => {
            convert::with_ffmpeg(path, Container::find(&mut file)?, format, limits)
        }
        result => result,
    }
}

fn unreadable(error: io::Error) -> MediaError {
    MediaError::AudioUnreadable { cause: error.to_string() }
}
