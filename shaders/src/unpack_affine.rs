//! Reading [`Affine`] weights in a kernel. A span is the codes in one vector of a row: 32 of four bits, or 16 of eight.

use cubecl::prelude::*;

use crate::kernel::{F4, U4, shifted_left};
use crate::storage::BLOCK;
use crate::unpack::widen_halves;
use crate::{Affine, Scales, Storage};

impl Affine {
    /// The blocks of a span.
    pub(crate) fn parts(self) -> usize {
        128 / self.bits / BLOCK
    }

    fn pair_words(self) -> usize {
        self.scales.size() / 2
    }
}

/// The vectors from one row to the next.
#[cube]
fn row_vectors(blocks: usize, #[comptime] affine: Affine) -> usize {
    let pair_words = blocks / comptime!(affine.group / BLOCK) * comptime!(affine.pair_words());
    blocks / comptime!(affine.parts()) + pair_words.div_ceil(4)
}

#[cube]
fn word_at(words: &[U4], index: usize) -> u32 {
    let (vector, odd) = (words[index / 4], index % 2 == 1);
    let low = select(odd, vector.extract(1usize), vector.extract(0usize));
    select(index % 4 < 2, low, select(odd, vector.extract(3usize), vector.extract(2usize)))
}

/// The word at one place in each of the four rows from `first_row` on. Rows past the last repeat it.
#[cube]
fn words_across(words: &[U4], first_row: usize, rows: usize, vectors: usize, place: usize) -> U4 {
    let mut across = U4::new(0u32);
    #[unroll]
    for row in 0..4usize {
        across.insert(row, word_at(words, min(first_row + row, rows - 1) * vectors * 4 + place));
    }
    across
}

/// The scales and the biases in the first and the last word of each of four pairs.
#[cube]
pub fn widen_pairs(first: U4, last: U4, #[comptime] scales: Scales) -> Array<F4> {
    let mut line = Array::<F4>::new(2usize);
    if comptime!(scales == Scales::F32) {
        line[0] = F4::reinterpret(first);
        line[1] = F4::reinterpret(last);
    } else {
        line[0] =
            widen_halves(first, false, comptime!(if scales == Scales::F16 { Storage::F16 } else { Storage::Bf16 }));
        line[1] = widen_halves(last, true, comptime!(if scales == Scales::F16 { Storage::F16 } else { Storage::Bf16 }));
    }
    line
}

/// The factor and the term with which [`dequantize`] gets the values of a block of four rows.
#[cube]
pub fn load_line(
    words: &[U4],
    first_row: usize,
    rows: usize,
    block: usize,
    blocks: usize,
    #[comptime] affine: Affine,
) -> Array<F4> {
    let vectors = row_vectors(blocks, affine);
    let place =
        blocks * comptime!(affine.bits / 4) + block / comptime!(affine.group / BLOCK) * comptime!(affine.pair_words());
    let first = words_across(words, first_row, rows, vectors, place);
    let mut last = first;
    if comptime!(affine.scales == Scales::F32) {
        last = words_across(words, first_row, rows, vectors, place + 1);
    }
    let mut line = widen_pairs(first, last, comptime!(affine.scales));
    let factor = line[0] * F4::new(comptime!((1u32 << affine.bits) as f32));
    line[0] = factor;
    line[1] -= factor;
    line
}

/// For each word of a span, that of each of four rows.
#[cube]
pub fn load_span(
    words: &[U4],
    first_row: usize,
    rows: usize,
    span: usize,
    blocks: usize,
    #[comptime] affine: Affine,
) -> Array<U4> {
    let vectors = row_vectors(blocks, affine);
    let mut by_row = Array::<U4>::new(4usize);
    #[unroll]
    for row in 0..4usize {
        by_row[row] = words[min(first_row + row, rows - 1) * vectors + span];
    }
    let mut by_word = Array::<U4>::new(4usize);
    #[unroll]
    for word in 0..4usize {
        let mut across = U4::new(0u32);
        #[unroll]
        for row in 0..4usize {
            across.insert(row, by_row[row].extract(word));
        }
        by_word[word] = across;
    }
    by_word
}

/// The four rows' values for each column of a block, from its first and its last word.
///
/// A code becomes the leading bits of a float between one and two, since converting an integer is slow on GPUs.
#[cube]
pub fn dequantize(first: U4, last: U4, factor: F4, term: F4, #[comptime] bits: usize) -> Array<F4> {
    let mut columns = Array::<F4>::new(BLOCK);
    #[unroll]
    for column in 0..BLOCK {
        let codes = if comptime!(column * bits < 32) { first } else { last };
        let place = comptime!(column * bits % 32);
        // A shift by nine puts the word's last code in place.
        let moved = if comptime!(place + bits <= 23) {
            shifted_left(codes, comptime!(23usize.saturating_sub(place + bits)))
        } else {
            shifted_left(codes >> U4::new(9u32), comptime!(32 - place - bits))
        };
        let fraction = moved & U4::new(comptime!(((1u32 << bits) - 1) << (23 - bits)));
        columns[column] = fma(F4::reinterpret(fraction | U4::new(0x3f80_0000u32)), factor, term);
    }
    columns
}

/// One block on its own, as [`load_block`](crate::unpack::load_block) gives it.
#[cube]
pub fn load_affine_block(
    words: &[U4],
    first_row: usize,
    rows: usize,
    block: usize,
    blocks: usize,
    #[comptime] affine: Affine,
) -> Array<F4> {
    let (vectors, place) = (row_vectors(blocks, affine), block * comptime!(affine.bits / 4));
    let first = words_across(words, first_row, rows, vectors, place);
    let mut last = first;
    if comptime!(affine.bits == 8) {
        last = words_across(words, first_row, rows, vectors, place + 1);
    }
    let line = load_line(words, first_row, rows, block, blocks, affine);
    dequantize(first, last, line[0], line[1], comptime!(affine.bits))
}

/// One value of the row of `width` values that begins at the word `start`.
#[cube]
pub fn affine_value(words: &[u32], start: usize, column: usize, width: usize, #[comptime] affine: Affine) -> f32 {
    let per_word = comptime!(32 / affine.bits);
    let shift = (column % per_word * comptime!(affine.bits)) as u32;
    let code = (words[start + column / per_word] >> shift) & comptime!((1u32 << affine.bits) - 1);
    let place = start + width / per_word + column / comptime!(affine.group) * comptime!(affine.pair_words());
    let last = words[place + comptime!(affine.pair_words() - 1)];
    let line = widen_pairs(U4::new(words[place]), U4::new(last), comptime!(affine.scales));
    f32::cast_from(code) * line[0].extract(0usize) + line[1].extract(0usize)
}
