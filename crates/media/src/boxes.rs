//! The nested, named and sized boxes that MP4, HEIC and AVIF files are made of.

use std::iter;

/// A box's name, where its content starts, and its size, which must fit in the `left` bytes.
pub(crate) fn header(bytes: &[u8], left: u64) -> Option<([u8; 4], u64, u64)> {
    let (start, size) = match u32::from_be_bytes(*bytes.first_chunk()?) {
        0 => (8, left),
        1 => (16, u64::from_be_bytes(*bytes.get(8..)?.first_chunk()?)),
        size => (8, size.into()),
    };
    (start..=left).contains(&size).then_some((*bytes.get(4..)?.first_chunk()?, start, size))
}

/// The names and contents of consecutive boxes.
pub(crate) fn boxes(mut bytes: &[u8]) -> impl Iterator<Item = ([u8; 4], &[u8])> {
    iter::from_fn(move || {
        let (name, start, size) = header(bytes, bytes.len() as u64)?;
        Some((name, &bytes.split_off(..size as usize)?[start as usize..]))
    })
}

pub(crate) fn find<'a>(bytes: &'a [u8], path: &[&[u8; 4]]) -> Option<&'a [u8]> {
    path.iter().try_fold(bytes, |bytes, wanted| boxes(bytes).find(|(name, _)| name == *wanted).map(|(_, inner)| inner))
}

/// A big-endian number of up to eight bytes.
pub(crate) fn number(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte))
}
