//! The picture type.

use std::fmt;
use std::sync::Arc;

use crate::{MediaError, resize};

/// Red, green and blue.
pub(crate) const CHANNELS: usize = 3;

/// An upright, opaque picture of 8-bit RGB pixels. It always has at least one pixel, and clones share theirs.
#[derive(Clone, PartialEq, Eq)]
pub struct Image {
    pub(crate) width: usize,
    pub(crate) height: usize,
    pub(crate) pixels: Arc<Vec<u8>>,
}

impl Image {
    /// Wraps pixels given row by row from the top, three bytes each.
    ///
    /// # Errors
    /// If a side is zero, or `pixels` does not hold exactly `width * height * 3` bytes.
    pub fn from_rgb(width: usize, height: usize, pixels: Vec<u8>) -> Result<Image, MediaError> {
        if width == 0 || height == 0 {
            return Err(MediaError::NoPixels { width, height });
        }
        if width.checked_mul(height).and_then(|count| count.checked_mul(CHANNELS)) != Some(pixels.len()) {
            return Err(MediaError::WrongLength { width, height, length: pixels.len() });
        }
        Ok(Image { width, height, pixels: Arc::new(pixels) })
    }

    /// The number of columns.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The number of rows.
    pub fn height(&self) -> usize {
        self.height
    }

    /// The pixels, row by row from the top, three bytes each.
    pub fn pixels(&self) -> &[u8] {
        &self.pixels
    }

    /// Copies a rectangle. One that passes an edge is cut there, and keeps at least the nearest row and column.
    #[must_use]
    pub fn crop(&self, left: usize, top: usize, width: usize, height: usize) -> Image {
        let (left, top) = (left.min(self.width - 1), top.min(self.height - 1));
        let (width, height) = (width.clamp(1, self.width - left), height.clamp(1, self.height - top));
        let mut pixels = Vec::with_capacity(width * height * CHANNELS);
        for row in self.pixels.chunks_exact(self.row_bytes()).skip(top).take(height) {
            pixels.extend_from_slice(&row[left * CHANNELS..][..width * CHANNELS]);
        }
        Image { width, height, pixels: Arc::new(pixels) }
    }

    /// Places the picture on a canvas of `width` by `height` and of the colour `fill`, with its corner at `left` and
    /// `top`. What passes an edge is cut there. A side of zero counts as one.
    #[must_use]
    pub fn padded(&self, left: usize, top: usize, width: usize, height: usize, fill: [u8; 3]) -> Image {
        let (width, height) = (width.max(1), height.max(1));
        let mut pixels = fill.repeat(width * height);
        let lines = pixels.chunks_exact_mut(width * CHANNELS).skip(top);
        for (line, row) in lines.zip(self.pixels.chunks_exact(self.row_bytes())) {
            let line = &mut line[left.min(width) * CHANNELS..];
            let length = line.len().min(row.len());
            line[..length].copy_from_slice(&row[..length]);
        }
        Image { width, height, pixels: Arc::new(pixels) }
    }

    /// Turns rows into columns, which mirrors the picture in the diagonal through its top left corner.
    #[must_use]
    pub fn transposed(&self) -> Image {
        let mut pixels = vec![0; self.pixels.len()];
        resize::transpose(&self.pixels, self.width, &mut pixels);
        Image { width: self.height, height: self.width, pixels: Arc::new(pixels) }
    }

    pub(crate) fn row_bytes(&self) -> usize {
        self.width * CHANNELS
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Image({}x{})", self.width, self.height)
    }
}
