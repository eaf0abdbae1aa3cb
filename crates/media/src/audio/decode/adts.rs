//! Raw AAC, which is left to ffmpeg: it does not say whether it is HE-AAC.

use super::{Source, from_io, read_at};
use crate::MediaError;

/// Whether the last frame is cut short, which ffmpeg passes over in silence.
pub(super) fn ends_early(source: &mut impl Source, length: u64) -> Result<bool, MediaError> {
    let mut position = source.stream_position().map_err(from_io)?;
    while position < length {
        let size = match read_at(source, position, 6)?[..] {
            [0xff, 0xf0..=0xff, _, high, middle, low] => u32::from_be_bytes([0, high & 3, middle, low]) >> 5,
            [0xff] | [0xff, 0xf0..=0xff, ..] => return Ok(true),
            _ => break,
        };
        position += u64::from(size.max(1));
    }
    Ok(position > length)
}
