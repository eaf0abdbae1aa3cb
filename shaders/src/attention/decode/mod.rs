//! Attention of one token a sequence over the cache. The context is split, so that a long one fills the GPU, and a second
//! kernel merges the splits' results. Lengths come from the cursors, so the grids never change.
//!
//! Up to four query heads that share a key head go together, as the parts of a vector, and read each key and value once.

mod direct;
mod tiled;

use burn::tensor::{Int, Tensor};
use cubecl::prelude::*;

use super::Layout;
use crate::cache_rows::cache_row;
use crate::cursor::{INDEX, SEQUENCE, WORDS};
use crate::kernel::{F4, FLAT_GROUP, MASKED, flat_grid, flat_index, group_of, store4};
use crate::{CacheRows, Device, KernelClass};

/// A split leaves for each head its sums, and then a vector with its top score and its total weight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Tile {
    width: usize,
    vectors: usize,
    /// The query heads that go together.
    own: usize,
}

/// How the context is divided.
#[derive(Clone, Copy, CubeType, CubeLaunch)]
struct Splits {
    count: usize,
    /// They take turns at runs of this many keys.
    run: usize,
    /// The length of every sequence, where there are no cursors; else zero.
    fixed: usize,
}

impl Splits {
    fn arg(self) -> SplitsLaunch {
        SplitsLaunch::new(self.count, self.run, self.fixed)
    }
}

/// The arguments of the first dispatch.
struct Attention {
    /// The queries, the cache, the cursors and the splits' results.
    buffers: [BufferArg; 4],
    layout: Layout,
    rows: CacheRows,
    splits: Splits,
    tile: Tile,
}

impl Attention {
    /// The sets of query heads that go together.
    fn parties(&self) -> usize {
        self.layout.heads / self.layout.heads_per_key * self.layout.heads_per_key.div_ceil(self.tile.own)
    }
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
    let (vectors, software) = (width.div_ceil(4), device.class() == KernelClass::Software);
    let (most, count, run) = match software {
        true => ((direct::VECTORS / vectors).clamp(1, 4), direct::SPLITS, 1),
        false => (4, rows.window.div_ceil(tiled::GROUP).min(tiled::MAX_SPLITS), tiled::GROUP),
    };
    let tile = Tile { width, vectors, own: layout.heads_per_key.div_ceil(layout.heads_per_key.div_ceil(most)) };
    let splits = Splits { count, run, fixed: if cursors.is_some() { 0 } else { rows.common } };
    let heads = layout.queries * layout.heads;

    let partials = device.empty([heads * count, (vectors + 1) * 4]);
    let buffers = [device.bind(queries), device.bind(cache), device.bind_or(cursors, queries), device.bind(&partials)];
    let work = Attention { buffers, layout, rows, splits, tile };
    if software {
        direct::launch(device, work)
    } else {
        tiled::launch(device, work)
    }

    let out = device.empty([layout.queries, layout.heads * width]);
    let (partials, cursors, output) = (device.bind(&partials), device.bind_or(cursors, queries), device.bind(&out));
    device.launch(flat_grid(heads * vectors), move |client, grid| unsafe {
        merge_splits::launch_unchecked(
            client,
            grid,
            group_of(FLAT_GROUP),
            layout.vector_size(width),
            partials,
            cursors,
            output,
            layout.arg(),
            splits.arg(),
            rows.window,
            width,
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

/// What a workgroup attends with, and to. Its party of heads is its place in the grid's y, and its sequence that in z.
#[derive(CubeType)]
struct Party {
    /// The keys that it sees, and the index of the first in its sequence.
    length: usize,
    first_key: usize,
    slot: usize,
    /// Where its key head lies among the keys, and among the values.
    column: usize,
    first_head: usize,
    /// The last of a key head's parties may have fewer than the others.
    heads: usize,
}

#[cube]
fn party(cursors: &[u32], layout: &Layout, rows: &CacheRows, splits: &Splits, #[comptime] tile: Tile) -> Party {
    let own = comptime!(tile.own);
    let end = cursor_word(cursors, CUBE_POS_Z as usize, INDEX, splits.fixed, splits.fixed - 1) + 1;
    let length = min(end, rows.window);
    let per_key = layout.heads_per_key.div_ceil(own);
    let key_head = CUBE_POS_Y as usize / per_key;
    let earlier = CUBE_POS_Y as usize % per_key * own;
    Party {
        length,
        first_key: end - length,
        slot: cursor_word(cursors, CUBE_POS_Z as usize, SEQUENCE, splits.fixed, 0usize),
        column: key_head * comptime!(tile.width),
        first_head: key_head * layout.heads_per_key + earlier,
        heads: min(layout.heads_per_key - earlier, own),
    }
}

/// Where the party's head begins in the row of its key of this number, counting from the keys or from the values.
#[cube]
fn key_offset(party: &Party, layout: &Layout, rows: &CacheRows, key: usize) -> usize {
    party.column + cache_row(rows, party.slot, party.first_key + key) * layout.key_stride
}

/// Where one of the party's queries begins. Heads past its last repeat that.
#[cube]
fn query_start(party: &Party, layout: &Layout, head: usize, #[comptime] width: usize) -> usize {
    CUBE_POS_Z as usize * layout.query_stride + (party.first_head + min(head, party.heads - 1)) * width
}

/// Where a split's result for one of the party's heads begins.
#[cube]
fn result_start(party: &Party, layout: &Layout, splits: &Splits, head: usize, split: usize, vectors: usize) -> usize {
    ((CUBE_POS_Z as usize * layout.heads + party.first_head + head) * splits.count + split) * (vectors + 1)
}

#[cube]
fn summary(top: f32, total: f32) -> F4 {
    let mut both = F4::new(top);
    both.insert(1usize, total);
    both
}

/// An invocation takes one vector of one head.
#[cube(launch_unchecked)]
fn merge_splits<N: Size>(
    partials: &[F4],
    cursors: &[u32],
    out: &mut [Vector<f32, N>],
    layout: &Layout,
    splits: &Splits,
    window: usize,
    #[comptime] width: usize,
) {
    let vectors = comptime!(width.div_ceil(4));
    let head = flat_index() / vectors;
    let vector = flat_index() % vectors;
    if head < layout.queries * layout.heads {
        let length = min(cursor_word(cursors, head / layout.heads, INDEX, splits.fixed, splits.fixed - 1) + 1, window);
        let mut top = MASKED.runtime();
        let mut total = 0.0f32;
        let mut sum = F4::new(0.0f32);
        for split in 0..min(length.div_ceil(splits.run), splits.count) {
            let start = (head * splits.count + split) * (vectors + 1);
            let both = partials[start + vectors];
            let new_top = max(top, both.extract(0usize));
            let decay = f32::exp(top - new_top);
            let weight = f32::exp(both.extract(0usize) - new_top);
            total = total * decay + both.extract(1usize) * weight;
            sum = sum * F4::new(decay) + partials[start + vector] * F4::new(weight);
            top = new_top;
        }
        store4(out, head * width, vector * 4, width, sum / F4::new(total));
    }
}
