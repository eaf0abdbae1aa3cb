//! The product with a few tokens, which reading the weight bounds. Its words are widened in registers, for several rows
//! and tokens at once. They widen out of order, so the tokens' values are put in that order first.

use pulp::{Simd, WithSimd};
use rayon::prelude::*;

use super::format::{Bf16, Codes, F16, F32, Format, Fp8, Pairs};
use super::{Band, Finish, MAX_RUN};
use crate::Storage;
use crate::cpu::{Aligned, LINE, lanes, prefetch, with_simd};

/// The tokens whose sums are in registers at a time. Later groups find the band in the cache.
pub(super) const GROUP: usize = if cfg!(target_family = "wasm") { 1 } else { 4 };
/// The most words in a band, roughly. It must stay in a core's own cache from one group to the next.
const BAND_WORDS: usize = 1 << 17;
/// How many words ahead affine rows are asked for.
const AHEAD: usize = 256;

pub(super) fn multiply(x: &[f32], piece: Band, finish: Finish) {
    let groups: Vec<_> = x.chunks(GROUP * piece.columns).map(|x| Group::new(x, &piece)).collect();
    let scales = piece.storage.affine().map(|affine| Pairs::new(piece.columns, affine));
    let bands = piece.words.len().div_ceil(BAND_WORDS).next_multiple_of(rayon::current_num_threads());
    let band_rows = piece.rows.div_ceil(bands).next_multiple_of(LINE);
    (0..piece.rows.div_ceil(band_rows)).into_par_iter().for_each(|index| {
        let (band, mut sums) = (piece.part(index, band_rows), vec![0.0; groups[0].tokens * band_rows]);
        for (first_token, group) in (0..).step_by(GROUP).zip(&groups) {
            let sums = &mut sums[..group.tokens * band_rows];
            match (band.storage, &scales) {
                (Storage::Bf16, _) => sum_band(Bf16, group, band, sums),
                (Storage::F16, _) => sum_band(F16, group, band, sums),
                (Storage::F32, _) => sum_band(F32, group, band, sums),
                (Storage::Fp8, _) => sum_band(Fp8, group, band, sums),
                (Storage::Affine(it), Some(scales)) if it.bits == 4 => sum_band(Codes::<4>(scales), group, band, sums),
                (Storage::Affine(_), Some(scales)) => sum_band(Codes::<8>(scales), group, band, sums),
                (Storage::Affine(_), None) => unreachable!("an affine weight has scales"),
            }
            for (token, sums) in (first_token..).zip(sums.chunks_mut(band_rows)) {
                for (first_row, sums) in (band.first_row..).step_by(MAX_RUN).zip(sums[..band.rows].chunks_mut(MAX_RUN))
                {
                    finish(token, first_row, sums);
                }
            }
        }
    });
}

/// Up to [`GROUP`] tokens.
struct Group {
    tokens: usize,
    /// By vector of words, part, token and lane. Beyond the last column they are zero.
    values: Aligned,
}

impl Group {
    fn new(x: &[f32], weight: &Band) -> Self {
        let (tokens, lanes, parts) = (x.len() / weight.columns, lanes(), 32 / weight.storage.bits());
        let mut values = Aligned::zeros(tokens * weight.columns.next_multiple_of(lanes * parts));
        for (token, x) in x.chunks(weight.columns).enumerate() {
            for (x, values) in x.chunks(lanes * parts).zip(values.chunks_mut(tokens * lanes * parts)) {
                for part in 0..parts.min(x.len()) {
                    let values = &mut values[(part * tokens + token) * lanes..];
                    values.iter_mut().zip(x[part..].iter().step_by(parts)).for_each(|(value, x)| *value = *x);
                }
            }
        }
        Self { tokens, values }
    }
}

fn sum_band<F: Format>(format: F, group: &Group, band: Band, sums: &mut [f32]) {
    let x = &*group.values;
    match group.tokens {
        2 if const { GROUP > 1 } => with_simd(Product::<F, 2> { format, x, band, sums }),
        3 if const { GROUP > 1 } => with_simd(Product::<F, 3> { format, x, band, sums }),
        4 if const { GROUP > 1 } => with_simd(Product::<F, 4> { format, x, band, sums }),
        _ => with_simd(Product::<F, 1> { format, x, band, sums }),
    }
}

