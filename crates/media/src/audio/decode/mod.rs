//! Decodes sound files with symphonia's codecs.
//!
//! symphonia is made for players, which skip what they cannot read. Here a gap would go unnoticed in a transcript, so
//! each format's module checks that the file is whole.

mod adts;
mod container;
mod flac;
mod mp3;
mod mp4;
mod ogg;
mod packets;
mod vorbis;
mod wav;

use std::io::{self, Read, Seek, SeekFrom};

use symphonia::core::errors::Error;
use symphonia::core::io::{MediaSource, MediaSourceStream};

pub(super) use self::container::Container;
use super::{Audio, Mixer};
use crate::{MediaError, MediaLimits, framing};

/// A file, or bytes in memory.
pub(super) trait Source: Read + Seek + Send + Sync {}

impl<T: Read + Seek + Send + Sync> Source for T {}

/// Gives `UnsupportedAudio` only for a file that is whole as far as its container tells.
pub(super) fn decode(source: &mut impl Source, limits: MediaLimits) -> Result<Audio, MediaError> {
    let length = source.seek(SeekFrom::End(0)).map_err(from_io)?;
    let container = Container::find(source)?;
    let mut mixer = Mixer::new(limits);
    match container {
        Container::Wav => wav::decode(source, length, &mut mixer)?,
        Container::Flac => flac::decode(source, length, &mut mixer)?,
        Container::Mp3 => mp3::decode(source, length, &mut mixer)?,
        Container::Ogg => ogg::decode(source, length, &mut mixer)?,
        Container::Mp4 => mp4::decode(source, length, &mut mixer)?,
        Container::Matroska if framing::matroska_ends_early(source, length).map_err(from_io)? => {
            return Err(ends_early());
        }
        Container::Matroska => return Err(MediaError::UnsupportedAudio { format: container::matroska_codec(source)? }),
        Container::Adts if adts::ends_early(source, length)? => return Err(ends_early()),
        Container::Adts => return Err(MediaError::UnsupportedAudio { format: "raw AAC" }),
        Container::Other { least_length, .. } if length < least_length => return Err(ends_early()),
        Container::Other { name, .. } => return Err(MediaError::UnsupportedAudio { format: name }),
    }
    mixer.finish()
}

pub(super) fn damaged(cause: impl Into<String>) -> MediaError {
    MediaError::AudioDamaged { cause: cause.into() }
}

fn ends_early() -> MediaError {
    damaged("the file ends early")
}

pub(super) fn from_io(error: io::Error) -> MediaError {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => ends_early(),
        _ if error.raw_os_error().is_some() => MediaError::AudioUnreadable { cause: error.to_string() },
        _ => damaged(error.to_string()),
    }
}

/// `format` names the file's kind, in case it uses a feature that symphonia lacks.
fn from_symphonia(format: &'static str) -> impl Fn(Error) -> MediaError + Copy {
    move |error| match error {
        Error::IoError(error) => from_io(error),
        Error::Unsupported(_) => MediaError::UnsupportedAudio { format },
        Error::DecodeError(cause) => damaged(cause),
        error => damaged(error.to_string()),
    }
}

/// Up to `count` bytes from `position` on.
fn read_at(source: &mut impl Source, position: u64, count: u64) -> Result<Vec<u8>, MediaError> {
    // A relative seek keeps what a `BufReader` holds.
    let distance = position.wrapping_sub(source.stream_position().map_err(from_io)?);
    source.seek_relative(distance.cast_signed()).map_err(from_io)?;
    let mut bytes = Vec::with_capacity(count.min(1 << 16) as usize);
    source.take(count).read_to_end(&mut bytes).map_err(from_io)?;
    Ok(bytes)
}

/// The `COUNT` bytes at `offset`.
fn field<const COUNT: usize>(bytes: &[u8], offset: usize) -> Option<[u8; COUNT]> {
    bytes.get(offset..)?.first_chunk().copied()
}

/// Where `mark` first occurs.
fn position_of(mark: &[u8], bytes: &[u8]) -> Option<usize> {
    bytes.windows(mark.len()).position(|window| window == mark)
}

/// The whole source as symphonia reads it.
fn seekable(source: &mut impl Source, length: u64) -> Result<MediaSourceStream<'_>, MediaError> {
    source.rewind().map_err(from_io)?;
    Ok(MediaSourceStream::new(Box::new(Seekable { source, length }), Default::default()))
}

struct Seekable<S> {
    source: S,
    length: u64,
}

impl<S: Source> Read for Seekable<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.source.read(buffer)
    }
}

impl<S: Source> Seek for Seekable<S> {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        self.source.seek(target)
    }
}

impl<S: Source> MediaSource for Seekable<S> {
    fn is_seekable(&self) -> bool {
        true
    }

    fn byte_len(&self) -> Option<u64> {
        Some(self.length)
    }
}
