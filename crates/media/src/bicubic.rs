//! Bicubic resizing of floats without antialiasing, as `torch.nn.functional.interpolate` does it.

use crate::pixels::CHANNELS;
use crate::{Image, Normalization};

/// The cubic's slope at a distance of one. Antialiased resizing uses -0.5.
const SLOPE: f32 = -0.75;

impl Image {
    /// Normalises the picture and then resizes it to `width` by `height`, laid out channel, row, column.
    ///
    /// Each value blends four by four pixels however much the picture shrinks, and is neither rounded nor clamped. This
    /// is torch's `interpolate` with `mode="bicubic"` and `align_corners=False`. A side of zero counts as one.
    pub fn resize_plain_bicubic(&self, width: usize, height: usize, normalization: &Normalization) -> Vec<f32> {
        let (columns, rows) = (taps(self.width, width.max(1)), taps(self.height, height.max(1)));
        let pixels = self.pixels.as_chunks::<CHANNELS>().0;
        let mut values = Vec::with_capacity(CHANNELS * rows.len() * columns.len());
        for channel in 0..CHANNELS {
            let table = normalization.table(channel);
            let at = |y: usize, x: usize| table[usize::from(pixels[y * self.width + x][channel])];
            for row in &rows {
                values.extend(columns.iter().map(|column| blend(row, |y| blend(column, |x| at(y, x)))));
            }
        }
        values
    }
}

/// Four places along one side of the source, each with its weight.
type Taps = [(usize, f32); 4];

fn blend(taps: &Taps, value: impl Fn(usize) -> f32) -> f32 {
    taps.iter().map(|&(place, weight)| weight * value(place)).sum()
}

/// The taps of each target place. Those past an edge repeat the edge.
fn taps(source: usize, target: usize) -> Vec<Taps> {
    let scale = source as f32 / target as f32;
    let around = |index: usize| {
        let centre = scale.mul_add(index as f32 + 0.5, -0.5);
        let places = [-1.0, 0.0, 1.0, 2.0].map(|offset| centre.floor() + offset);
        places.map(|place| ((place.max(0.0) as usize).min(source - 1), cubic((place - centre).abs())))
    };
    (0..target).map(around).collect()
}

/// Keys's convolution kernel, for distances up to two.
fn cubic(distance: f32) -> f32 {
    if distance <= 1.0 {
        ((SLOPE + 2.0) * distance - (SLOPE + 3.0)) * distance * distance + 1.0
    } else {
        SLOPE * (distance - 1.0) * (distance - 2.0) * (distance - 2.0)
    }
}
