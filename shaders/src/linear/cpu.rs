//! The product on the CPU. Each thread takes a band of the weight's rows and widens it just before use.

use burn::tensor::Tensor;
use rayon::prelude::*;

use super::{FEW_TOKENS, Fused};
use crate::cpu::{Host, View, column_bands, dot, multiply, vectorized};
use crate::{Storage, Weight};

/// Consecutive rows of a weight.
struct Band<'a> {
    first_row: usize,
    rows: usize,
    words: &'a [u32],
}

/// Returns the output in row-major order. The input is already normalised.
pub fn linear(x: &Tensor<2>, weight: &Weight, fused: Fused) -> Vec<f32> {
    let [tokens, width] = x.dims();
    let x = Host::floats(x);
    let [bias, other] = [fused.bias, fused.other()].map(|it| it.map(|it| (Host::floats(it.values), it.place())));
    let (storage, step) = (weight.storage, fused.rows_per_output());
    let out_width = weight.rows() / step;

    let row_words = weight.pieces[0].dims()[1];
    let band_rows = (weight.rows() / (4 * rayon::current_num_threads())).next_multiple_of(64).clamp(64, 256);
    let pieces: Vec<_> = weight.pieces().map(|(first_row, piece)| (first_row, Host::words(piece))).collect();
    let bands: Vec<Band> = pieces
        .iter()
        .flat_map(|(first_row, piece)| {
            let firsts = (*first_row..).step_by(band_rows);
            firsts.zip(piece.chunks(band_rows * row_words)).map(|(first_row, words)| Band {
                first_row,
                rows: words.len() / row_words,
                words,
            })
        })
        .collect();

    let mut out = vec![0.0; tokens * out_width];
    let outputs = column_bands(&mut out, bands.iter().map(|band| band.rows / step));
    bands.par_iter().zip(outputs).for_each_init(<(Vec<f32>, Vec<f32>)>::default, |(widened, sums), (band, outputs)| {
        sum_band(&x, width, band, storage, widened, sums);
        for (token, (sums, output)) in sums.chunks_mut(band.rows).zip(outputs).enumerate() {
            let [bias, other] = [(&bias, band.first_row), (&other, band.first_row / step)].map(|(operand, column)| {
                operand.as_ref().map(|(values, [start, stride])| &values[start + token * stride + column..])
            });
            finish(sums, bias, other, fused, output);
        }
    });
    out
}

/// Sets `sums` to each token's products with the band's rows.
fn sum_band(x: &[f32], width: usize, band: &Band, storage: Storage, widened: &mut Vec<f32>, sums: &mut Vec<f32>) {
    let tokens = x.len() / width;
    let rows = band.words.chunks(band.words.len() / band.rows);
    if tokens > FEW_TOKENS {
        widened.resize(band.rows * width, 0.0);
        vectorized(
            #[inline(always)]
            || {
                for (words, values) in rows.zip(widened.chunks_mut(width)) {
                    storage.widen(words, values);
                }
            },
        );
        return multiply(
            View::rows(x, [tokens, width], width),
            View::rows(widened, [band.rows, width], width).transposed(),
            sums,
        );
    }
    widened.resize(width, 0.0);
    sums.resize(tokens * band.rows, 0.0);
    vectorized(
        #[inline(always)]
        || {
            for (row, words) in rows.enumerate() {
                storage.widen(words, widened);
                for (token, input) in x.chunks(width).enumerate() {
                    sums[token * band.rows + row] = dot(input, widened);
                }
            }
        },
    );
}

fn finish(sums: &mut [f32], bias: Option<&[f32]>, other: Option<&[f32]>, fused: Fused, output: &mut [f32]) {
    vectorized(
        #[inline(always)]
        || {
            if let Some(bias) = bias {
                sums.iter_mut().zip(bias).for_each(|(sum, bias)| *sum += bias);
            }
            if let Some(scale) = fused.scale {
                sums.iter_mut().for_each(|sum| *sum *= scale);
            }
            if let Some(limit) = fused.limit {
                limit.apply_on_cpu(sums);
            }
            let pairs = sums.as_chunks::<2>().0;
            if fused.gated {
                output.iter_mut().zip(pairs).for_each(|(out, [gate, _])| *out = *gate);
            } else {
                output.copy_from_slice(sums);
            }
            if let Some(activation) = fused.activation {
                activation.apply_on_cpu(output);
            }
            if fused.gated {
                output.iter_mut().zip(pairs).for_each(|(out, [_, value])| *out *= value);
            }
            let with_other = output.iter_mut().zip(other.unwrap_or_default());
            if fused.factor.is_some() {
                with_other.for_each(|(out, factor)| *out *= factor);
            } else {
                with_other.for_each(|(out, residual)| *out += residual);
            }
        },
    );
}
