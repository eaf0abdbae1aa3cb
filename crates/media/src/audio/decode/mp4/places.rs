//! Where an MP4 says that its samples lie.

use crate::audio::decode::field;
use crate::boxes::{boxes, number};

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
