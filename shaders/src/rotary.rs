//! Rotary position embedding over three position axes, joined with the write to the cache.

use burn::tensor::{Int, Tensor};
use cubecl::prelude::*;

use crate::cache_rows::cache_row;
use crate::cpu::{self, Host};
use crate::cursor::{INDEX, POSITION, SEQUENCE, WORDS};
use crate::device::Work;
use crate::kernel::{FLAT_GROUP, flat_grid, flat_index, group_of};
use crate::{CacheRows, Cursor, Device, Heads};

/// How positions turn queries and keys.
#[derive(Clone, Debug, PartialEq)]
pub struct Rotary {
    /// Each pair's frequency and position axis (0 to 2). Columns that are in no pair do not turn.
    pub pairs: Vec<(f32, usize)>,
    /// How far apart a pair's columns are. A head is blocks of twice this width, which hold the pairs in order.
    pub span: usize,
    /// Multiplies the cosines and sines.
    pub amplitude: f32,
    /// A rate and a period: whole queries are multiplied by `1 + rate * ln(1 + floor(position / period))`.
    pub query_growth: Option<(f32, usize)>,
}

impl Rotary {
    /// Turns these pairs in one block, and scales nothing.
    pub fn new(pairs: impl IntoIterator<Item = (f32, usize)>) -> Self {
        let pairs: Vec<_> = pairs.into_iter().collect();
        Self { span: pairs.len(), pairs, amplitude: 1.0, query_growth: None }
    }

    /// The values that a table has for each position.
    pub fn table_width(&self) -> usize {
        2 * self.pairs.len() + 1
    }
}

/// The cosine and sine of each pair's angle at each position. The host computes them, because WGSL promises nothing of
/// its own beyond half a turn.
#[derive(Clone, Debug)]
pub struct RotaryTable {
    /// A row a position: the cosines, the sines, and the factor of the queries.
    values: Tensor<2>,
    /// The position axis that turns each pair.
    axes: Tensor<1, Int>,
    span: usize,
}

impl RotaryTable {
    /// Covers `positions` positions.
    pub fn new(device: &Device, rotary: &Rotary, positions: usize) -> Self {
        let Rotary { pairs, span, amplitude, query_growth } = rotary;
        assert!(pairs.iter().all(|&(_, axis)| axis < 3));
        let mut values = Vec::with_capacity(positions * rotary.table_width());
        for position in 0..positions {
            let angles = pairs.iter().map(|(frequency, _)| position as f32 * frequency);
            values.extend(angles.clone().map(f32::cos).chain(angles.map(f32::sin)).map(|value| value * amplitude));
            values.push(query_growth.map_or(1.0, |(rate, period)| 1.0 + rate * ((position / period) as f32).ln_1p()));
        }
        Self {
            values: device.floats(values, [positions, rotary.table_width()]),
            axes: device.words(pairs.iter().map(|&(_, axis)| axis as u32).collect(), [pairs.len()]),
            span: *span,
        }
    }
}

/// Takes rows of joined queries, keys and values, and turns the queries and keys. Writes each row's keys and values to
/// its cursor's row of `cache`, and returns the queries. Rows of queries alone leave the cache as it is.
///
/// Every cursor's positions must lie in the table, and its row in the cache.
pub fn rotate_and_cache(
    device: &Device,
    qkv: &Tensor<2>,
    heads: Heads,
    table: &RotaryTable,
    cursors: &Tensor<2, Int>,
    cache: &mut Tensor<2>,
    rows: CacheRows,
) -> Tensor<2> {
    let ([tokens, joined], [pairs]) = (qkv.dims(), table.axes.dims());
    assert_eq!([cache.dims()[1], cursors.dims()[0]], [2 * heads.key_width(), tokens]);
    let heads = if joined == heads.query_width() { Heads { keys: 0, ..heads } } else { heads };
    let (query_width, key_width, span) = (heads.query_width(), heads.key_width(), table.span);
    assert!(joined == query_width + 2 * key_width && 2 * pairs.next_multiple_of(span) <= heads.width);
    let _span = device.span(|| Work::moving("rotary", 2 * tokens * joined));
    if !device.is_gpu() {
        let (qkv, values, axes) = (Host::floats(qkv), Host::floats(&table.values), Host::words(&table.axes));
        let table = cpu::rotary::Table { values: &values, axes: &axes, span };
        let (cursors, mut queries) = (Cursor::on_cpu(cursors), Vec::new());
        let mut rotate =
            |cache: &mut [f32]| queries = cpu::rotary::rotate_and_cache(&qkv, heads, table, &cursors, cache, rows);
        if key_width > 0 {
            cpu::in_place(cache, rotate)
        } else {
            rotate(&mut [])
        }
        return device.floats(queries, [tokens, query_width]);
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
            rows.arg(),
            tokens,
            query_width,
            key_width,
            heads.width,
            pairs,
            span,
        )
    });
    out
}

