//! Flash attention for real GPUs: two register-tiled products through workgroup memory, with a running softmax between
//! them. Heads pass through in slabs of 32 columns, so the memory needed does not depend on their width.

use cubecl::prelude::*;

use super::bias::{Adjustment, BiasLayout, adjust};
use super::{Attention, Layout};
use crate::Device;
use crate::kernel::{F4, MASKED, group_of, load4, max4, store4, sum4};

/// A workgroup is `SIDE` teams of `SIDE` lanes. A team shares its queries. A lane scores every `SIDE`th key of a tile,
/// and sums one vector of each slab.
const SIDE: usize = 8;
const GROUP: usize = SIDE * SIDE;
const KEYS: usize = 4 * SIDE;
/// Staged rows are one vector longer than a slab, which spreads a column over the memory's banks.
const PITCH: usize = SIDE + 1;

pub(super) fn launch(device: &Device, work: Attention) {
    let Attention { buffers: [queries, source, table, out], layout, heads, sequences, bias, adjustment, width } = work;
    // Wide heads get fewer queries a team, so that their sums stay in registers.
    let own = (512 / width).clamp(1, 4);
    device.launch([layout.queries.div_ceil(SIDE * own), heads.len(), sequences], move |client, grid| unsafe {
        tiled_attention::launch_unchecked(
            client,
            grid,
            group_of(GROUP),
            layout.vector_size(width),
            queries,
            source,
            table,
            out,
            layout.arg(),
            bias.arg(),
            heads.start,
            adjustment,
            width,
            own,
        )
    });
}

/// The rows of one head in a buffer.
#[derive(CubeType)]
struct Rows {
    start: usize,
    stride: usize,
    count: usize,
}

/// Stages one slab of the `SIDE * turns` rows from `first` on. Rows past the last repeat it; columns past it are zero.
#[cube]
fn stage<N: Size>(
    tile: &mut Shared<[F4]>,
    buffer: &[Vector<f32, N>],
    rows: &Rows,
    first: usize,
    slab: usize,
    #[comptime] turns: usize,
    #[comptime] width: usize,
) {
    let lane = UNIT_POS as usize % SIDE;
    let column = (slab * SIDE + lane) * 4;
    #[unroll]
    for turn in 0..turns {
        let row = turn * SIDE + UNIT_POS as usize / SIDE;
        let mut values = F4::new(0.0f32);
        if column < width {
            values = load4(buffer, rows.start + min(first + row, rows.count - 1) * rows.stride, column, width);
        }
        tile[row * PITCH + lane] = values;
    }
}

