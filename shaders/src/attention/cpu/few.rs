//! Attention of single queries, which reading the cache bounds. A thread takes a span of keys for all heads, so it reads
//! each row once and in order, however few heads there are. The spans' sums are joined afterwards.

use std::ops::Range;

use pulp::{Simd, WithSimd};
use rayon::prelude::*;

use super::Operands;
use crate::cpu::{LINE, exp, largest, prefetch, sum, with_simd};

/// The most values in a span's rows, roughly. They wait in a core's own cache while the scores are taken.
const SPAN_VALUES: usize = 1 << 16;
/// Rows are taken this many at a time, while the next ones are fetched.
const BLOCK: usize = 8;

/// `seen` has each query's keys, and `row` gives the row of the source for a query and a key.
pub(super) fn attend(
    operands: Operands,
    seen: &[Range<usize>],
    row: &(dyn Fn(usize, usize) -> usize + Sync),
) -> Vec<f32> {
    let Operands { layout, width, .. } = operands;
    let longest = seen.iter().map(Range::len).max().unwrap_or(0);
    let count = (longest * layout.key_stride).div_ceil(SPAN_VALUES).next_multiple_of(rayon::current_num_threads());
    let span = longest.div_ceil(count).next_multiple_of(2 * BLOCK);
    // The queries take turns at each span, so that beams find the rows that they share in the cache.
    let sum_span = |task: usize| {
        let (query, first) = (task % seen.len(), task / seen.len() * span);
        let keys = seen[query].clone().skip(first).take(span);
        let starts: Vec<usize> = keys.map(|key| row(query, key) * layout.key_stride).collect();
        let query = &operands.queries[query * layout.query_stride..][..layout.heads * width];
        (!starts.is_empty()).then(|| with_simd(Span { operands, query, starts: &starts }))
    };
    let spans: Vec<_> = (0..longest.div_ceil(span) * seen.len()).into_par_iter().map(sum_span).collect();

    let mut out = vec![0.0; seen.len() * layout.heads * width];
    for (index, out) in out.chunks_mut(width).enumerate() {
        let (query, head) = (index / layout.heads, index % layout.heads);
        let spans = spans[query..].iter().step_by(seen.len()).flatten();
        let top = spans.clone().map(|span| span.softmax[head].0).fold(f32::MIN, f32::max);
        let share = |span: &Sums| exp((span.softmax[head].0 - top) * layout.scale);
        let total: f32 = spans.clone().map(|span| share(span) * span.softmax[head].1).sum();
        for span in spans {
            let share = share(span) / total;
            out.iter_mut().zip(&span.values[head * width..]).for_each(|(out, value)| *out += share * value);
        }
    }
    out
}

/// A span's part of one query's attention.
struct Sums {
    /// Each head's largest score, and the sum of its weights, of which that score's is one.
    softmax: Vec<(f32, f32)>,
    /// Each head's weighted values.
    values: Vec<f32>,
}

struct Span<'a> {
    operands: Operands<'a>,
    query: &'a [f32],
    /// Where each key's row begins.
    starts: &'a [usize],
}

impl<'a> Span<'a> {
    /// A head's run of each row of a block, from `column`. A short block repeats its last row.
    #[inline(always)]
    fn runs(&self, block: usize, column: usize) -> [&'a [f32]; BLOCK] {
        let Operands { source, width, .. } = self.operands;
        let mut runs = [source; BLOCK];
        for (at, run) in runs.iter_mut().enumerate() {
            *run = &source[self.starts[(block * BLOCK + at).min(self.starts.len() - 1)] + column..][..width];
        }
        runs
    }

    /// Asks for the keys and values of the `part`th of `parts` of a block's rows.
    #[inline(always)]
    fn fetch(&self, block: usize, part: usize, parts: usize) {
        let Operands { source, layout, .. } = self.operands;
        let [first, end] = [part, part + 1].map(|part| block * BLOCK + part * BLOCK / parts);
        for start in self.starts.iter().take(end).skip(first) {
            for line in 0..(2 * (layout.value_start - layout.key_start)).div_ceil(LINE) {
                prefetch(source.as_ptr().wrapping_add(start + layout.key_start + line * LINE));
            }
        }
    }
}

