//! Cuts a picture into the normalised squares that a vision transformer embeds.

use crate::pixels::{CHANNELS, Image};

/// Maps a byte of channel `c` to `(byte * rescale - mean[c]) / std[c]`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Normalization {
    /// The factor applied first, usually 1/255.
    pub rescale: f32,
    /// The mean of red, green and blue after rescaling.
    pub mean: [f32; 3],
    /// The standard deviation of red, green and blue after rescaling.
    pub std: [f32; 3],
}

impl Normalization {
    /// The result for every byte of one channel.
    fn table(&self, channel: usize) -> [f32; 256] {
        std::array::from_fn(|byte| (byte as f32 * self.rescale - self.mean[channel]) / self.std[channel])
    }
}

impl Image {
    /// Returns the normalised squares of `side` pixels in row-major order. A remainder at the edges is dropped.
    ///
    /// Each square is laid out channel, row, column, as a `Conv2d` weight is, so a patch embedding is one matrix
    /// product. A `side` of zero, or one larger than the picture, gives no squares.
    pub fn patches(&self, side: usize, normalization: &Normalization) -> Vec<f32> {
        if side == 0 || side > self.width.min(self.height) {
            return Vec::new();
        }
        let tables: [_; CHANNELS] = std::array::from_fn(|channel| normalization.table(channel));
        let (columns, rows) = (self.width / side, self.height / side);
        let mut values = Vec::with_capacity(rows * columns * CHANNELS * side * side);
        for band in self.pixels.chunks_exact(side * self.row_bytes()) {
            for column in 0..columns {
                for (channel, table) in tables.iter().enumerate() {
                    for row in band.chunks_exact(self.row_bytes()) {
                        let pixels = &row.as_chunks::<CHANNELS>().0[column * side..][..side];
                        values.extend(pixels.iter().map(|pixel| table[usize::from(pixel[channel])]));
                    }
                }
            }
        }
        values
    }
}
