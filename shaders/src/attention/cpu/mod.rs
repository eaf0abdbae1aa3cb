//! Attention on the CPU.

mod few;
mod many;

use burn::tensor::Tensor;

use super::{Layout, OffsetBias};
use crate::cpu::Host;
use crate::{CacheRows, Cursor, Limit};

/// Up to this many queries of a sequence go one by one, because packing the keys and values would cost more.
const FEW_QUERIES: usize = 4;

#[derive(Clone, Copy)]
struct Operands<'a> {
    queries: &'a [f32],
    source: &'a [f32],
    layout: Layout,
    width: usize,
}

impl Operands<'_> {
    /// The keys that a sequence's `query`th query attends to.
    fn seen(&self, query: usize) -> std::ops::Range<usize> {
        let end = self.layout.keys.min(self.layout.first_sees + query);
        end.saturating_sub(self.layout.window)..end
    }
}

pub(super) fn attention(
    queries: &Tensor<2>,
    source: &Tensor<2>,
    layout: Layout,
    width: usize,
    bias: Option<OffsetBias>,
) -> Vec<f32> {
    let (queries, source, rows) = (Host::floats(queries), Host::floats(source), queries.dims()[0]);
    let operands = Operands { queries: &queries, source: &source, layout, width };
    let sequences = rows / layout.queries;
    if let Some(bias) = bias {
        let (table, places) = (Host::floats(bias.table), bias.layout([layout.heads, layout.queries, layout.keys]));
        let (table, cap) = (&*table, bias.cap);
        let adjust = |head: usize, first_query: usize, key: usize, scores: &mut [f32]| {
            for (query, score) in (first_query..).zip(scores.iter_mut()) {
                *score = *score * layout.scale + table[places.index(head, query, key)];
            }
            cap.into_iter().for_each(|cap| Limit::Soft(cap).apply_on_cpu(scores));
        };
        return many::attend(operands, sequences, Some(&adjust));
    }
    if layout.queries > FEW_QUERIES {
        return many::attend(operands, sequences, None);
    }
    let seen: Vec<_> = (0..rows).map(|query| operands.seen(query % layout.queries)).collect();
    few::attend(operands, &seen, &|query, key| query / layout.queries * layout.keys + key)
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
    let lengths = cursors.iter().map(|cursor| cursor.index as usize + 1);
    let seen: Vec<_> = lengths.map(|length| length.saturating_sub(cache_rows.window)..length).collect();
    let row = |query: usize, key: usize| cache_rows.row(cursors[query].sequence as usize, key);
    few::attend(Operands { queries: &queries, source: &cache, layout, width }, &seen, &row)
}
