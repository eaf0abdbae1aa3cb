//! Widening a weight's words in registers. A vector of words gives several vectors of values, the `part`th of which has
//! the `part`th value of each word. That takes only shifts and masks, which all vector instruction sets have.

use pulp::Simd;

use crate::cpu::LINE;
use crate::{Affine, Scales};

pub(super) trait Format: Copy {
    /// The values in a word.
    const PARTS: usize;

    /// What [`Self::widen`] needs beside the `index`th vector of each row's words.
    #[inline(always)]
    fn factors<S: Simd, const R: usize>(self, simd: S, _rows: &[&[u32]; R], _index: usize) -> [[S::f32s; 2]; R] {
        [[simd.splat_f32s(0.0); 2]; R]
    }

    fn widen<S: Simd>(simd: S, words: S::u32s, part: usize, factors: [S::f32s; 2]) -> S::f32s;

    /// Multiplies the row's sums.
    #[inline(always)]
    fn row_scale(_row: &[u32]) -> f32 {
        1.0
    }
}

/// The `count` bits from bit `from` of each word, moved to bit `to`, among zeros.
#[inline(always)]
fn field<S: Simd>(simd: S, words: S::u32s, from: usize, count: usize, to: usize) -> S::u32s {
    let distance = simd.splat_u32s(from.abs_diff(to) as u32);
    let moved = if from < to {
        simd.wrapping_dyn_shl_u32s(words, distance)
    } else {
        simd.wrapping_dyn_shr_u32s(words, distance)
    };
    simd.and_u32s(moved, simd.splat_u32s(((1 << count) - 1) << to))
}

/// The float at bit `from`, of a sign, an exponent and a mantissa of so many bits. Magnitudes from `broken` up become
/// infinity or NaN. No step has a subnormal operand, which some CPUs take very long over.
#[inline(always)]
fn small_float<S: Simd>(
    simd: S,
    words: S::u32s,
    from: usize,
    [exponent, mantissa]: [usize; 2],
    broken: u32,
) -> S::f32s {
    let magnitude = field(simd, words, from, exponent + mantissa, 23 - mantissa);
    let rebias = 128 - (1 << (exponent - 1));
    let normal = simd.transmute_f32s_u32s(simd.add_u32s(magnitude, simd.splat_u32s(rebias << 23)));
    // This takes the implied one away again, and is the lesser just where the exponent is zero.
    let least_normal = f32::from_bits((rebias + 1) << 23);
    let subnormal = simd.mul_add_e_f32s(normal, simd.splat_f32s(2.0), simd.splat_f32s(-least_normal));
    let finite = simd.transmute_u32s_f32s(simd.min_f32s(normal, subnormal));
    let is_broken = simd.greater_than_u32s(magnitude, simd.splat_u32s((broken << (23 - mantissa)) - 1));
    let value = simd.select_u32s(is_broken, simd.or_u32s(finite, simd.splat_u32s(0xff << 23)), finite);
    simd.transmute_f32s_u32s(simd.or_u32s(value, field(simd, words, from + exponent + mantissa, 1, 31)))
}

#[derive(Clone, Copy)]
pub(super) struct F32;

impl Format for F32 {
    const PARTS: usize = 1;

