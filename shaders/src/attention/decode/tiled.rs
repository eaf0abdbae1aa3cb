//! Decode attention for real GPUs: a workgroup takes a split, and neighbours read neighbouring words of a key or a value.

use cubecl::prelude::*;

use super::{Attention, Layout, Splits, Tile, key_offset, party, query_start, result_start, summary};
use crate::kernel::{F4, MASKED, group_of, load4};
use crate::{CacheRows, Device};

/// So many invocations score a key together, and each has a part in as many keys.
const SIDE: usize = 8;
/// Invocations in a workgroup, and keys that it takes at a time.
pub const GROUP: usize = SIDE * SIDE;
/// A key's parts lie one vector further apart than they need, which spreads them over the memory's banks.
const PITCH: usize = SIDE + 1;
pub const MAX_SPLITS: usize = 64;

pub fn launch(device: &Device, work: Attention) {
    let grid = [work.splits.count, work.parties(), work.layout.queries];
    let Attention { buffers: [queries, cache, cursors, partials], layout, rows, splits, tile } = work;
    device.launch(grid, move |client, grid| unsafe {
        tiled_split::launch_unchecked(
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

/// For the values, a workgroup forms `teams` of `lanes`. Teams take turns at the keys, and lanes at a head's vectors.
#[cube(launch_unchecked)]
fn tiled_split<N: Size>(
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
    let lanes = comptime!(vectors.min(GROUP));
    let teams = comptime!((GROUP / lanes).min(4));
    let turns = comptime!(vectors.div_ceil(lanes));
    let mut parts = Shared::<[F4]>::new_slice(comptime!(GROUP * PITCH));
    let mut scores = Shared::<[F4]>::new_slice(GROUP);
    let mut offsets = Shared::<[u32]>::new_slice(GROUP);

    let party = party(cursors, layout, rows, splits, tile);
    let unit = UNIT_POS as usize;
    let team = unit / lanes;
    let lane = unit % lanes;
    let split = CUBE_POS_X as usize;

    let mut sums = Array::<F4>::new(comptime!(own * turns));
    #[unroll]
    for each in 0..comptime!(own * turns) {
        sums[each] = F4::new(0.0f32);
    }
    let mut top = F4::new(MASKED);
    let mut total = F4::new(0.0f32);

    for first_key in range_stepped(split * GROUP, party.length, splits.count * GROUP) {
        let count = min(party.length - first_key, GROUP);
        sync_cube();
        offsets[unit] = key_offset(&party, layout, rows, first_key + min(unit, count - 1)) as u32;
        sync_cube();

        let mut dots = Array::<F4>::new(SIDE);
        #[unroll]
        for key in 0..SIDE {
            dots[key] = F4::new(0.0f32);
        }
        for vector in range_stepped(unit % SIDE, vectors, SIDE) {
            let mut by_head = Array::<F4>::new(own);
            #[unroll]
            for head in 0..own {
                by_head[head] = load4(queries, query_start(&party, layout, head, width), vector * 4, width);
            }
            #[unroll]
            for key in 0..SIDE {
                let start = layout.key_start + offsets[key * SIDE + unit / SIDE] as usize;
                let values = load4(cache, start, vector * 4, width);
                #[unroll]
                for i in 0..4usize {
                    let mut across = F4::new(0.0f32);
                    #[unroll]
                    for head in 0..own {
                        across.insert(head, by_head[head].extract(i));
                    }
                    dots[key] = fma(across, F4::new(values.extract(i)), dots[key]);
                }
            }
        }
        #[unroll]
        for key in 0..SIDE {
            parts[(key * SIDE + unit / SIDE) * PITCH + unit % SIDE] = dots[key];
        }
        sync_cube();
        let mut dot = F4::new(0.0f32);
        #[unroll]
        for part in 0..SIDE {
            dot += parts[unit * PITCH + part];
        }
        scores[unit] = dot * F4::new(layout.scale);
        sync_cube();

        let old_top = top;
        for key in 0..count {
            top = max(top, scores[key]);
        }
        let decay = F4::exp(old_top - top);
        total *= decay;
        #[unroll]
        for each in 0..comptime!(own * turns) {
            sums[each] *= F4::new(decay.extract(comptime!(each / turns)));
        }
        if team < teams {
            for key in range_stepped(team, count, teams) {
                let weights = F4::exp(scores[key] - top);
                let start = layout.value_start + offsets[key] as usize;
                total += weights;
                #[unroll]
                for turn in 0..turns {
                    let values = load4(cache, start, min(turn * lanes + lane, vectors - 1) * 4, width);
                    #[unroll]
                    for head in 0..own {
                        let each = comptime!(head * turns + turn);
                        sums[each] = fma(values, F4::new(weights.extract(head)), sums[each]);
                    }
                }
            }
        }
    }

    // Several teams mean a single turn. The first gathers the others' sums.
    if comptime!(teams > 1) {
        sync_cube();
        parts[own * GROUP + unit] = total;
        #[unroll]
        for head in 0..own {
            parts[head * GROUP + unit] = sums[head];
        }
        sync_cube();
        #[unroll]
        for other in 1..teams {
            total += parts[own * GROUP + other * lanes + lane];
            #[unroll]
            for head in 0..own {
                sums[head] += parts[head * GROUP + other * lanes + lane];
            }
        }
    }

    #[unroll]
    for head in 0..own {
        if team == 0 && head < party.heads && split * GROUP < party.length {
            let start = result_start(&party, layout, splits, head, split, vectors);
            #[unroll]
            for turn in 0..turns {
                if turn * lanes + lane < vectors {
                    partials[start + turn * lanes + lane] = sums[comptime!(head * turns + turn)];
                }
            }
            if lane == 0 {
                partials[start + vectors] = summary(top.extract(head), total.extract(head));
            }
        }
    }
}
