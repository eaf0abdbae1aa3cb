//! Finds videos that were cut short. ffmpeg would give the frames before the cut and report success.

use std::fs::File;
use std::io::{self, BufReader, Seek};

use super::container::Container;
use crate::framing::{bytes, matroska_ends_early, quicktime_ends_early};

type Reader = BufReader<File>;

/// Whether the container's own lengths reach past the `length` bytes of the file.
pub(super) fn ends_early(file: &mut Reader, length: u64, container: Container) -> io::Result<bool> {
    file.rewind()?;
    let verdict = match container {
        Container::QuickTime => quicktime_ends_early(file, length),
        Container::Matroska => matroska_ends_early(file, length),
        Container::Gif => gif(file, length),
    };
    verdict.or_else(|error| if error.kind() == io::ErrorKind::UnexpectedEof { Ok(true) } else { Err(error) })
}

/// Walks the blocks. Some encoders omit the closing byte, so the file may end between two of them.
fn gif(file: &mut Reader, length: u64) -> io::Result<bool> {
    let palette_bytes = |flags: u8| if flags & 0x80 == 0 { 0 } else { 6 << (flags & 7) };
    let [.., flags, _, _] = bytes::<13>(file)?;
    file.seek_relative(palette_bytes(flags))?;
    while file.stream_position()? != length {
        match bytes(file)? {
            [b'!'] => file.seek_relative(1)?,
            [b','] => {
                let [.., flags] = bytes::<9>(file)?;
                file.seek_relative(palette_bytes(flags) + 1)?;
            }
            _ => break,
        }
        while let [size @ 1..=255] = bytes(file)? {
            file.seek_relative(size.into())?;
        }
    }
    Ok(false)
}
