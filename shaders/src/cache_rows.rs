//! Where a layer's cache keeps each token.

use cubecl::prelude::*;

/// The tokens that all sequences begin with come first, then a run of rows for each sequence. Where a run has fewer rows
/// than tokens, as under a sliding window, it is a ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq, CubeType, CubeLaunch)]
pub struct CacheRows {
    /// How many tokens all sequences begin with.
    pub common: usize,
    /// The rows that hold them.
    pub common_rows: usize,
    /// The rows of each sequence's later tokens; at least one.
    pub own_rows: usize,
    /// The most tokens that one sees, itself included.
    pub window: usize,
}

impl CacheRows {
    /// One row a token, for sequences of up to `capacity` tokens that share none.
    pub fn plain(capacity: usize) -> Self {
        Self { common: 0, common_rows: 0, own_rows: capacity, window: capacity }
    }

    /// The rows that so many sequences take.
    pub fn count(self, sequences: usize) -> usize {
        self.common_rows + sequences * self.own_rows
    }

    /// The row of the token that has `index` tokens before it.
    pub fn row(self, sequence: usize, index: usize) -> usize {
        match index.checked_sub(self.common) {
            Some(own) => self.count(sequence) + own % self.own_rows,
            None => index % self.common_rows,
        }
    }

    pub(crate) fn arg(self) -> CacheRowsLaunch {
        CacheRowsLaunch::new(self.common, self.common_rows, self.own_rows, self.window)
    }
}

/// [`CacheRows::row`] in a kernel.
#[cube]
pub(crate) fn cache_row(rows: &CacheRows, sequence: usize, index: usize) -> usize {
    let is_common = index < rows.common;
    let first = select(is_common, 0usize, rows.common_rows + sequence * rows.own_rows);
    first + (index - select(is_common, 0usize, rows.common)) % select(is_common, rows.common_rows, rows.own_rows)
}
