//! Reading packed weights in a kernel, with integer operations only: many browsers lack `shader-f16`.

use cubecl::prelude::*;

use crate::Storage;
use crate::kernel::{F4, U4};
use crate::weight::BLOCK;

/// Converts the 16-bit values in the low or the high halves of `words`.
#[cube]
pub fn widen_halves(words: U4, #[comptime] high: bool, #[comptime] storage: Storage) -> F4 {
    let top = if high { words & U4::new(0xffff_0000u32) } else { words << U4::new(16u32) };
    if comptime!(storage == Storage::Bf16) {
        F4::reinterpret(top)
    } else {
        let magnitude = top & U4::new(0x7fff_0000u32);
        let finite = magnitude.less_than(&U4::new(0x7c00_0000u32));
        let rebiased =
            (magnitude >> U4::new(3u32)) + select_many(finite, U4::new(0x3800_0000u32), U4::new(0x7000_0000u32));
        // GPUs flush subnormal floats to zero, so these go through an integer. The factor is 2^-40.
        let subnormal = U4::reinterpret(F4::cast_from(magnitude) * F4::new(9.094_947e-13f32));
        let bits = select_many(magnitude.less_than(&U4::new(0x0400_0000u32)), subnormal, rebiased);
        F4::reinterpret(bits | (top & U4::new(0x8000_0000u32)))
    }
}

/// Reads block number `block` of the four rows from `first_row` on, giving for each of its columns the four rows'
/// values. Rows past the last repeat it.
#[cube]
pub fn load_block(
    words: &[U4],
    first_row: usize,
    rows: usize,
    block: usize,
    blocks: usize,
    #[comptime] storage: Storage,
) -> Array<F4> {
    let vectors = comptime!(storage.size() / 2);
    let mut columns = Array::<F4>::new(BLOCK);
    #[unroll]
    for vector in 0..vectors {
        let mut by_row = Array::<U4>::new(4usize);
        #[unroll]
        for row in 0..4usize {
            by_row[row] = words[(min(first_row + row, rows - 1) * blocks + block) * vectors + vector];
        }
        #[unroll]
        for word in 0..4usize {
            let mut across = U4::new(0u32);
            #[unroll]
            for row in 0..4usize {
                across.insert(row, by_row[row].extract(word));
            }
            if comptime!(storage == Storage::F32) {
                columns[vector * 4 + word] = F4::reinterpret(across);
            } else {
                columns[word * 2] = widen_halves(across, false, storage);
                columns[word * 2 + 1] = widen_halves(across, true, storage);
            }
        }
    }
    columns
}