/// A band times `T` tokens.
struct Product<'a, F, const T: usize> {
    format: F,
    x: &'a [f32],
    band: Band<'a>,
    /// A run for each token, with room for a few rows more than the band has.
    sums: &'a mut [f32],
}

impl<F: Format, const T: usize> WithSimd for Product<'_, F, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        if const { !S::IS_SCALAR && (S::REGISTER_COUNT >= 32 || T == 1) } {
            self.run::<S, 4>(simd);
        } else {
            self.run::<S, 2>(simd);
        }
    }
}

impl<F: Format, const T: usize> Product<'_, F, T> {
    /// Takes a row from each of `R` parts of the band at a time: a few long streams are what the CPU fetches fastest.
    /// Beyond the band, its last row is repeated.
    #[inline(always)]
    fn run<S: Simd, const R: usize>(self, simd: S) {
        let Self { format, band, .. } = self;
        let x = bytemuck::cast_slice::<f32, S::f32s>(self.x).as_chunks::<T>().0;
        let (row_words, value_words) = (band.row_words(), band.columns.div_ceil(F::PARTS));
        assert!(value_words <= row_words);
        let (whole, x_last) = (value_words / S::U32_LANES, &x[x.len() - F::PARTS..]);

        let tail = simd.partial_load_u32s(&[u32::MAX; LINE][..value_words % S::U32_LANES]);
        let (apart, stride) = (band.rows.div_ceil(R), self.sums.len() / T);
        for first in 0..apart {
            let place = |at: usize| (first + at * apart).min(band.rows - 1) * row_words;
            let mut rows = [band.words; R];
            for (at, row) in rows.iter_mut().enumerate() {
                *row = &band.words[place(at)..][..row_words];
            }
            // The scales at a row's end are read first, before the CPU's own guesses would fetch them.
            if band.storage.affine().is_some() {
                for row in rows {
                    (0..row_words).step_by(LINE).for_each(|at| prefetch(row.as_ptr().wrapping_add(at + AHEAD)));
                }
            }
            let (mut sums, mut words) = ([[simd.splat_f32s(0.0); T]; R], [simd.splat_u32s(0); R]);
            for (index, x) in x.chunks_exact(F::PARTS).take(whole).enumerate() {
                let start = index * S::U32_LANES;
                for (words, row) in words.iter_mut().zip(rows) {
                    // SAFETY: the first `whole` vectors lie within a row.
                    *words = unsafe { row.as_ptr().add(start).cast::<S::u32s>().read_unaligned() };
                }
                accumulate(simd, format, &rows, index, words, x, &mut sums);
            }
            let start = whole * S::U32_LANES;
            if start < value_words {
                for (at, words) in words.iter_mut().enumerate() {
                    // A partial load is slow, and only the band's end needs one.
                    let rest = &band.words[place(at) + start..];
                    let vector = S::as_simd_u32s(rest).0.first().copied();
                    *words = simd.and_u32s(if let Some(it) = vector { it } else { simd.partial_load_u32s(rest) }, tail);
                }
                accumulate(simd, format, &rows, whole, words, x_last, &mut sums);
            }
            for (token, start) in (0..T).map(|token| (token, token * stride + first)) {
                for at in 0..R {
                    self.sums[start + at * apart] = simd.reduce_sum_f32s(sums[at][token]) * F::row_scale(rows[at]);
                }
            }
        }
    }
}

/// Adds the products with the `index`th vector of each row's words.
#[inline(always)]
fn accumulate<S: Simd, F: Format, const R: usize, const T: usize>(
    simd: S,
    format: F,
    rows: &[&[u32]; R],
    index: usize,
    words: [S::u32s; R],
    x: &[[S::f32s; T]],
    sums: &mut [[S::f32s; T]; R],
) {
    let factors = format.factors(simd, rows, index);
    // The shifts are constants only if the parts are written out, and the compiler will not unroll that much itself.
    macro_rules! parts {
        ($($part:literal)*) => {$(
            if const { $part < F::PARTS } {
                for at in 0..R {
                    let values = F::widen(simd, words[at], $part, factors[at]);
                    for (sum, &x) in sums[at].iter_mut().zip(&x[$part]) {
                        *sum = simd.mul_add_e_f32s(values, x, *sum);
                    }
                }
            }
        )*};
    }
    parts!(0 1 2 3 4 5 6 7);
}
