//! Reading packed weights in a kernel, with integer operations only: many browsers lack `shader-f16`.

use cubecl::prelude::*;

use crate::Storage;
use crate::kernel::{F4, U4, shifted_left};
use crate::storage::BLOCK;
use crate::unpack_affine::load_affine_block;

/// Converts the 16-bit values in the low or the high halves of `words`.
#[cube]
pub fn widen_halves(words: U4, #[comptime] high: bool, #[comptime] storage: Storage) -> F4 {
    let top = if high { words & U4::new(0xffff_0000u32) } else { shifted_left(words, 16usize) };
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

/// Converts the E4M3 values in the lowest bytes of `words`.
#[cube]
fn widen_bytes(words: U4) -> F4 {
    let magnitude = words & U4::new(0x7fu32);
    let finite = magnitude.less_than(&U4::new(0x7fu32));
    let rebiased =
        (magnitude << U4::new(20u32)) + select_many(finite, U4::new(0x3c00_0000u32), U4::new(0x7800_0000u32));
    let subnormal = U4::reinterpret(F4::cast_from(magnitude) * F4::new(0.001_953_125f32));
    let bits = select_many(magnitude.less_than(&U4::new(8u32)), subnormal, rebiased);
    F4::reinterpret(bits | ((words & U4::new(0x80u32)) << U4::new(24u32)))
}

/// Where a row of FP8 begins. It has two blocks a vector, and then a vector with its scale.
#[cube]
fn scaled_row_start(row: usize, blocks: usize) -> usize {
    row * (blocks.div_ceil(2) + 1)
}

/// Multiplies the sums of the four rows from `first_row` on by their scales, if they have any.
#[cube]
pub fn scale_sums(
    sums: F4,
    words: &[U4],
    first_row: usize,
    rows: usize,
    blocks: usize,
    #[comptime] storage: Storage,
) -> F4 {
    let mut scaled = sums;
    if comptime!(storage == Storage::Fp8) {
        let mut scales = U4::new(0u32);
        #[unroll]
        for row in 0..4usize {
            let last = scaled_row_start(min(first_row + row, rows - 1) + 1, blocks) - 1;
            scales.insert(row, words[last].extract(0usize));
        }
        scaled *= F4::reinterpret(scales);
    }
    scaled
}

/// Reads block number `block` of the four rows from `first_row` on, giving for each of its columns the four rows'
/// values, before the scale if they are FP8. Rows past the last repeat it.
#[cube]
pub fn load_block(
    words: &[U4],
    first_row: usize,
    rows: usize,
    block: usize,
    blocks: usize,
    #[comptime] storage: Storage,
) -> Array<F4> {
    if comptime!(storage == Storage::Fp8) {
        load_byte_block(words, first_row, rows, block, blocks)
    } else if comptime!(storage.affine().is_some()) {
        load_affine_block(words, first_row, rows, block, blocks, comptime!(storage.affine().expect("it is affine")))
    } else {
        load_wide_block(words, first_row, rows, block, blocks, storage)
    }
}

#[cube]
fn load_byte_block(words: &[U4], first_row: usize, rows: usize, block: usize, blocks: usize) -> Array<F4> {
    let mut low = U4::new(0u32);
    let mut high = U4::new(0u32);
    let odd = block % 2 == 1;
    #[unroll]
    for row in 0..4usize {
        let both = words[scaled_row_start(min(first_row + row, rows - 1), blocks) + block / 2];
        low.insert(row, select(odd, both.extract(2usize), both.extract(0usize)));
        high.insert(row, select(odd, both.extract(3usize), both.extract(1usize)));
    }
    let mut columns = Array::<F4>::new(BLOCK);
    #[unroll]
    for byte in 0..4usize {
        let shift = U4::new(comptime!(8 * byte as u32));
        columns[byte] = widen_bytes(low >> shift);
        columns[byte + 4] = widen_bytes(high >> shift);
    }
    columns
}

#[cube]
fn load_wide_block(
    words: &[U4],
    first_row: usize,
    rows: usize,
    block: usize,
    blocks: usize,
    #[comptime] storage: Storage,
) -> Array<F4> {
    let vectors = comptime!(storage.bits() / 16);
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
