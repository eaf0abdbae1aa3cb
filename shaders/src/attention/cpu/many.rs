//! Attention of many queries, which arithmetic bounds. A thread takes a panel of one head's queries through the keys, a
//! block at a time. A lane is a query throughout, so the running softmax never sums across a vector.

use std::cell::RefCell;
use std::f32::consts::LOG2_E;

use pulp::{Simd, WithSimd};
use rayon::prelude::*;

use super::Operands;
use crate::cpu::{Aligned, LINE, Output, View, exp2, panel, transpose, with_simd};

/// The keys whose scores a thread holds at a time.
const BLOCK: usize = 32 * panel::ROWS;

/// Takes a head, a first query, a key, and its scores with the queries from that one. Scales and adjusts those.
pub(super) type Adjust<'a> = &'a (dyn Fn(usize, usize, usize, &mut [f32]) + Sync);

/// One head's keys and values, from the first that any query sees. In the source they are too far apart for the cache.
struct Packed {
    first_key: usize,
    /// A row a key.
    keys: Vec<f32>,
    /// A column a key, in rows that are `stride` apart.
    values: Vec<f32>,
    stride: usize,
}

thread_local! {
    static SCRATCH: RefCell<[Aligned; 4]> = RefCell::default();
}

pub(super) fn attend(operands: Operands, sequences: usize, adjust: Option<Adjust>) -> Vec<f32> {
    let Operands { layout, width, .. } = operands;
    let (key_heads, widest) = (layout.heads / layout.heads_per_key, panel::widest());
    let (out, panels) =
        (Output::new(sequences * layout.queries * layout.heads * width), layout.queries.div_ceil(widest));
    (0..sequences * key_heads).into_par_iter().with_max_len(1).for_each(|index| {
        let (sequence, key_head) = (index / key_heads, index % key_heads);
        let packed = Packed::new(operands, sequence, key_head);
        (0..layout.heads_per_key * panels).into_par_iter().with_max_len(1).for_each(|task| {
            let (head, first) = (key_head * layout.heads_per_key + task / panels, task % panels * widest);
            let (first_row, count) = (sequence * layout.queries + first, widest.min(layout.queries - first));
            let queries = &operands.queries[first_row * layout.query_stride + head * width..];
            let queries = View::rows(queries, [count, width], layout.query_stride);
            SCRATCH.with_borrow_mut(|scratch| {
                let rows = Task { operands, head, first, count, adjust }.run(queries, &packed, scratch);
                for (row, values) in (first_row..).zip(rows.chunks(width)) {
                    // SAFETY: no other task has this head of this query.
                    unsafe { out.write((row * layout.heads + head) * width, values) };
                }
            });
        });
    });
    // SAFETY: the tasks cover every head of every query.
    unsafe { out.finish() }
}

impl Packed {
    fn new(operands: Operands, sequence: usize, key_head: usize) -> Self {
        let (Operands { layout, width, .. }, first_key) = (operands, operands.seen(0).start);
        let source = &operands.source[(sequence * layout.keys + first_key) * layout.key_stride + key_head * width..];
        let count = layout.keys - first_key;
        let mut keys = Vec::with_capacity(count * width);
        for row in source[layout.key_start..].chunks(layout.key_stride).take(count) {
            keys.extend_from_slice(&row[..width]);
        }
        // An odd number of cache lines, so that the rows do not compete for the same sets.
        let stride = count.next_multiple_of(LINE) | LINE;
        let mut values = vec![0.0; width * stride];
        transpose(View::rows(&source[layout.value_start..], [count, width], layout.key_stride), &mut values, stride);
        Self { first_key, keys, values, stride }
    }
}

/// One head of `count` queries of a sequence, from its `first`.
struct Task<'a> {
    operands: Operands<'a>,
    head: usize,
    first: usize,
    count: usize,
    adjust: Option<Adjust<'a>>,
}

impl Task<'_> {
    /// Returns a row for each query.
    fn run<'s>(&self, queries: View, packed: &Packed, scratch: &'s mut [Aligned; 4]) -> &'s [f32] {
        let (Operands { layout, width, .. }, [panel, scores, sums, running]) = (self.operands, scratch);
        let lanes = panel::pack(queries, panel);
        let (sums, (tops, totals)) = (sums.reuse(width * lanes), running.reuse(2 * lanes).split_at_mut(lanes));
        sums.fill(0.0);
        tops.fill(f32::MIN);
        totals.fill(0.0);
        let scale = LOG2_E * if self.adjust.is_some() { 1.0 } else { layout.scale };

        let (earliest, latest) = (self.operands.seen(self.first), self.operands.seen(self.first + self.count - 1));
        for start in (earliest.start..latest.end).step_by(BLOCK) {
            let (keys, at) = (BLOCK.min(latest.end - start), start - packed.first_key);
            let scores = scores.reuse(keys * lanes);
            panel::multiply(View::rows(&packed.keys[at * width..], [keys, width], width), panel, scores, false);
            for (key, scores) in (start..).zip(scores.chunks_mut(lanes)) {
                if let Some(adjust) = self.adjust {
                    adjust(self.head, self.first, key, &mut scores[..self.count]);
                }
                if key >= earliest.end {
                    scores[..=key - earliest.end].fill(f32::NEG_INFINITY);
                }
                if key < latest.start {
                    scores[key + layout.window + 1 - earliest.end..].fill(f32::NEG_INFINITY);
                }
            }
            with_simd(Softmax { scores, scale, tops, totals, sums });
            panel::multiply(View::rows(&packed.values[at..], [width, keys], packed.stride), scores, sums, true);
        }

        totals.iter_mut().for_each(|total| *total = total.recip());
        for sums in sums.chunks_mut(lanes) {
            sums.iter_mut().zip(&*totals).for_each(|(sum, share)| *sum *= share);
        }
        let rows = panel.reuse(self.count * width);
        transpose(View::rows(sums, [width, self.count], lanes), rows, width);
        rows
    }
}

/// Turns a block's scores into weights, and brings what earlier blocks gave to the same measure.
struct Softmax<'a> {
    scores: &'a mut [f32],
    /// Turns a score into a power of two.
    scale: f32,
    /// Each query's largest score, the sum of its weights, and its weighted values.
    tops: &'a mut [f32],
    totals: &'a mut [f32],
    sums: &'a mut [f32],
}

impl WithSimd for Softmax<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let [scores, tops, totals, sums] =
            [self.scores, self.tops, self.totals, self.sums].map(bytemuck::cast_slice_mut::<f32, S::f32s>);
        let (scale, vectors) = (simd.splat_f32s(self.scale), tops.len());
        for at in 0..vectors {
            let mut top = tops[at];
            for row in scores.chunks_exact(vectors) {
                top = simd.max_f32s(row[at], top);
            }
            let fade = exp2(simd, simd.mul_f32s(simd.sub_f32s(tops[at], top), scale));
            let mut total = simd.splat_f32s(0.0);
            for row in scores.chunks_exact_mut(vectors) {
                row[at] = exp2(simd, simd.mul_f32s(simd.sub_f32s(row[at], top), scale));
                total = simd.add_f32s(total, row[at]);
            }
            for row in sums.chunks_exact_mut(vectors) {
                row[at] = simd.mul_f32s(row[at], fade);
            }
            (tops[at], totals[at]) = (top, simd.mul_add_e_f32s(totals[at], fade, total));
        }
    }
}
