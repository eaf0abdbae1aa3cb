//! The product with many tokens, which arithmetic bounds. The tokens are packed into panels once, and each band is
//! widened a block of columns at a time, so that the block, a panel and the sums stay in a core's own cache.

use std::cell::RefCell;

use rayon::prelude::*;

use super::{Band, Finish};
use crate::cpu::{Aligned, LINE, View, panel, transpose, vectorized};

/// The most columns in a block, but for rounding up to whole groups.
const DEPTH: usize = 768;
/// Bands are a multiple of this many rows: whole tiles and whole vectors.
const BAND_STEP: usize = 8 * panel::ROWS;
const BAND: usize = 2 * BAND_STEP;
const _: () = assert!(BAND <= super::MAX_RUN);
/// The tokens that share one widening of a band.
const TOKENS: usize = 512;

struct Panel {
    first_token: usize,
    tokens: usize,
    width: usize,
    values: Aligned,
}

thread_local! {
    static SCRATCH: RefCell<[Aligned; 2]> = RefCell::default();
}

pub(super) fn multiply(x: &[f32], piece: Band, finish: Finish) {
    let (columns, widest) = (piece.columns, panel::widest());
    let pack = |(index, x): (usize, &[f32])| {
        let (tokens, mut values) = (x.len() / columns, Aligned::default());
        let width = panel::pack(View::rows(x, [tokens, columns], columns), &mut values);
        Panel { first_token: index * widest, tokens, width, values }
    };
    let panels: Vec<Panel> = x.par_chunks(widest * columns).enumerate().map(pack).collect();
    let groups: Vec<&[Panel]> = panels.chunks(TOKENS / widest).collect();

    let plenty = piece.rows / BAND * groups.len() >= 3 * rayon::current_num_threads();
    let band_rows = if plenty { BAND } else { BAND_STEP };
    let bands = piece.rows.div_ceil(band_rows);
    (0..groups.len() * bands).into_par_iter().with_max_len(1).for_each(|task| {
        let band = piece.part(task % bands, band_rows);
        SCRATCH.with_borrow_mut(|scratch| multiply_band(groups[task / bands], band, scratch, finish));
    });
}

fn multiply_band(panels: &[Panel], band: Band, [widened, sums]: &mut [Aligned; 2], finish: Finish) {
    let Band { rows, columns, storage, .. } = band;
    let group = storage.affine().map_or(LINE, |affine| affine.group);
    let depth = columns.div_ceil(columns.div_ceil(DEPTH)).next_multiple_of(group);
    // An odd number of cache lines, so that the rows of a tile do not compete for the same sets.
    let (stride, panel_sums) = (depth | LINE, rows * panels[0].width);
    let (widened, sums) = (widened.reuse(rows * stride.max(panels[0].width)), sums.reuse(panels.len() * panel_sums));

    for first in (0..columns).step_by(depth) {
        let depth = depth.min(columns - first);
        vectorized(
            #[inline(always)]
            || {
                for (words, values) in band.words.chunks(band.row_words()).zip(widened.chunks_mut(stride)) {
                    storage.widen_part(words, columns, first, &mut values[..depth]);
                }
            },
        );
        for (panel, sums) in panels.iter().zip(sums.chunks_mut(panel_sums)) {
            let part = &panel.values[first * panel.width..][..depth * panel.width];
            let block = View::rows(widened, [rows, depth], stride);
            panel::multiply(block, part, &mut sums[..rows * panel.width], first > 0);
        }
    }
    for (panel, sums) in panels.iter().zip(sums.chunks(panel_sums)) {
        transpose(View::rows(sums, [rows, panel.tokens], panel.width), widened, rows);
        for (token, sums) in widened.chunks_mut(rows).take(panel.tokens).enumerate() {
            finish(panel.first_token + token, band.first_row, sums);
        }
    }
}
