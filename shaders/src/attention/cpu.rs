//! Attention on the CPU, with the heads spread over threads.

use burn::tensor::Tensor;
use rayon::prelude::*;

use super::{Layout, OffsetBias};
use crate::cpu::{Host, View, column_bands, dot, multiply, softmax, vectorized};
use crate::{CacheRows, Cursor, Limit};

/// Queries whose scores a thread holds at a time.
const BLOCK: usize = 128;

pub(super) fn attention(
    queries: &Tensor<2>,
    source: &Tensor<2>,
    layout: Layout,
    width: usize,
    bias: Option<OffsetBias>,
) -> Vec<f32> {
    let shape = [layout.heads, layout.queries, layout.keys];
    let bias = bias.map(|bias| (Host::floats(bias.table), bias.layout(shape), bias.cap));
    let (queries, source, rows) = (Host::floats(queries), Host::floats(source), queries.dims()[0]);
    let (mut tasks, row_width) = (Vec::new(), layout.heads * width);
    let mut out = vec![0.0; rows * row_width];
    for (sequence, rows) in out.chunks_mut(layout.queries * row_width).enumerate() {
        for (block, rows) in rows.chunks_mut(BLOCK * row_width).enumerate() {
            let by_head = column_bands(rows, std::iter::repeat_n(width, layout.heads)).into_iter().enumerate();
            tasks.extend(by_head.map(|(head, outputs)| (sequence, block * BLOCK, head, outputs)));
        }
    }

    tasks.into_par_iter().for_each_init(<(Vec<f32>, Vec<f32>)>::default, |(scores, sums), task| {
        let (sequence, first, head, outputs) = task;
        let queries = &queries[sequence * layout.queries * layout.query_stride..];
        let source = &source[sequence * layout.keys * layout.key_stride..];
        let count = outputs.len();
        let sees = |query: usize| layout.keys.min(layout.first_sees + first + query);
        let length = sees(count - 1);
        let key_rows = |start| {
            View::rows(&source[start + head / layout.heads_per_key * width..], [length, width], layout.key_stride)
        };

        let query_rows =
            View::rows(&queries[first * layout.query_stride + head * width..], [count, width], layout.query_stride);
        multiply(query_rows, key_rows(layout.key_start).transposed(), scores);
        vectorized(
            #[inline(always)]
            || {
                for (query, row) in scores.chunks_mut(length).enumerate() {
                    let (seen, later) = row.split_at_mut(sees(query));
                    let (passed, seen) = seen.split_at_mut(seen.len().saturating_sub(layout.window));
                    if let Some((table, places, cap)) = &bias {
                        for (key, score) in (passed.len()..).zip(seen.iter_mut()) {
                            *score = *score * layout.scale + table[places.index(head, first + query, key)];
                        }
                        cap.iter().for_each(|&cap| Limit::Soft(cap).apply_on_cpu(seen));
                    }
                    softmax(seen, if bias.is_some() { 1.0 } else { layout.scale });
                    passed.fill(0.0);
                    later.fill(0.0);
                }
            },
        );
        multiply(View::rows(scores, [count, length], length), key_rows(layout.value_start), sums);
        outputs.into_iter().zip(sums.chunks(width)).for_each(|(output, sums)| output.copy_from_slice(sums));
    });
    out
}

pub(super) fn decode_attention(
    queries: &Tensor<2>,
    cache: &Tensor<2>,
    cursors: &[Cursor],
    cache_rows: CacheRows,
    layout: Layout,
    width: usize,
) -> Vec<f32> {
    let (queries, cache) = (Host::floats(queries), Host::floats(cache));
    let (queries, cache) = (&*queries, &*cache);
    let mut out = vec![0.0; layout.queries * layout.heads * width];
    out.par_chunks_mut(width).enumerate().for_each(|(index, output)| {
        let (sequence, head) = (index / layout.heads, index % layout.heads);
        let query = &queries[sequence * layout.query_stride + head * width..][..width];
        let (slot, length) = (cursors[sequence].sequence as usize, cursors[sequence].index as usize + 1);
        let keys = length.saturating_sub(cache_rows.window)..length;
        let rows: Vec<usize> = keys.map(|key| cache_rows.row(slot, key)).collect();
        let offset = |row: usize| row * layout.key_stride + head / layout.heads_per_key * width;
        let mut scores = vec![0.0; rows.len()];
        vectorized(
            #[inline(always)]
            || {
                for (score, &row) in scores.iter_mut().zip(&rows) {
                    *score = dot(query, &cache[layout.key_start + offset(row)..]);
                }
                softmax(&mut scores, layout.scale);
                for (weight, &row) in scores.iter().zip(&rows) {
                    for (sum, value) in output.iter_mut().zip(&cache[layout.value_start + offset(row)..][..width]) {
                        *sum += weight * value;
                    }
                }
            },
        );
    });
    out
}
