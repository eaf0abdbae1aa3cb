//! Rotary position embedding and the write to the cache, on the CPU.

use super::vectorized;
use crate::{CacheRows, Cursor, Heads};

/// A [`RotaryTable`](crate::RotaryTable), as slices.
#[derive(Clone, Copy)]
pub struct Table<'a> {
    /// A row a position: the cosines, the sines, and the factor of the queries.
    pub values: &'a [f32],
    /// The position axis that turns each pair.
    pub axes: &'a [u32],
    pub span: usize,
}

/// Returns the turned queries, and writes the turned keys and the values to `cache`. Without key heads it is unused.
pub fn rotate_and_cache(
    qkv: &[f32],
    heads: Heads,
    table: Table,
    cursors: &[Cursor],
    cache: &mut [f32],
    rows: CacheRows,
) -> Vec<f32> {
    let (query_width, key_width, pairs) = (heads.query_width(), heads.key_width(), table.axes.len());
    let (mut queries, mut mixed) = (Vec::with_capacity(cursors.len() * query_width), Vec::new());
    vectorized(
        #[inline(always)]
        || {
            for (joined, cursor) in qkv.chunks(query_width + 2 * key_width).zip(cursors) {
                let at = |axis: u32| &table.values[cursor.position[axis as usize] as usize * (2 * pairs + 1)..];
                let (mut angles, growth) = (&at(0)[..2 * pairs], at(0)[2 * pairs]);
                if cursor.position != [cursor.position[0]; 3] {
                    mixed.clear();
                    mixed.extend(table.axes.iter().chain(table.axes).enumerate().map(|(i, &axis)| at(axis)[i]));
                    angles = &mixed;
                }

                let start = queries.len();
                queries.extend_from_slice(&joined[..query_width]);
                turn(&mut queries[start..], heads.width, angles, table.span);
                queries[start..].iter_mut().for_each(|query| *query *= growth);
                if key_width > 0 {
                    let row = rows.row(cursor.sequence as usize, cursor.index as usize);
                    let cached = &mut cache[row * 2 * key_width..][..2 * key_width];
                    cached.copy_from_slice(&joined[query_width..]);
                    turn(&mut cached[..key_width], heads.width, angles, table.span);
                }
            }
        },
    );
    queries
}

/// `angles` are the cosines and then the sines.
#[inline(always)]
fn turn(heads: &mut [f32], width: usize, angles: &[f32], span: usize) {
    let (cos, sin) = angles.split_at(angles.len() / 2);
    for head in heads.chunks_mut(width) {
        for (block, (cos, sin)) in head.chunks_mut(2 * span).zip(cos.chunks(span).zip(sin.chunks(span))) {
            let (leading, trailing) = block.split_at_mut(span);
            for ((a, b), (cos, sin)) in leading.iter_mut().zip(trailing).zip(cos.iter().zip(sin)) {
                (*a, *b) = (*a * cos - *b * sin, *b * cos + *a * sin);
            }
        }
    }
}
