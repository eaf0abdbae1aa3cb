//! Tells ffmpeg which frames to hand over, so that it converts and sends no others.

use std::ops::RangeInclusive;

/// Keeps the expression within the 32 KiB of a Windows command line.
const MAX_RANGES: usize = 768;

/// Ascending ranges of frames that cover some indices. Up to `MAX_RANGES` distinct indices are covered exactly.
pub(super) struct Selection(Vec<RangeInclusive<usize>>);

impl Selection {
    /// `indices` must ascend.
    pub(super) fn covering(indices: &[usize]) -> Selection {
        let mut distinct = indices.to_vec();
        distinct.dedup();
        let groups = distinct.chunks(distinct.len().div_ceil(MAX_RANGES).max(1));
        Selection(groups.map(|group| group[0]..=group[group.len() - 1]).collect())
    }

    /// Every frame up to `last`.
    pub(super) fn up_to(last: usize) -> Selection {
        Selection(vec![0..=last])
    }

    /// The indices of the frames that ffmpeg will send.
    pub(super) fn frames(&self) -> impl Iterator<Item = usize> {
        self.0.iter().cloned().flatten()
    }

    /// An expression in the frame number `n`, for ffmpeg's `select` filter.
    pub(super) fn expression(&self) -> String {
        let first = self.0.first().map_or(0, |range| *range.start());
        format!("gte(n,{first})*{}", search(&self.0))
    }
}

/// A binary search, since ffmpeg refuses a sum of more than a hundred terms.
fn search(ranges: &[RangeInclusive<usize>]) -> String {
    match ranges {
        [] => "0".into(),
        [range] => format!("lte(n,{})", range.end()),
        _ => {
            let (low, high) = ranges.split_at(ranges.len() / 2);
            format!("if(lt(n,{}),{},{})", high[0].start(), search(low), search(high))
        }
    }
}
