//! Flash attention for software GPUs. An invocation keeps its queries and their running sums to itself, and all of a
//! workgroup read the same key at once, which such a device does with one load.

use cubecl::prelude::*;

use super::bias::{Adjustment, BiasLayout, adjust};
use super::{Attention, Layout};
use crate::Device;
use crate::kernel::{F4, MASKED, group_of, load4, max4, store4, sum4};

pub(super) fn launch(device: &Device, work: Attention) {
    let Attention { buffers: [queries, source, table, out], layout, heads, sequences, bias, adjustment, width } = work;
    // Several queries share each load of a key, as far as their sums stay near the registers, or further where loads
    // cost more than that.
    let own = if device.repeats_loads() && width >= 64 { (256 / width).max(1) } else { (128 / width).clamp(1, 2) };
    // A workgroup goes as far as its last query sees, so it is no larger than the driver's vectors need.
    let group = if device.repeats_loads() { 4 } else { 16 };
    device.launch([layout.queries.div_ceil(group * own), heads.len(), sequences], move |client, grid| unsafe {
        direct_attention::launch_unchecked(
            client,
            grid,
            group_of(group),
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
            group,
        )
    });
}

/// An invocation takes `own` queries of one head, and the keys four at a time.
#[cube(launch_unchecked)]
fn direct_attention<N: Size>(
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
    #[comptime] group: usize,
) {
    let vectors = comptime!(width.div_ceil(4));
    let head = first_head + CUBE_POS_Y as usize;
    let first_row = CUBE_POS_Z as usize * layout.queries;
    let key_head = CUBE_POS_Z as usize * layout.keys * layout.key_stride + head / layout.heads_per_key * width;
    let first_query = (CUBE_POS_X as usize * group + UNIT_POS as usize) * own;

    let mut scaled = Array::<F4>::new(comptime!(own * vectors));
    let mut sums = Array::<F4>::new(comptime!(own * vectors));
    let mut tops = Array::<f32>::new(own);
    let mut totals = Array::<f32>::new(own);
    #[unroll]
    for q in 0..own {
        let start = (first_row + min(first_query + q, layout.queries - 1)) * layout.query_stride + head * width;
        tops[q] = MASKED;
        totals[q] = 0.0f32;
        #[unroll]
        for v in 0..vectors {
            scaled[q * vectors + v] = load4(queries, start, v * 4, width) * F4::new(layout.scale);
            sums[q * vectors + v] = F4::new(0.0f32);
        }
    }

    let group_sees = min(layout.keys, layout.first_sees + (CUBE_POS_X as usize + 1) * group * own - 1);
    let group_skips =
        max(min(layout.keys, layout.first_sees + CUBE_POS_X as usize * group * own), layout.window) - layout.window;
    for first_key in range_stepped(group_skips, group_sees, 4usize) {
        let mut weights = Array::<F4>::new(own);
        #[unroll]
        for k in 0..4usize {
            let start = layout.key_start + min(first_key + k, layout.keys - 1) * layout.key_stride + key_head;
            let mut dots = Array::<F4>::new(own);
            #[unroll]
            for q in 0..own {
                dots[q] = F4::new(0.0f32);
            }
            #[unroll]
            for v in 0..vectors {
                let key = load4(source, start, v * 4, width);
                #[unroll]
                for q in 0..own {
                    dots[q] = fma(scaled[q * vectors + v], key, dots[q]);
                }
            }
            #[unroll]
            for q in 0..own {
                let mut scores = F4::new(0.0f32);
                if comptime!(k > 0) {
                    scores = weights[q];
                }
                scores.insert(k, sum4(dots[q]));
                weights[q] = scores;
            }
        }

        let mut decays = Array::<f32>::new(own);
        #[unroll]
        for q in 0..own {
            let query = min(first_query + q, layout.queries - 1);
            let sees = min(layout.keys, layout.first_sees + first_query + q);
            let mut scores = adjust(weights[q], table, bias, head, query, first_key, 1usize, adjustment);
            #[unroll]
            for k in 0..4usize {
                let seen = first_key + k < sees && first_key + k + layout.window >= sees;
                scores.insert(k, select(seen, scores.extract(k), MASKED));
            }
            let top = max(tops[q], max4(scores));
            decays[q] = f32::exp(tops[q] - top);
            weights[q] = F4::exp(scores - F4::new(top));
            totals[q] = totals[q] * decays[q] + sum4(weights[q]);
            tops[q] = top;
        }
        #[unroll]
        for v in 0..vectors {
            #[unroll]
            for q in 0..own {
                sums[q * vectors + v] *= F4::new(decays[q]);
            }
            #[unroll]
            for k in 0..4usize {
                let start = layout.value_start + min(first_key + k, layout.keys - 1) * layout.key_stride + key_head;
                let value = load4(source, start, v * 4, width);
                #[unroll]
                for q in 0..own {
                    sums[q * vectors + v] = fma(value, F4::new(weights[q].extract(k)), sums[q * vectors + v]);
                }
            }
        }
    }

    #[unroll]
    for q in 0..own {
        if first_query + q < layout.queries {
            let start = ((first_row + first_query + q) * layout.heads + head) * width;
            #[unroll]
            for v in 0..vectors {
                store4(out, start, v * 4, width, sums[q * vectors + v] / F4::new(totals[q]));
            }
        }
    }
}
