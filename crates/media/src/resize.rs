//! Antialiased resizing, equal byte for byte to torchvision's on `uint8` tensors, or to Pillow's.
//!
//! Both passes blend lines of adjacent bytes with one weight a line, which vectorises on every target. The vertical
//! pass has such lines already. The horizontal pass makes them by transposing a strip of rows at a time.

use crate::filter::{Filter, Fixed, Window, Windows};
use crate::pixels::{CHANNELS, Image};

/// The rows that the horizontal pass transposes together.
const STRIP_ROWS: usize = 64;

impl Image {
    /// Resizes to exactly `width` by `height`. A side of zero counts as one.
    ///
    /// The width changes first, and the pixels are rounded to bytes between the two passes.
    #[must_use]
    pub fn resize(&self, width: usize, height: usize, filter: Filter) -> Image {
        self.resize_with::<i16>(width, height, filter)
    }

    /// The same with Pillow's finer weights, which are slower and change some pixels by one.
    #[must_use]
    pub fn resize_as_pillow(&self, width: usize, height: usize, filter: Filter) -> Image {
        self.resize_with::<i32>(width, height, filter)
    }

    fn resize_with<W: Fixed>(&self, width: usize, height: usize, filter: Filter) -> Image {
        let (width, height) = (width.max(1), height.max(1));
        match (width == self.width, height == self.height) {
            (true, true) => self.clone(),
            (true, false) => self.with_height::<W>(height, filter),
            (false, true) => self.with_width::<W>(width, filter),
            (false, false) => self.with_width::<W>(width, filter).with_height::<W>(height, filter),
        }
    }

    fn with_height<W: Fixed>(&self, height: usize, filter: Filter) -> Image {
        let mut pixels = vec![0; height * self.row_bytes()];
        resample_lines(&self.pixels, self.row_bytes(), &Windows::<W>::new(self.height, height, filter), &mut pixels);
        Image { width: self.width, height, pixels: pixels.into() }
    }

    fn with_width<W: Fixed>(&self, width: usize, filter: Filter) -> Image {
        let windows = Windows::<W>::new(self.width, width, filter);
        let mut pixels = vec![0; width * self.height * CHANNELS];
        let (mut columns, mut blended) = (Vec::new(), Vec::new());
        let strips = self.pixels.chunks(STRIP_ROWS * self.row_bytes());
        for (source, target) in strips.zip(pixels.chunks_mut(STRIP_ROWS * width * CHANNELS)) {
            let rows = source.len() / self.row_bytes();
            columns.resize(source.len(), 0);
            blended.resize(target.len(), 0);
            transpose(source, self.width, &mut columns);
            resample_lines(&columns, rows * CHANNELS, &windows, &mut blended);
            transpose(&blended, rows, target);
        }
        Image { width, height: self.height, pixels: pixels.into() }
    }
}

/// Writes the columns of `source`, which is `width` pixels wide, as the rows of `target`.
pub(crate) fn transpose(source: &[u8], width: usize, target: &mut [u8]) {
    let (source, target) = (source.as_chunks::<CHANNELS>().0, target.as_chunks_mut::<CHANNELS>().0);
    for (column, line) in target.chunks_exact_mut(source.len() / width).enumerate() {
        for (pixel, row) in line.iter_mut().zip(source.chunks_exact(width)) {
            *pixel = row[column];
        }
    }
}

/// Makes each line of `target` the blend of its window of lines in `source`.
fn resample_lines(source: &[u8], line_bytes: usize, windows: &Windows<impl Fixed>, target: &mut [u8]) {
    let mut sums = vec![0; line_bytes];
    for (line, window) in target.chunks_exact_mut(line_bytes).zip(&windows.windows) {
        sums.fill(1 << (windows.precision - 1));
        accumulate(source, window, &mut sums);
        for (byte, sum) in line.iter_mut().zip(&sums) {
            *byte = (sum >> windows.precision).clamp(0, 255) as u8;
        }
    }
}

/// Adds the window's weighted lines to `sums`, two at a time to halve the trips through `sums`.
fn accumulate<W: Fixed>(source: &[u8], window: &Window<W>, sums: &mut [i32]) {
    let line_bytes = sums.len();
    let lines = &source[window.start * line_bytes..][..window.weights.len() * line_bytes];
    let product = |byte: u8, weight: W| i32::from(byte) * weight.into();
    for (pair, weights) in lines.chunks(2 * line_bytes).zip(window.weights.chunks(2)) {
        let (first, second) = (&pair[..line_bytes], &pair[pair.len() - line_bytes..]);
        let (first_weight, second_weight) = (weights[0], weights.get(1).copied().unwrap_or_default());
        for ((sum, &a), &b) in sums.iter_mut().zip(first).zip(second) {
            *sum += product(a, first_weight) + product(b, second_weight);
        }
    }
}
