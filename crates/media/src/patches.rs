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
    pub(crate) fn table(&self, channel: usize) -> [f32; 256] {
        std::array::from_fn(|byte| (byte as f32 * self.rescale - self.mean[channel]) / self.std[channel])
    }
}

impl Image {
    /// Returns the normalised squares of `side` pixels in row-major order. A remainder at the edges is dropped.
    ///
    /// Each square is laid out channel, row, column, as a `Conv2d` weight is, so a patch embedding is one matrix
    /// product. A `side` of zero, or one larger than the picture, gives no squares.
    pub fn patches(&self, side: usize, normalization: &Normalization) -> Vec<f32> {
        let [rows, columns] = [self.height, self.width].map(|length| length.checked_div(side).unwrap_or(0));
        let places: Vec<_> = (0..rows * columns).map(|index| [index / columns, index % columns]).collect();
        Self::patches_of(&[self], side, normalization, &places)
    }

    /// Returns the squares at these rows and columns of squares, through all `frames`. Each is laid out channel, frame,
    /// row, column, as a `Conv3d` weight is.
    ///
    /// # Panics
    /// If a square lies outside a frame.
    pub fn patches_of(frames: &[&Self], side: usize, normalization: &Normalization, places: &[[usize; 2]]) -> Vec<f32> {
        let tables: [_; CHANNELS] = std::array::from_fn(|channel| normalization.table(channel));
        let mut values = Vec::with_capacity(places.len() * CHANNELS * frames.len() * side * side);
        for &[row, column] in places {
            for (channel, table) in tables.iter().enumerate() {
                for frame in frames {
                    for line in
                        frame.pixels[row * side * frame.row_bytes()..].chunks_exact(frame.row_bytes()).take(side)
                    {
                        let pixels = &line.as_chunks::<CHANNELS>().0[column * side..][..side];
                        values.extend(pixels.iter().map(|pixel| table[usize::from(pixel[channel])]));
                    }
                }
            }
        }
        values
    }
}
