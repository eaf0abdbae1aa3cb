//! Scaled dot-product attention with grouped heads of any width. No kernel holds a matrix of scores in memory.

mod bias;
pub(crate) mod channels;
mod cpu;
mod decode;
mod direct;
#[cfg(all(test, not(target_family = "wasm")))]
mod tests;
mod tiled;

use burn::tensor::activation::softmax;
use burn::tensor::{Bool, Int, Tensor};
use cubecl::prelude::*;

use crate::kernel::vector_size;
use crate::{CacheRows, Cursor, Device, KernelClass, Work};
pub use bias::OffsetBias;
use bias::{Adjustment, BiasLayout};
pub use channels::channel_attention;

/// The most windows that one call of [`window_attention`] takes.
pub const MAX_WINDOWS: usize = 65_535;

/// How rows divide into heads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Heads {
    /// Query heads.
    pub queries: usize,
    /// Key heads, and value heads. Each serves the same number of consecutive query heads.
    pub keys: usize,
    /// Columns in a head.
    pub width: usize,
    /// Multiplies the scores. It is positive.
    pub scale: f32,
}

impl Heads {
    /// The most multiplications for one dispatch of attention, which a weak GPU must finish well within two seconds.
    /// [`attention`] does more than that in groups of heads, each submitted by itself.
    pub const DISPATCH_WORK: u64 = 1 << 35;

    /// Heads with the usual scale, the inverse root of the width.
    pub fn new(queries: usize, keys: usize, width: usize) -> Self {
        assert!(queries.is_multiple_of(keys));
        Self { queries, keys, width, scale: (width as f64).powf(-0.5) as f32 }
    }

    /// Columns of a token's queries.
    pub fn query_width(&self) -> usize {
        self.queries * self.width
    }

    /// Columns of a token's keys, and of its values.
    pub fn key_width(&self) -> usize {
        self.keys * self.width
    }
}

/// The tokens attended to: a cache, or the joined projection that also holds the queries.
#[derive(Clone, Debug)]
pub struct KeysAndValues<'a> {
    /// Each row ends with a token's keys and then its values.
    pub tensor: &'a Tensor<2>,
    /// The rows of the sequence.
    pub rows: std::ops::Range<usize>,
    /// With a number, the queries are the sequence's last tokens, and each sees that many at most: itself and those just
    /// before it. Without, each sees all.
    pub causal_window: Option<usize>,
}

/// Where a kernel finds its operands, in values.
#[derive(Clone, Copy, CubeType, CubeLaunch)]
struct Layout {
    queries: usize,
    query_stride: usize,
    keys: usize,
    key_stride: usize,
    key_start: usize,
    value_start: usize,
    /// How many keys the first query sees. Each later one sees one more, as far as there are keys.
    first_sees: usize,
    /// Of those, it attends to this many of the last.
    window: usize,
    heads: usize,
    heads_per_key: usize,
    scale: f32,
}

impl Layout {
    fn new(queries: &Tensor<2>, source: &KeysAndValues, heads: Heads) -> Self {
        let ([queries, query_stride], [rows, key_stride], keys) =
            (queries.dims(), source.tensor.dims(), source.rows.len());
        let causal = source.causal_window.is_some();
        assert!(query_stride >= heads.query_width() && key_stride >= 2 * heads.key_width());
        assert!(source.rows.end <= rows && keys >= if causal { queries } else { 1 });
        let key_start = (source.rows.start + 1) * key_stride - 2 * heads.key_width();
        Self {
            queries,
            query_stride,
            keys,
            key_stride,
            key_start,
            value_start: key_start + heads.key_width(),
            first_sees: if causal { keys - queries + 1 } else { keys },
            window: source.causal_window.unwrap_or(keys).min(keys),
            heads: heads.queries,
            heads_per_key: heads.queries / heads.keys,
            scale: heads.scale,
        }
    }

    fn arg(self) -> LayoutLaunch {
        let Self {
            queries,
            query_stride,
            keys,
            key_stride,
            key_start,
            value_start,
            first_sees,
            window,
            heads,
            heads_per_key,
            scale,
        } = self;
        LayoutLaunch::new(
            queries,
            query_stride,
            keys,
            key_stride,
            key_start,
            value_start,
            first_sees,
            window,
            heads,
            heads_per_key,
            scale,
        )
    }