impl WithSimd for Span<'_> {
    type Output = Sums;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Sums {
        let (Operands { layout, width, .. }, keys) = (self.operands, self.starts.len());
        let (blocks, key_heads) = (keys.div_ceil(BLOCK), layout.heads / layout.heads_per_key);
        let heads_of = |key_head: usize| key_head * layout.heads_per_key..(key_head + 1) * layout.heads_per_key;
        let stride = keys.next_multiple_of(LINE);
        let mut weights = vec![f32::NEG_INFINITY; layout.heads * stride];
        for block in 0..blocks {
            for key_head in 0..key_heads {
                self.fetch(block + 1, key_head, key_heads);
                let runs = self.runs(block, layout.key_start + key_head * width);
                for head in heads_of(key_head) {
                    let scores = score(simd, &self.query[head * width..][..width], &runs);
                    weights[head * stride + block * BLOCK..][..BLOCK].copy_from_slice(&scores);
                }
            }
        }

        let mut softmax = Vec::with_capacity(layout.heads);
        for weights in weights.chunks_mut(stride) {
            let top = largest(weights);
            weights.iter_mut().for_each(|weight| *weight = exp((*weight - top) * layout.scale));
            weights[keys..].fill(0.0);
            softmax.push((top, sum(weights)));
        }

        let mut values = vec![0.0; layout.heads * width];
        for block in 0..blocks {
            for key_head in 0..key_heads {
                let runs = self.runs(block, layout.value_start + key_head * width);
                for head in heads_of(key_head) {
                    let weights = &weights[head * stride..].as_chunks().0[block];
                    mix(simd, weights, &runs, &mut values[head * width..][..width]);
                }
            }
        }
        Sums { softmax, values }
    }
}

#[inline(always)]
fn score<S: Simd>(simd: S, query: &[f32], keys: &[&[f32]; BLOCK]) -> [f32; BLOCK] {
    let ((vectors, rest), mut sums) = (S::as_simd_f32s(query), [simd.splat_f32s(0.0); BLOCK]);
    for (index, &query) in vectors.iter().enumerate() {
        for (sum, key) in sums.iter_mut().zip(keys) {
            *sum = simd.mul_add_e_f32s(query, S::as_simd_f32s(key).0[index], *sum);
        }
    }
    if !rest.is_empty() {
        let query = simd.partial_load_f32s(rest);
        for (sum, key) in sums.iter_mut().zip(keys) {
            *sum = simd.mul_add_e_f32s(query, simd.partial_load_f32s(S::as_simd_f32s(key).1), *sum);
        }
    }
    let mut scores = [0.0; BLOCK];
    for (score, sum) in scores.iter_mut().zip(sums) {
        *score = simd.reduce_sum_f32s(sum);
    }
    scores
}

#[inline(always)]
fn mix<S: Simd>(simd: S, weights: &[f32; BLOCK], values: &[&[f32]; BLOCK], sums: &mut [f32]) {
    let (vectors, rest) = S::as_mut_simd_f32s(sums);
    for (index, sum) in vectors.iter_mut().enumerate() {
        let mut held = *sum;
        for (&weight, value) in weights.iter().zip(values) {
            held = simd.mul_add_e_f32s(simd.splat_f32s(weight), S::as_simd_f32s(value).0[index], held);
        }
        *sum = held;
    }
    if !rest.is_empty() {
        let mut held = simd.partial_load_f32s(rest);
        for (&weight, value) in weights.iter().zip(values) {
            let value = simd.partial_load_f32s(S::as_simd_f32s(value).1);
            held = simd.mul_add_e_f32s(simd.splat_f32s(weight), value, held);
        }
        simd.partial_store_f32s(rest, held);
    }
}
