//! Finds videos that were cut short. ffmpeg would give the frames before the cut and report success.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};

use super::container::Container;

type Reader = BufReader<File>;

/// Whether the container's own lengths reach past the `length` bytes of the file.
pub(super) fn ends_early(file: &mut Reader, length: u64, container: Container) -> io::Result<bool> {
    file.rewind()?;
    let verdict = match container {
        Container::QuickTime => quicktime(file, length),
        Container::Matroska => matroska(file, length),
        Container::Gif => gif(file, length),
    };
    verdict.or_else(|error| if error.kind() == io::ErrorKind::UnexpectedEof { Ok(true) } else { Err(error) })
}

/// Walks the outermost boxes. Some cameras append data that is no box, so only the boxes that hold the video count.
fn quicktime(file: &mut Reader, length: u64) -> io::Result<bool> {
    let mut left = length;
    while left >= 8 {
        file.seek(SeekFrom::Start(length - left))?;
        let (size, name) = (u32::from_be_bytes(bytes(file)?), bytes(file)?);
        let size = if size == 1 { u64::from_be_bytes(bytes(file)?) } else { size.into() };
        if size > left {
            return Ok(matches!(&name, b"mdat" | b"moov" | b"moof"));
        }
        // A size of zero means the rest of the file.
        if size < 8 {
            break;
        }
        left -= size;
    }
    Ok(false)
}

/// Checks the header and the segment after it. A live recording states no size, and is whole wherever it ends.
fn matroska(file: &mut Reader, length: u64) -> io::Result<bool> {
    for expected in [b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"] {
        if &bytes(file)? != expected {
            break;
        }
        let Some(size) = element_size(file)? else { break };
        let end = file.stream_position()?.saturating_add(size);
        if end > length {
            return Ok(true);
        }
        file.seek(SeekFrom::Start(end))?;
    }
    Ok(false)
}

/// An EBML number: its leading zeros count the bytes that follow, and all ones mean that it is unknown.
fn element_size(file: &mut Reader) -> io::Result<Option<u64>> {
    let [first] = bytes(file)?;
    let more = first.leading_zeros().min(7);
    let mut value = u64::from(first);
    for _ in 0..more {
        value = value << 8 | u64::from(u8::from_be_bytes(bytes(file)?));
    }
    let unknown = (1 << (7 * (more + 1))) - 1;
    Ok(Some(value & unknown).filter(|&size| size != unknown))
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

fn bytes<const COUNT: usize>(file: &mut Reader) -> io::Result<[u8; COUNT]> {
    let mut bytes = [0; COUNT];
    file.read_exact(&mut bytes)?;
    Ok(bytes)
}