    /// That of `sequences` like this one, each of whose `queries` sees its window.
    fn work(self, sequences: usize, width: usize) -> Work {
        let seen = |query: usize| (self.first_sees + query).min(self.window) as u64;
        let pairs = (sequences * self.heads) as u64 * (0..self.queries).map(seen).sum::<u64>();
        let (keys, key_heads) = (self.keys.min(self.window + self.queries), self.heads.div_ceil(self.heads_per_key));
        let values = 2 * sequences * width * (self.queries * self.heads + keys * key_heads);
        Work::moving("attention", values).with_flops(4 * pairs * width as u64)
    }

    fn vector_size(self, width: usize) -> usize {
        vector_size(&[width, self.query_stride, self.key_stride])
    }
}

/// Attention of many tokens of one sequence, for prefill and towers. Each row of `queries` begins with a token's queries.
pub fn attention(device: &Device, queries: &Tensor<2>, source: KeysAndValues, heads: Heads) -> Tensor<2> {
    biased_attention(device, queries, source, heads, None)
}

/// The arguments of one dispatch of [`attention`].
struct Attention {
    /// The queries, the keys and values, the bias and the output.
    buffers: [BufferArg; 4],
    layout: Layout,
    /// The query heads that it does.
    heads: std::ops::Range<usize>,
    /// The queries and the keys are those of so many sequences, one after another.
    sequences: usize,
    bias: BiasLayout,
    adjustment: Adjustment,
    width: usize,
}

/// [`attention`] with a bias on the scores.
pub fn biased_attention(
    device: &Device,
    queries: &Tensor<2>,
    source: KeysAndValues,
    heads: Heads,
    bias: Option<OffsetBias>,
) -> Tensor<2> {
    attend(device, queries, source.tensor, Layout::new(queries, &source, heads), heads, bias)
}

/// Attention within each run of `length` rows of a joined projection: the windows of an image.
pub fn window_attention(device: &Device, qkv: &Tensor<2>, length: usize, heads: Heads) -> Tensor<2> {
    assert!(qkv.dims()[0].is_multiple_of(length) && qkv.dims()[0] / length <= MAX_WINDOWS);
    let first = Layout::new(qkv, &KeysAndValues { tensor: qkv, rows: 0..length, causal_window: None }, heads);
    attend(device, qkv, qkv, Layout { queries: length, ..first }, heads, None)
}

/// `layout` is that of the first sequence, of as many as `queries` holds.
fn attend(
    device: &Device,
    queries: &Tensor<2>,
    source: &Tensor<2>,
    layout: Layout,
    heads: Heads,
    bias: Option<OffsetBias>,
) -> Tensor<2> {
    let rows = queries.dims()[0];
    if !device.is_gpu() {
        let _span = device.span(|| layout.work(rows / layout.queries, heads.width));
        return device.floats(cpu::attention(queries, source, layout, heads.width, bias), [rows, heads.query_width()]);
    }
    let of_a_head = 2 * rows as u64 * layout.window as u64 * heads.width as u64;
    let most = (Heads::DISPATCH_WORK / of_a_head.max(1)).clamp(1, layout.heads as u64) as usize;
    let at_once = layout.heads.div_ceil(layout.heads.div_ceil(most));
    attend_on_gpu(device, [queries, source], layout, heads.width, bias, at_once)
}

/// Submits the heads so many `at_once`.
fn attend_on_gpu(
    device: &Device,
    [queries, source]: [&Tensor<2>; 2],
    layout: Layout,
    width: usize,
    bias: Option<OffsetBias>,
    at_once: usize,
) -> Tensor<2> {
    let rows = queries.dims()[0];
    let (out, sequences) = (device.empty([rows, layout.heads * width]), rows / layout.queries);
    for first in (0..layout.heads).step_by(at_once) {
        if first > 0 {
            device.flush();
        }
        let heads = first..layout.heads.min(first + at_once);
        let _span = device.span(|| Layout { heads: heads.len(), ..layout }.work(sequences, width));
        let table = device.bind_or(bias.map(|bias| bias.table), queries);
        let work = Attention {
            buffers: [device.bind(queries), device.bind(source), table, device.bind(&out)],
            layout,
            heads,
            sequences,
            bias: bias.map(|bias| bias.layout([layout.heads, layout.queries, layout.keys])).unwrap_or_default(),
            adjustment: Adjustment { biased: bias.is_some(), capped: bias.is_some_and(|bias| bias.cap.is_some()) },
            width,
        };
        match device.class() {
            KernelClass::Subgroups | KernelClass::Hardware => tiled::launch(device, work),
            KernelClass::Software => direct::launch(device, work),
        }
    }
    out
}