pub(crate) fn definition(
    qkv: Tensor<2>,
    heads: Heads,
    table: &RotaryTable,
    cursors: &Tensor<2, Int>,
    cache: &mut Tensor<2>,
    rows: CacheRows,
) -> Tensor<2> {
    let ([tokens, joined], [pairs]) = (qkv.dims(), table.axes.dims());
    let heads = if joined == heads.query_width() { Heads { keys: 0, ..heads } } else { heads };
    let (query_width, key_width) = (heads.query_width(), heads.key_width());
    let positions = cursors.clone().narrow(1, POSITION, 3).select(1, table.axes.clone());
    let look_up =
        |first| table.values.clone().narrow(1, first, pairs).gather(0, positions.clone()).unsqueeze_dim::<3>(1);
    let (cos, sin) = (look_up(0), look_up(pairs));

    let count = heads.queries + heads.keys;
    let mut turned = qkv.clone().narrow(1, 0, query_width + key_width).reshape([tokens, count, heads.width]);
    for first in (0..pairs).step_by(table.span) {
        let (length, starts) = (table.span.min(pairs - first), [2 * first, 2 * first + table.span]);
        let [cos, sin] = [&cos, &sin].map(|values| values.clone().narrow(2, first, length));
        let [a, b] = starts.map(|start| turned.clone().narrow(2, start, length));
        let halves = [a.clone() * cos.clone() - b.clone() * sin.clone(), b * cos + a * sin];
        for (start, half) in starts.into_iter().zip(halves) {
            turned = turned.slice_assign([0..tokens, 0..count, start..start + length], half);
        }
    }
    let turned = turned.reshape([tokens, query_width + key_width]);

    if key_width > 0 {
        let (keys, values) =
            (turned.clone().narrow(1, query_width, key_width), qkv.narrow(1, query_width + key_width, key_width));
        let cached = Tensor::cat(vec![keys, values], 1);
        for (token, cursor) in Cursor::on_cpu(cursors).iter().enumerate() {
            let row = rows.row(cursor.sequence as usize, cursor.index as usize);
            cache.inplace(|cache| {
                cache.slice_assign([row..row + 1, 0..2 * key_width], cached.clone().narrow(0, token, 1))
            });
        }
    }
    let growth = table.values.clone().select(0, cursors.clone().narrow(1, POSITION, 1).squeeze_dim(1));
    turned.narrow(1, 0, query_width) * growth.narrow(1, 2 * pairs, 1)
}

#[cube(launch_unchecked)]
fn rotary_kernel(
    qkv: &[f32],
    table: &[f32],
    axes: &[u32],
    cursors: &[u32],
    queries: &mut [f32],
    cache: &mut [f32],
    rows: &CacheRows,
    tokens: usize,
    #[comptime] query_width: usize,
    #[comptime] key_width: usize,
    #[comptime] head_width: usize,
    #[comptime] pairs: usize,
    #[comptime] span: usize,
) {
    let joined = comptime!(query_width + 2 * key_width);
    let stride = comptime!(2 * pairs + 1);
    let index = flat_index();
    if index < tokens * joined {
        let token = index / joined;
        let column = index % joined;
        let within = column % head_width;
        let mut value = qkv[index];
        let pair = within / (2 * span) * span + within % span;
        if column < query_width + key_width && pair < pairs {
            let leads = within % (2 * span) < span;
            let position = cursors[token * WORDS + POSITION + axes[pair] as usize] as usize;
            let cos = table[position * stride + pair];
            let sin = table[position * stride + pairs + pair];
            let partner = qkv[select(leads, index + span, index - span)];
            value = value * cos + partner * select(leads, -sin, sin);
        }
        if column < query_width {
            let growth = table[cursors[token * WORDS + POSITION] as usize * stride + 2 * pairs];
            queries[token * query_width + column] = value * growth;
        } else {
            let row =
                cache_row(rows, cursors[token * WORDS + SEQUENCE] as usize, cursors[token * WORDS + INDEX] as usize);
            cache[row * 2 * key_width + column - query_width] = value;
        }
    }
}
