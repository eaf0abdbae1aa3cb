//! Scores that depend on how far a key is from its query, as conformers have them.

use burn::tensor::{Int, Tensor};
use cubecl::prelude::*;

use crate::Limit;
use crate::kernel::F4;
use crate::limit::soft_cap;

/// What is added to the scaled scores. A query stands at the place of the key that it would see last under a causal mask.
#[derive(Clone, Copy, Debug)]
pub struct OffsetBias<'a> {
    /// A row for each query, or one for all. Each head has an equal run of columns, by the key's place less the query's.
    /// Offsets beyond the run take its ends.
    pub table: &'a Tensor<2>,
    /// The column of a run for an offset of zero.
    pub zero: usize,
    /// The soft cap of the sums.
    pub cap: Option<f32>,
}

/// Where a kernel finds the bias.
#[derive(Clone, Copy, Default, CubeType, CubeLaunch)]
pub(super) struct BiasLayout {
    pub stride: usize,
    pub run: usize,
    pub zero: usize,
    /// The place of the first query among the keys.
    pub first_place: usize,
    pub cap: f32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Adjustment {
    pub biased: bool,
    pub capped: bool,
}

impl BiasLayout {
    pub fn arg(self) -> BiasLayoutLaunch {
        BiasLayoutLaunch::new(self.stride, self.run, self.zero, self.first_place, self.cap)
    }

    pub fn index(self, head: usize, query: usize, key: usize) -> usize {
        query * self.stride
            + head * self.run
            + (key + self.zero).saturating_sub(self.first_place + query).min(self.run - 1)
    }
}

impl OffsetBias<'_> {
    pub(super) fn layout(self, [heads, queries, keys]: [usize; 3]) -> BiasLayout {
        let [rows, width] = self.table.dims();
        assert!((rows == 1 || rows == queries) && width.is_multiple_of(heads));
        let (stride, cap) = (if rows == 1 { 0 } else { width }, self.cap.unwrap_or_default());
        BiasLayout { stride, run: width / heads, zero: self.zero, first_place: keys.saturating_sub(queries), cap }
    }

    /// `scores` go by head, query and key.
    pub(super) fn definition(self, scores: Tensor<3>) -> Tensor<3> {
        let ([heads, queries, keys], [rows, width], device) = (scores.dims(), self.table.dims(), scores.device());
        let places =
            |first: usize, count: usize| Tensor::<1, Int>::arange(first as i64..(first + count) as i64, &device);
        let offsets =
            places(self.zero, keys).unsqueeze::<2>() - places(keys.saturating_sub(queries), queries).unsqueeze_dim(1);
        let columns = offsets.clamp(0, (width / heads) as i64 - 1).unsqueeze::<3>().expand([heads, queries, keys]);
        let by_head = self.table.clone().reshape([rows, heads, width / heads]).swap_dims(0, 1);
        let sums = scores + by_head.expand([heads, queries, width / heads]).gather(2, columns);
        self.cap.into_iter().fold(sums, |sums, cap| Limit::Soft(cap).definition(sums))
    }
}

/// Adjusts one query's scores with four keys that lie `step` apart.
#[cube]
pub(super) fn adjust(
    scores: F4,
    table: &[f32],
    bias: &BiasLayout,
    head: usize,
    query: usize,
    first_key: usize,
    #[comptime] step: usize,
    #[comptime] adjustment: Adjustment,
) -> F4 {
    let mut sums = scores;
    if comptime!(adjustment.biased) {
        let place = bias.first_place + query;
        #[unroll]
        for k in 0..4usize {
            let column = min(max(first_key + k * step + bias.zero, place) - place, bias.run - 1);
            sums.insert(k, sums.extract(k) + table[query * bias.stride + head * bias.run + column]);
        }
    }
    if comptime!(adjustment.capped) {
        sums = soft_cap(sums, bias.cap);
    }
    sums
}