/// Attention for a decode step: each row of `queries` sees its cursor's sequence up to its own token.
pub fn decode_attention(
    device: &Device,
    queries: &Tensor<2>,
    cache: &Tensor<2>,
    heads: Heads,
    cursors: &Tensor<2, Int>,
    rows: CacheRows,
) -> Tensor<2> {
    let whole = KeysAndValues { tensor: cache, rows: 0..cache.dims()[0], causal_window: None };
    let layout = Layout::new(queries, &whole, heads);
    assert_eq!(cursors.dims()[0], layout.queries);
    // The lengths are on the device, so a full cache is assumed.
    let _span = device.span(|| Layout { queries: 1, window: rows.window, ..layout }.work(layout.queries, heads.width));
    if !device.is_gpu() {
        let out = cpu::decode_attention(queries, cache, &Cursor::on_cpu(cursors), rows, layout, heads.width);
        return device.floats(out, [layout.queries, heads.query_width()]);
    }
    decode::launch(device, queries, cache, Some(cursors), rows, layout, heads.width)
}

/// Attention for a decode step to an encoder's output: each row of `queries` sees all of `source`.
pub fn cross_attention(device: &Device, queries: &Tensor<2>, source: &Tensor<2>, heads: Heads) -> Tensor<2> {
    let length = source.dims()[0];
    let whole = KeysAndValues { tensor: source, rows: 0..length, causal_window: None };
    if !device.is_gpu() {
        return attention(device, queries, whole, heads);
    }
    let layout = Layout::new(queries, &whole, heads);
    let _span = device.span(|| layout.work(1, heads.width));
    let rows = CacheRows { common: length, common_rows: length, own_rows: 1, window: length };
    decode::launch(device, queries, source, None, rows, layout, heads.width)
}

pub(crate) fn definition(
    queries: Tensor<2>,
    source: KeysAndValues,
    heads: Heads,
    bias: Option<OffsetBias>,
) -> Tensor<2> {
    let ([count, _], [_, stride], length) = (queries.dims(), source.tensor.dims(), source.rows.len());
    let device = queries.device();
    let per_query_head = |first_column| {
        let rows =
            source.tensor.clone().narrow(0, source.rows.start, length).narrow(1, first_column, heads.key_width());
        let repeated = rows.reshape([length, heads.keys, 1, heads.width]).repeat_dim(2, heads.queries / heads.keys);
        repeated.reshape([length, heads.queries, heads.width]).swap_dims(0, 1)
    };
    let (keys, values) = (per_query_head(stride - 2 * heads.key_width()), per_query_head(stride - heads.key_width()));
    let queries =
        queries.narrow(1, 0, heads.query_width()).reshape([count, heads.queries, heads.width]).swap_dims(0, 1);
    let mut scores = queries.matmul(keys.transpose()) * heads.scale;
    if let Some(bias) = bias {
        scores = bias.definition(scores);
    }
    if let Some(window) = source.causal_window {
        let own = (length - count) as i64;
        let later = Tensor::<2, Bool>::tril_mask([count, length], own, &device);
        let passed = Tensor::<2, Bool>::triu_mask([count, length], own + 1 - window.min(length) as i64, &device);
        let unseen = later.bool_or(passed).unsqueeze::<3>().expand([heads.queries, count, length]);
        scores = scores.mask_fill(unseen, f32::NEG_INFINITY);
    }
    softmax(scores, 2).matmul(values).swap_dims(0, 1).reshape([count, heads.query_width()])
}
