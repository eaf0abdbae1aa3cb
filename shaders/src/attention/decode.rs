//! Attention of one token a sequence over the cache. The context is split among workgroups, so that a long one fills
//! the GPU, and a second kernel merges their partial results. Lengths come from the cursors, so the grids never change.

use burn::tensor::{Int, Tensor};
use cubecl::prelude::*;

use super::Layout;
use crate::cache_rows::cache_row;
use crate::cursor::{INDEX, SEQUENCE, WORDS};
use crate::kernel::{F4, FLAT_GROUP, MASKED, flat_grid, flat_index, group_of, load4, store4, sum4};
use crate::{CacheRows, Device};

/// Invocations in a workgroup, and keys that it scores at a time.
const GROUP: usize = 64;
const MAX_SPLITS: usize = 32;

/// For the values, a workgroup forms `teams` of `lanes`. Teams take turns at the keys, and lanes at a head's vectors.
/// Each team leaves a partial result: its sums, then a vector with its top score and its total weight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Tile {
    width: usize,
    vectors: usize,
    lanes: usize,
    teams: usize,
}

/// Without cursors, each sequence is the `rows`' common tokens.
pub(super) fn launch(
    device: &Device,
    queries: &Tensor<2>,
    cache: &Tensor<2>,
    cursors: Option<&Tensor<2, Int>>,
    rows: CacheRows,
    layout: Layout,
    width: usize,
) -> Tensor<2> {
    let vectors = width.div_ceil(4);
    let lanes = vectors.min(GROUP);
    let tile = Tile { width, vectors, lanes, teams: (GROUP / lanes).min(4) };
    let splits = rows.window.div_ceil(GROUP).min(MAX_SPLITS);
    let (heads, size) = (layout.queries * layout.heads, layout.vector_size(width));

    let partials = device.empty([heads * splits * tile.teams, (vectors + 1) * 4]);
    let (bind_cursors, fixed) = (|| device.bind_or(cursors, queries), if cursors.is_some() { 0 } else { rows.common });
    let buffers = (device.bind(queries), device.bind(cache), bind_cursors(), device.bind(&partials));
    device.launch([splits, layout.heads, layout.queries], move |client, grid| unsafe {
        let (queries, cache, cursors, partials) = buffers;
        attend_to_split::launch_unchecked(
            client,
            grid,
            group_of(GROUP),
            size,
            queries,
            cache,
            cursors,
            partials,
            layout.arg(),
            rows.arg(),
            fixed,
            splits,
            tile,
        )
    });

    let out = device.empty([layout.queries, layout.heads * width]);
    let (partials, cursors, output) = (device.bind(&partials), bind_cursors(), device.bind(&out));
    device.launch(flat_grid(heads * vectors), move |client, grid| unsafe {
        merge_splits::launch_unchecked(
            client,
            grid,
            group_of(FLAT_GROUP),
            size,
            partials,
            cursors,
            output,
            layout.arg(),
            rows.window,
            fixed,
            splits,
            tile,
        )
    });
    out
}

/// One word of a sequence's cursor, or `otherwise` where a `fixed` length stands in for the cursors.
#[cube]
fn cursor_word(cursors: &[u32], sequence: usize, #[comptime] word: usize, fixed: usize, otherwise: usize) -> usize {
    let value = cursors[select(fixed == 0, sequence * WORDS + word, 0usize)] as usize;
    select(fixed == 0, value, otherwise)
}