#[cube(launch_unchecked)]
fn tiled_attention<N: Size>(
    queries: &[Vector<f32, N>],
    source: &[Vector<f32, N>],
    table: &[f32],
    out: &mut [Vector<f32, N>],
    layout: &Layout,
    bias: &BiasLayout,
    first_head: usize,
    #[comptime] adjustment: Adjustment,
    #[comptime] width: usize,
    #[comptime] own: usize,
) {
    let slabs = comptime!(width.div_ceil(4 * SIDE));
    // The left operand is a slab of queries and then the weights; the right, a slab of keys and then of values.
    let mut left = Shared::<[F4]>::new_slice(comptime!(SIDE * own * PITCH));
    let mut right = Shared::<[F4]>::new_slice(comptime!(KEYS * PITCH));
    // A number from each lane for each query.
    let mut offers = Shared::<[f32]>::new_slice(comptime!(SIDE * own * PITCH));

    let lane = UNIT_POS as usize % SIDE;
    let team = UNIT_POS as usize / SIDE;
    let head = first_head + CUBE_POS_Y as usize;
    let first_row = CUBE_POS_Z as usize * layout.queries;
    let key_head = CUBE_POS_Z as usize * layout.keys * layout.key_stride + head / layout.heads_per_key * width;
    let first_query = CUBE_POS_X as usize * SIDE * own;
    let query_rows = Rows {
        start: first_row * layout.query_stride + head * width,
        stride: layout.query_stride,
        count: layout.queries,
    };
    let key_rows = Rows { start: layout.key_start + key_head, stride: layout.key_stride, count: layout.keys };
    let value_rows = Rows { start: layout.value_start + key_head, stride: layout.key_stride, count: layout.keys };

    let mut sums = Array::<F4>::new(comptime!(own * slabs));
    let mut tops = Array::<f32>::new(own);
    let mut totals = Array::<f32>::new(own);
    #[unroll]
    for q in 0..own {
        tops[q] = MASKED;
        totals[q] = 0.0f32;
        #[unroll]
        for slab in 0..slabs {
            sums[q * slabs + slab] = F4::new(0.0f32);
        }
    }

    let group_sees = min(layout.keys, layout.first_sees + first_query + SIDE * own - 1);
    let group_skips = max(min(layout.keys, layout.first_sees + first_query), layout.window) - layout.window;
    for first_key in range_stepped(group_skips, group_sees, KEYS) {
        let mut scores = Array::<F4>::new(own);
        #[unroll]
        for q in 0..own {
            scores[q] = F4::new(0.0f32);
        }
        for slab in 0..slabs {
            sync_cube();
            stage(&mut left, queries, &query_rows, first_query, slab, own, width);
            stage(&mut right, source, &key_rows, first_key, slab, 4usize, width);
            sync_cube();
            for v in 0..SIDE {
                let mut keys = Array::<F4>::new(4usize);
                #[unroll]
                for k in 0..4usize {
                    keys[k] = right[(k * SIDE + lane) * PITCH + v];
                }
                #[unroll]
                for q in 0..own {
                    let query = left[(q * SIDE + team) * PITCH + v];
                    #[unroll]
                    for i in 0..4usize {
                        let mut across = F4::new(0.0f32);
                        #[unroll]
                        for k in 0..4usize {
                            across.insert(k, keys[k].extract(i));
                        }
                        scores[q] = fma(across, F4::new(query.extract(i)), scores[q]);
                    }
                }
            }
        }

        #[unroll]
        for q in 0..own {
            let sees = min(layout.keys, layout.first_sees + first_query + q * SIDE + team);
            let query = min(first_query + q * SIDE + team, layout.queries - 1);
            let mut masked =
                adjust(scores[q] * F4::new(layout.scale), table, bias, head, query, first_key + lane, SIDE, adjustment);
            #[unroll]
            for k in 0..4usize {
                let key = first_key + k * SIDE + lane;
                masked.insert(k, select(key < sees && key + layout.window >= sees, masked.extract(k), MASKED));
            }
            scores[q] = masked;
            offers[(q * SIDE + team) * PITCH + lane] = max4(masked);
        }
        sync_cube();
        #[unroll]
        for q in 0..own {
            let row = (q * SIDE + team) * PITCH;
            let mut top = tops[q];
            #[unroll]
            for other in 0..SIDE {
                top = max(top, offers[row + other]);
            }
            let decay = f32::exp(tops[q] - top);
            let weights = F4::exp(scores[q] - F4::new(top));
            left[row + lane] = weights;
            totals[q] = totals[q] * decay + sum4(weights);
            tops[q] = top;
            #[unroll]
            for slab in 0..slabs {
                sums[q * slabs + slab] *= F4::new(decay);
            }
        }

        #[unroll]
        for slab in 0..slabs {
            if comptime!(slab > 0) {
                sync_cube();
            }
            stage(&mut right, source, &value_rows, first_key, slab, 4usize, width);
            sync_cube();
            for other in 0..SIDE {
                let mut values = Array::<F4>::new(4usize);
                #[unroll]
                for k in 0..4usize {
                    values[k] = right[(k * SIDE + other) * PITCH + lane];
                }
                #[unroll]
                for q in 0..own {
                    let weights = left[(q * SIDE + team) * PITCH + other];
                    #[unroll]
                    for k in 0..4usize {
                        sums[q * slabs + slab] = fma(values[k], F4::new(weights.extract(k)), sums[q * slabs + slab]);
                    }
                }
            }
        }
    }

    #[unroll]
    for q in 0..own {
        offers[(q * SIDE + team) * PITCH + lane] = totals[q];
    }
    sync_cube();
    #[unroll]
    for q in 0..own {
        let query = first_query + q * SIDE + team;
        let mut total = 0.0f32;
        #[unroll]
        for other in 0..SIDE {
            total += offers[(q * SIDE + team) * PITCH + other];
        }
        #[unroll]
        for slab in 0..slabs {
            let column = (slab * SIDE + lane) * 4;
            if query < layout.queries && column < width {
                store4(
                    out,
                    ((first_row + query) * layout.heads + head) * width,
                    column,
                    width,
                    sums[q * slabs + slab] / F4::new(total),
                );
            }
        }
    }
}