    #[inline(always)]
    fn widen<S: Simd>(simd: S, words: S::u32s, _: usize, _: [S::f32s; 2]) -> S::f32s {
        simd.transmute_f32s_u32s(words)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Bf16;

impl Format for Bf16 {
    const PARTS: usize = 2;

    #[inline(always)]
    fn widen<S: Simd>(simd: S, words: S::u32s, part: usize, _: [S::f32s; 2]) -> S::f32s {
        simd.transmute_f32s_u32s(field(simd, words, 16 * part, 16, 16))
    }
}

#[derive(Clone, Copy)]
pub(super) struct F16;

impl Format for F16 {
    const PARTS: usize = 2;

    #[inline(always)]
    fn widen<S: Simd>(simd: S, words: S::u32s, part: usize, _: [S::f32s; 2]) -> S::f32s {
        small_float(simd, words, 16 * part, [5, 10], 0x7c00)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Fp8;

impl Format for Fp8 {
    const PARTS: usize = 4;

    #[inline(always)]
    fn widen<S: Simd>(simd: S, words: S::u32s, part: usize, _: [S::f32s; 2]) -> S::f32s {
        small_float(simd, words, 8 * part, [4, 3], 0x7f)
    }

    #[inline(always)]
    fn row_scale(row: &[u32]) -> f32 {
        f32::from_bits(row[row.len() - crate::storage::VECTOR_BYTES / 4])
    }
}

/// A group is a multiple of this many words.
const QUAD: usize = 4;

/// Where the scales and biases of an affine row are.
pub(super) struct Pairs {
    scales: Scales,
    /// For each [`QUAD`] of codes, as far as the end of a vector, the word where its pair begins.
    places: Vec<usize>,
    /// No place is later.
    last: usize,
}

impl Pairs {
    pub fn new(columns: usize, affine: Affine) -> Self {
        let (code_words, pair_words) = (affine.code_bytes(columns) / 4, affine.scales.size() / 2);
        let (quads, groups) = (affine.code_bytes(affine.group) / 4 / QUAD, columns / affine.group);
        let last = code_words + (groups - 1) * pair_words;
        let mut places = vec![last; code_words.next_multiple_of(LINE) / QUAD];
        for (group, places) in places.chunks_mut(quads).take(groups).enumerate() {
            places.fill(code_words + group * pair_words);
        }
        Self { scales: affine.scales, places, last }
    }

    /// For each row and each lane of its `index`th vector, the `word`th word of the lane's pair.
    #[inline(always)]
    fn spread<S: Simd, const R: usize>(&self, simd: S, rows: &[&[u32]; R], index: usize, word: usize) -> [S::u32s; R] {
        const LANE_QUADS: [u32; LINE] = [0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3];
        let places = &self.places[index * S::U32_LANES / QUAD..][..S::U32_LANES.div_ceil(QUAD)];
        let mut words = [simd.splat_u32s(0); R];
        assert!(rows.iter().all(|row| self.last + word < row.len()));
        for (quad, &place) in places.iter().enumerate() {
            if quad > 0 && place == places[quad - 1] {
                continue;
            }
            let onwards =
                simd.greater_than_or_equal_u32s(S::as_simd_u32s(&LANE_QUADS).0[0], simd.splat_u32s(quad as u32));
            for (words, row) in words.iter_mut().zip(rows) {
                // SAFETY: the last place was checked above.
                let own = simd.splat_u32s(unsafe { *row.get_unchecked(place + word) });
                *words = simd.select_u32s(onwards, own, *words);
            }
        }
        words
    }
}

/// Affine codes of `BITS` bits.
#[derive(Clone, Copy)]
pub(super) struct Codes<'a, const BITS: usize>(pub &'a Pairs);

impl<const BITS: usize> Format for Codes<'_, BITS> {
    const PARTS: usize = 32 / BITS;

    /// A code at the top of the mantissa of one reads as `1 + code / 2^BITS`. These are the scale and bias for that.
    #[inline(always)]
    fn factors<S: Simd, const R: usize>(self, simd: S, rows: &[&[u32]; R], index: usize) -> [[S::f32s; 2]; R] {
        let mut pairs = [[simd.splat_f32s(0.0); 2]; R];
        let words = self.0.spread(simd, rows, index, 0);
        match self.0.scales {
            Scales::Bf16 => widen_pairs::<S, Bf16, R>(simd, words, &mut pairs),
            Scales::F16 => widen_pairs::<S, F16, R>(simd, words, &mut pairs),
            Scales::F32 => {
                let biases = self.0.spread(simd, rows, index, 1);
                for at in 0..R {
                    pairs[at] = [simd.transmute_f32s_u32s(words[at]), simd.transmute_f32s_u32s(biases[at])];
                }
            }
        }
        for [scale, bias] in &mut pairs {
            *scale = simd.mul_f32s(*scale, simd.splat_f32s((1 << BITS) as f32));
            *bias = simd.sub_f32s(*bias, *scale);
        }
        pairs
    }

    #[inline(always)]
    fn widen<S: Simd>(simd: S, words: S::u32s, part: usize, [scale, bias]: [S::f32s; 2]) -> S::f32s {
        let code = simd.or_u32s(field(simd, words, BITS * part, BITS, 23 - BITS), simd.splat_u32s(1.0f32.to_bits()));
        simd.mul_add_e_f32s(simd.transmute_f32s_u32s(code), scale, bias)
    }
}

#[inline(always)]
fn widen_pairs<S: Simd, F: Format, const R: usize>(simd: S, words: [S::u32s; R], pairs: &mut [[S::f32s; 2]; R]) {
    for (pair, words) in pairs.iter_mut().zip(words) {
        *pair = [F::widen(simd, words, 0, *pair), F::widen(simd, words, 1, *pair)];
    }
}
