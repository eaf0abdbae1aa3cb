//! A video on disk, read through the installed ffmpeg.

mod container;
mod frames;
mod probe;
mod report;
mod selection;
mod truncation;

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::{self, Path, PathBuf};

use image::metadata::Orientation;

use self::container::Container;
use self::probe::Stream;
use crate::{MediaError, MediaLimits, ffmpeg};

/// Enough of a file to tell its format.
const HEAD_BYTES: u64 = 4096;

/// A file that was seen to hold frames.
#[derive(Debug)]
pub(super) struct VideoFile {
    input: Input,
    pub(super) stream: Stream,
}

impl VideoFile {
    pub(super) fn open(path: &Path, limits: MediaLimits) -> Result<VideoFile, MediaError> {
        let input = Input::open(path, limits)?;
        Ok(VideoFile { stream: Stream::probe(&input)?, input })
    }

    pub(super) fn upright_size(&self) -> [usize; 2] {
        use Orientation::{Rotate90, Rotate90FlipH, Rotate270, Rotate270FlipH};
        let [width, height] = self.stream.stored_size;
        match self.stream.orientation {
            Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH => [height, width],
            _ => [width, height],
        }
    }
}

/// A whole file of a known container.
#[derive(Debug)]
struct Input {
    /// Absolute, so that the working folder may change.
    path: PathBuf,
    container: Container,
    limits: MediaLimits,
}

impl Input {
    fn open(path: &Path, limits: MediaLimits) -> Result<Input, MediaError> {
        let unreadable = |error: io::Error| MediaError::VideoUnreadable { cause: error.to_string() };
        // Opening a named pipe would block, and a pipe cannot be read twice.
        let metadata = fs::metadata(path).map_err(unreadable)?;
        if !metadata.is_file() {
            return Err(MediaError::VideoUnreadable { cause: "it is a folder, a pipe or a device".into() });
        }
        let mut file = BufReader::new(File::open(path).map_err(unreadable)?);
        let mut head = Vec::new();
        file.by_ref().take(HEAD_BYTES).read_to_end(&mut head).map_err(unreadable)?;
        let container = Container::of(&head)?;
        if truncation::ends_early(&mut file, metadata.len(), container).map_err(unreadable)? {
            return Err(MediaError::VideoDamaged { cause: "the file ends early".into() });
        }
        // ffmpeg needs the file's own name: to it, `/dev/stdin` and `/dev/fd/3` are other files.
        let path = fs::canonicalize(path).or_else(|_| path::absolute(path)).map_err(unreadable)?;
        Ok(Input { path, container, limits })
    }

    fn arguments(&self) -> Vec<OsString> {
        ffmpeg::input_arguments(&self.path, self.container.demuxer(), self.limits)
    }
}

fn damaged(cause: String) -> MediaError {
    MediaError::VideoDamaged { cause }
}
