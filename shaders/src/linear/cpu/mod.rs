//! The product on the CPU. Threads take bands of the weight's rows, and finish each token's sums while they are near.

mod few;
mod format;
mod many;

use burn::tensor::Tensor;

use super::Fused;
use crate::cpu::{Host, LINE, Output, vectorized};
use crate::{Storage, Weight};

/// The most sums that are finished at a time.
const MAX_RUN: usize = 192;

/// Consecutive rows of a weight.
#[derive(Clone, Copy)]
struct Band<'a> {
    first_row: usize,
    rows: usize,
    columns: usize,
    storage: Storage,
    words: &'a [u32],
}

impl Band<'_> {
    fn row_words(&self) -> usize {
        self.words.len() / self.rows
    }

    /// The `index`th of its parts of `rows` rows. The last may have fewer.
    fn part(&self, index: usize, rows: usize) -> Self {
        let (first, row_words) = (index * rows, self.row_words());
        let rows = rows.min(self.rows - first);
        let words = &self.words[first * row_words..][..rows * row_words];
        Self { first_row: self.first_row + first, rows, words, ..*self }
    }
}

/// Takes a token, a row, and the token's sums with the rows from that one. Each sum must be given once.
type Finish<'a> = &'a (dyn Fn(usize, usize, &mut [f32]) + Sync);

/// Returns the output in row-major order. The input is already normalised.
pub fn linear(x: &Tensor<2>, weight: &Weight, fused: Fused) -> Vec<f32> {
    let ([tokens, columns], step) = (x.dims(), fused.rows_per_output());
    let (x, out_width) = (Host::floats(x), weight.rows() / step);
    let operands = [fused.bias, fused.other()].map(|it| it.map(|it| (Host::floats(it.values), it.place())));
    let [bias, other] = operands.each_ref().map(|it| it.as_ref().map(|(values, place)| (&**values, *place)));

    let out = Output::new(tokens * out_width);
    let finish = |token: usize, first_row: usize, sums: &mut [f32]| {
        let column = if fused.gated { first_row / 2 } else { first_row };
        let bias = bias.map(|(values, [start, stride])| &values[start + token * stride + first_row..]);
        let other = other.map(|(values, [start, stride])| &values[start + token * stride + column..]);
        let outputs = vectorized(
            #[inline(always)]
            || apply(sums, bias, other, &fused),
        );
        // SAFETY: no other call has this token and these rows.
        unsafe { out.write(token * out_width + column, outputs) };
    };
    // `few` widens the weight again for each group of tokens, which costs least for these two types.
    let few = if matches!(weight.storage, Storage::Bf16 | Storage::F32) { 24 } else { 12 };
    for (first_row, piece) in weight.pieces() {
        let words = Host::words(piece);
        let piece = Band { first_row, rows: piece.dims()[0], columns, storage: weight.storage, words: &words };
        if tokens <= few {
            few::multiply(&x, piece, &finish);
        } else {
            many::multiply(&x, piece, &finish);
        }
    }
    // SAFETY: the pieces cover the rows, and each was finished for every token.
    unsafe { out.finish() }
}

/// Turns sums into outputs, in place.
#[inline(always)]
fn apply<'a>(mut sums: &'a mut [f32], bias: Option<&[f32]>, other: Option<&[f32]>, fused: &Fused) -> &'a [f32] {
    if let Some(bias) = bias {
        sums.iter_mut().zip(bias).for_each(|(sum, bias)| *sum += bias);
    }
    if let Some(scale) = fused.scale {
        sums.iter_mut().for_each(|sum| *sum *= scale);
    }
    if let Some(limit) = fused.limit {
        limit.apply_on_cpu(sums);
    }
    if fused.gated {
        let (mut gates, mut values, count) = ([0.0; MAX_RUN / 2], [0.0; MAX_RUN / 2], sums.len() / 2);
        for ((gate, value), pair) in gates.iter_mut().zip(&mut values).zip(sums.as_chunks::<2>().0) {
            [*gate, *value] = *pair;
        }
        if let Some(activation) = fused.activation {
            // Whole vectors, because a scalar tail would cost more than all of them.
            activation.apply_on_cpu(&mut gates[..count.next_multiple_of(LINE)]);
        }
        sums = &mut sums[..count];
        sums.iter_mut().zip(gates.iter().zip(&values)).for_each(|(out, (gate, value))| *out = gate * value);
    } else if let Some(activation) = fused.activation {
        activation.apply_on_cpu(sums);
    }
    let with_other = sums.iter_mut().zip(other.unwrap_or_default());
    if fused.factor.is_some() {
        with_other.for_each(|(out, factor)| *out *= factor);
    } else {
        with_other.for_each(|(out, residual)| *out += residual);
    }
    sums
}
