//! Checks the lengths stated by the containers that hold both video and sound, from the start of a file of `length`
//! bytes. A file that ends inside a header gives `UnexpectedEof`.

use std::io::{self, Read, Seek, SeekFrom};

/// Walks the outermost boxes. Some cameras append data that is no box, so only the boxes that hold the media count.
pub(crate) fn quicktime_ends_early(file: &mut (impl Read + Seek), length: u64) -> io::Result<bool> {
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
pub(crate) fn matroska_ends_early(file: &mut (impl Read + Seek), length: u64) -> io::Result<bool> {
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
fn element_size(file: &mut impl Read) -> io::Result<Option<u64>> {
    let [first] = bytes(file)?;
    let more = first.leading_zeros().min(7);
    let mut value = u64::from(first);
    for _ in 0..more {
        value = value << 8 | u64::from(u8::from_be_bytes(bytes(file)?));
    }
    let unknown = (1 << (7 * (more + 1))) - 1;
    Ok(Some(value & unknown).filter(|&size| size != unknown))
}

pub(crate) fn bytes<const COUNT: usize>(file: &mut impl Read) -> io::Result<[u8; COUNT]> {
    let mut bytes = [0; COUNT];
    file.read_exact(&mut bytes)?;
    Ok(bytes)
}