#[cube(launch_unchecked)]
fn attend_to_split<N: Size>(
    queries: &[Vector<f32, N>],
    cache: &[Vector<f32, N>],
    cursors: &[u32],
    partials: &mut [F4],
    layout: &Layout,
    rows: &CacheRows,
    fixed: usize,
    splits: usize,
    #[comptime] tile: Tile,
) {
    let width = comptime!(tile.width);
    let vectors = comptime!(tile.vectors);
    let lanes = comptime!(tile.lanes);
    let teams = comptime!(tile.teams);
    let turns = comptime!(vectors.div_ceil(lanes));
    let mut scores = Shared::<[f32]>::new_slice(GROUP);
    let mut starts = Shared::<[u32]>::new_slice(GROUP);

    let unit = UNIT_POS as usize;
    let team = unit / lanes;
    let lane = unit % lanes;
    let split = CUBE_POS_X as usize;
    let head = CUBE_POS_Y as usize;
    let sequence = CUBE_POS_Z as usize;
    let end = cursor_word(cursors, sequence, INDEX, fixed, fixed - 1) + 1;
    let length = min(end, rows.window);
    let slot = cursor_word(cursors, sequence, SEQUENCE, fixed, 0usize);
    let head_start = head / layout.heads_per_key * width;

    let mut sums = Array::<F4>::new(turns);
    #[unroll]
    for turn in 0..turns {
        sums[turn] = F4::new(0.0f32);
    }
    let mut top = MASKED.runtime();
    let mut total = 0.0f32;

    for first_key in range_stepped(split * GROUP, length, splits * GROUP) {
        let count = min(length - first_key, GROUP);
        sync_cube();
        if unit < count {
            let row = head_start + cache_row(rows, slot, end - length + first_key + unit) * layout.key_stride;
            starts[unit] = row as u32;
            let mut dot = F4::new(0.0f32);
            for v in 0..vectors {
                let query = load4(queries, sequence * layout.query_stride + head * width, v * 4, width);
                dot = fma(query, load4(cache, layout.key_start + row, v * 4, width), dot);
            }
            scores[unit] = sum4(dot) * layout.scale;
        }
        sync_cube();

        if team < teams {
            let old_top = top;
            for key in range_stepped(team, count, teams) {
                top = max(top, scores[key]);
            }
            let decay = f32::exp(old_top - top);
            total *= decay;
            #[unroll]
            for turn in 0..turns {
                sums[turn] *= F4::new(decay);
            }
            for key in range_stepped(team, count, teams) {
                let weight = f32::exp(scores[key] - top);
                let row = starts[key] as usize;
                total += weight;
                #[unroll]
                for turn in 0..turns {
                    let column = min(turn * lanes + lane, vectors - 1) * 4;
                    let value = load4(cache, layout.value_start + row, column, width);
                    sums[turn] = fma(value, F4::new(weight), sums[turn]);
                }
            }
        }
    }

    if team < teams && split * GROUP < length {
        let start = (((sequence * layout.heads + head) * splits + split) * teams + team) * (vectors + 1);
        #[unroll]
        for turn in 0..turns {
            if turn * lanes + lane < vectors {
                partials[start + turn * lanes + lane] = sums[turn];
            }
        }
        if lane == 0 {
            let mut summary = F4::new(top);
            summary.insert(1usize, total);
            partials[start + vectors] = summary;
        }
    }
}

/// An invocation takes one vector of one head.
#[cube(launch_unchecked)]
fn merge_splits<N: Size>(
    partials: &[F4],
    cursors: &[u32],
    out: &mut [Vector<f32, N>],
    layout: &Layout,
    window: usize,
    fixed: usize,
    splits: usize,
    #[comptime] tile: Tile,
) {
    let width = comptime!(tile.width);
    let vectors = comptime!(tile.vectors);
    let teams = comptime!(tile.teams);
    let head = flat_index() / vectors;
    let vector = flat_index() % vectors;
    if head < layout.queries * layout.heads {
        let length = min(cursor_word(cursors, head / layout.heads, INDEX, fixed, fixed - 1) + 1, window);
        let used = min(length.div_ceil(GROUP), splits);
        let mut top = MASKED.runtime();
        let mut total = 0.0f32;
        let mut sum = F4::new(0.0f32);
        for partial in 0..used * teams {
            let start = (head * splits * teams + partial) * (vectors + 1);
            let summary = partials[start + vectors];
            let new_top = max(top, summary.extract(0usize));
            let decay = f32::exp(top - new_top);
            let weight = f32::exp(summary.extract(0usize) - new_top);
            total = total * decay + summary.extract(1usize) * weight;
            sum = sum * F4::new(decay) + partials[start + vector] * F4::new(weight);
            top = new_top;
        }
        store4(out, head * width, vector * 4, width, sum / F4::new(total));
    }
}
