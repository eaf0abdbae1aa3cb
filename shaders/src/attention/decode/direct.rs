//! Decode attention for software GPUs: an invocation takes a split, and needs no other.

use cubecl::prelude::*;

use super::{Attention, Layout, Splits, Tile, key_offset, party, query_start, result_start, summary};
use crate::kernel::{F4, MASKED, group_of, load4, sum4};
use crate::{CacheRows, Device};

const GROUP: usize = 8;
pub const SPLITS: usize = 2 * GROUP;
/// The most vectors of sums that several heads may have together.
pub const VECTORS: usize = 64;

pub fn launch(device: &Device, work: Attention) {
    let grid = [SPLITS / GROUP, work.parties(), work.layout.queries];
    let Attention { buffers: [queries, cache, cursors, partials], layout, rows, splits, tile } = work;
    device.launch(grid, move |client, grid| unsafe {
        direct_split::launch_unchecked(
            client,
            grid,
            group_of(GROUP),
            layout.vector_size(tile.width),
            queries,
            cache,
            cursors,
            partials,
            layout.arg(),
            rows.arg(),
            splits.arg(),
            tile,
        )
    });
}

#[cube(launch_unchecked)]
fn direct_split<N: Size>(
    queries: &[Vector<f32, N>],
    cache: &[Vector<f32, N>],
    cursors: &[u32],
    partials: &mut [F4],
    layout: &Layout,
    rows: &CacheRows,
    splits: &Splits,
    #[comptime] tile: Tile,
) {
    let width = comptime!(tile.width);
    let vectors = comptime!(tile.vectors);
    let own = comptime!(tile.own);
    let party = party(cursors, layout, rows, splits, tile);
    let split = CUBE_POS_X as usize * GROUP + UNIT_POS as usize;

    let mut sums = Array::<F4>::new(comptime!(own * vectors));
    #[unroll]
    for each in 0..comptime!(own * vectors) {
        sums[each] = F4::new(0.0f32);
    }
    let mut top = F4::new(MASKED);
    let mut total = F4::new(0.0f32);

    // Every invocation takes as many turns, so that the driver sees that they all read the same queries.
    for first_key in range_stepped(0usize, party.length, SPLITS) {
        let offset = key_offset(&party, layout, rows, min(first_key + split, party.length - 1));
        let mut dots = Array::<F4>::new(own);
        #[unroll]
        for head in 0..own {
            dots[head] = F4::new(0.0f32);
        }
        for vector in 0..vectors {
            let key = load4(cache, layout.key_start + offset, vector * 4, width);
            #[unroll]
            for head in 0..own {
                let query = load4(queries, query_start(&party, layout, head, width), vector * 4, width);
                dots[head] = fma(query, key, dots[head]);
            }
        }
        let mut scores = F4::new(MASKED);
        #[unroll]
        for head in 0..own {
            scores.insert(head, select(first_key + split < party.length, sum4(dots[head]) * layout.scale, MASKED));
        }

        let new_top = max(top, scores);
        let decay = F4::exp(top - new_top);
        let weights = F4::exp(scores - new_top);
        total = fma(total, decay, weights);
        top = new_top;
        #[unroll]
        for vector in 0..vectors {
            let values = load4(cache, layout.value_start + offset, vector * 4, width);
            #[unroll]
            for head in 0..own {
                let each = comptime!(head * vectors + vector);
                sums[each] = fma(values, F4::new(weights.extract(head)), sums[each] * F4::new(decay.extract(head)));
            }
        }
    }

    #[unroll]
    for head in 0..own {
        if head < party.heads {
            let start = result_start(&party, layout, splits, head, split, vectors);
            #[unroll]
            for vector in 0..vectors {
                partials[start + vector] = sums[comptime!(head * vectors + vector)];
            }
            partials[start + vectors] = summary(top.extract(head), total.extract(head));
        }
    }
}
