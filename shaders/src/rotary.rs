//! Rotary position embedding over three position axes, joined with the write to the cache.

use burn::tensor::{Int, Tensor};
use cubecl::prelude::*;

use crate::cursor::{INDEX, POSITION, START, WORDS};
use crate::kernel::{FLAT_GROUP, flat_grid, flat_index, group_of};
use crate::{Cursor, Device, Heads};

/// The cosine and sine of each pair's angle at each position. The host computes them, because WGSL promises nothing of
/// its own beyond half a turn.
#[derive(Clone, Debug)]
pub struct RotaryTable {
    /// A row a position: the cosines, then the sines.
    values: Tensor<2>,
    /// The position axis that turns each pair.
    axes: Tensor<1, Int>,
}

impl RotaryTable {
    /// Covers `positions` positions for pairs given as a frequency and an axis (0 to 2). Pair `i` is the columns `i`
    /// and `i + pairs.len()` of a head; any later columns do not turn.
    pub fn new(device: &Device, pairs: &[(f32, usize)], positions: usize) -> Self {
        assert!(pairs.iter().all(|&(_, axis)| axis < 3));
        let mut values = Vec::with_capacity(positions * 2 * pairs.len());
        for position in 0..positions {
            let angles = pairs.iter().map(|(frequency, _)| position as f32 * frequency);
            values.extend(angles.clone().map(f32::cos).chain(angles.map(f32::sin)));
        }
        Self {
            values: device.floats(values, [positions, 2 * pairs.len()]),
            axes: device.words(pairs.iter().map(|&(_, axis)| axis as u32).collect(), [pairs.len()]),
        }
    }
}

/// Takes rows of joined queries, keys and values, and turns the queries and keys. Writes each row's keys and values to
/// its cursor's row of `cache`, and returns the queries.
///
/// Every cursor's positions must lie in the table, and its row in the cache.
pub fn rotate_and_cache(
    device: &Device,
    qkv: &Tensor<2>,
    heads: Heads,
    table: &RotaryTable,
    cursors: &Tensor<2, Int>,
    cache: &mut Tensor<2>,
) -> Tensor<2> {
    let ([tokens, joined], [pairs]) = (qkv.dims(), table.axes.dims());
    let (query_width, key_width) = (heads.query_width(), heads.key_width());
    assert_eq!([joined, cache.dims()[1], cursors.dims()[0]], [query_width + 2 * key_width, 2 * key_width, tokens]);
    assert!(2 * pairs <= heads.width);
    if !device.is_gpu() {
        return definition(qkv.clone(), heads, table, cursors, cache);
    }
    let out = device.empty([tokens, query_width]);
    let (qkv, values, axes) = (device.bind(qkv), device.bind(&table.values), device.bind(&table.axes));
    let (cursors, queries, cache) = (device.bind(cursors), device.bind(&out), device.bind(cache));
    device.launch(flat_grid(tokens * joined), move |client, grid| unsafe {
        rotary_kernel::launch_unchecked(
            client,
            grid,
            group_of(FLAT_GROUP),
            qkv,
            values,
            axes,
            cursors,
            queries,
            cache,
            tokens,
            query_width,
            key_width,
            heads.width,
            pairs,
        )
    });
    out
}

fn definition(
    qkv: Tensor<2>,
    heads: Heads,
    table: &RotaryTable,
    cursors: &Tensor<2, Int>,
    cache: &mut Tensor<2>,
) -> Tensor<2> {
    let ([tokens, _], [pairs]) = (qkv.dims(), table.axes.dims());
    let (query_width, key_width) = (heads.query_width(), heads.key_width());
    let positions = cursors.clone().narrow(1, POSITION, 3).select(1, table.axes.clone());
    let look_up =
        |first| table.values.clone().narrow(1, first, pairs).gather(0, positions.clone()).unsqueeze_dim::<3>(1);
    let (cos, sin) = (look_up(0), look_up(pairs));

    let by_head =
        qkv.clone().narrow(1, 0, query_width + key_width).reshape([tokens, heads.queries + heads.keys, heads.width]);
    let (a, b) = (by_head.clone().narrow(2, 0, pairs), by_head.clone().narrow(2, pairs, pairs));
    let turned = Tensor::cat(vec![a.clone() * cos.clone() - b.clone() * sin.clone(), b * cos + a * sin], 2);
    let turned = by_head
        .slice_assign([0..tokens, 0..heads.queries + heads.keys, 0..2 * pairs], turned)
        .reshape([tokens, query_width + key_width]);

    let cached = Tensor::cat(
        vec![turned.clone().narrow(1, query_width, key_width), qkv.narrow(1, query_width + key_width, key_width)],
        1,
    );
    for (token, cursor) in Cursor::on_cpu(cursors).iter().enumerate() {
        cache.inplace(|cache| {
            cache.slice_assign([cursor.row()..cursor.row() + 1, 0..2 * key_width], cached.clone().narrow(0, token, 1))
        });
    }
    turned.narrow(1, 0, query_width)
}

#[cube(launch_unchecked)]
fn rotary_kernel(
    qkv: &[f32],
    table: &[f32],
    axes: &[u32],
    cursors: &[u32],
    queries: &mut [f32],
    cache: &mut [f32],
    tokens: usize,
    #[comptime] query_width: usize,
    #[comptime] key_width: usize,
    #[comptime] head_width: usize,
    #[comptime] pairs: usize,
) {
    let joined = comptime!(query_width + 2 * key_width);
    let index = flat_index();
    if index < tokens * joined {
        let token = index / joined;
        let column = index % joined;
        let within = column % head_width;
        let mut value = qkv[index];
        if column < query_width + key_width && within < 2 * pairs {
            let pair = within % pairs;
            let position = cursors[token * WORDS + POSITION + axes[pair] as usize] as usize;
            let cos = table[position * 2 * pairs + pair];
            let sin = table[position * 2 * pairs + pairs + pair];
            let partner = qkv[select(within < pairs, index + pairs, index - pairs)];
            value = value * cos + partner * select(within < pairs, -sin, sin);
        }
        if column < query_width {
            queries[token * query_width + column] = value;
        } else {
            let row = (cursors[token * WORDS + START] + cursors[token * WORDS + INDEX]) as usize;
            cache[row * 2 * key_width + column - query_width] = value;
        }
    }
}
