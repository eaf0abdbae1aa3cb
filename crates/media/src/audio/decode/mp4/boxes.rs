//! The nested, named and sized boxes that an MP4 is made of.

use std::iter;

use crate::audio::decode::field;

/// A box's name, where its content starts, and its size, which must fit in the `left` bytes.
pub(super) fn header(bytes: &[u8], left: u64) -> Option<([u8; 4], u64, u64)> {
    let (start, size) = match u32::from_be_bytes(field(bytes, 0)?) {
        0 => (8, left),
        1 => (16, u64::from_be_bytes(field(bytes, 8)?)),
        size => (8, size.into()),
    };
    (start..=left).contains(&size).then_some((field(bytes, 4)?, start, size))
}

/// The names and contents of consecutive boxes.
pub(super) fn boxes(mut bytes: &[u8]) -> impl Iterator<Item = ([u8; 4], &[u8])> {
    iter::from_fn(move || {
        let (name, start, size) = header(bytes, bytes.len() as u64)?;
        Some((name, &bytes.split_off(..size as usize)?[start as usize..]))
    })
}

pub(super) fn find<'a>(bytes: &'a [u8], path: &[&[u8; 4]]) -> Option<&'a [u8]> {
    path.iter().try_fold(bytes, |bytes, wanted| boxes(bytes).find(|(name, _)| name == *wanted).map(|(_, inner)| inner))
}

/// A big-endian number of up to eight bytes.
pub(super) fn number(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte))
}

/// Whether all the places of samples named in a `moov` or `moof` box lie within the file. symphonia panics on one that
/// is further away than an `isize` counts. A fragment's places are counted from `base` unless it names another.
pub(super) fn points_within(content: &[u8], mut base: u64, length: u64) -> bool {
    let mut pending = vec![content];
    while let Some(content) = pending.pop() {
        for (name, inner) in boxes(content) {
            // After the flags and a count or a track's number. The lowest flag says that a fragment names a place.
            let entries = inner.get(8..).unwrap_or_default();
            let names_place = inner.get(3).is_some_and(|flags| flags & 1 == 1);
            let furthest = match &name {
                b"trak" | b"mdia" | b"minf" | b"stbl" | b"traf" => {
                    pending.push(inner);
                    None
                }
                b"stco" => entries.chunks_exact(4).map(number).max(),
                b"co64" => entries.chunks_exact(8).map(number).max(),
                b"tfhd" if names_place => entries.get(..8).map(number).inspect(|&place| base = place),
                b"trun" if names_place => {
                    field(entries, 0).map(|offset| base.wrapping_add_signed(i32::from_be_bytes(offset).into()))
                }
                _ => None,
            };
            if furthest > Some(length) {
                return false;
            }
        }
    }
    true
}
