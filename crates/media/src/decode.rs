//! Decodes a picture file.

use std::io::Cursor;

use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageError, ImageReader, Limits};

use crate::{Image, MediaError, flatten, sniff, truncation};

/// Admits the 200-megapixel photographs of phones.
pub(crate) const MAX_MEGAPIXELS: usize = 220;

/// The most that a decoder may allocate. It holds the largest 8-bit picture, alpha included.
const MAX_DECODED_BYTES: u64 = 1 << 30;

impl Image {
    /// Decodes a JPEG, PNG, WebP, GIF, BMP or TIFF file, told apart by its content.
    ///
    /// The EXIF orientation is applied and transparent pixels are laid on white. An animation gives its first frame.
    /// Colour profiles are ignored, as they are when models are trained.
    ///
    /// # Errors
    /// If the file is of another format, truncated or damaged, or declares more than 220 megapixels.
    pub fn decode(bytes: &[u8]) -> Result<Image, MediaError> {
        let (format, name) = sniff::format_of(bytes)?;
        if truncation::ends_early(bytes, format) {
            return Err(MediaError::Damaged { format: name, cause: "the file ends early".into() });
        }
        let explain = |error| explain(error, name);

        let mut limits = Limits::default();
        limits.max_alloc = Some(MAX_DECODED_BYTES);
        let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
        reader.limits(limits);
        let mut decoder = reader.into_decoder().map_err(explain)?;
        check_size(&decoder)?;

        // Unreadable metadata is no reason to refuse readable pixels.
        let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
        let mut picture = DynamicImage::from_decoder(decoder).map_err(explain)?;
        picture.apply_orientation(orientation);
        Image::from_rgb(picture.width() as usize, picture.height() as usize, flatten::to_rgb(picture))
    }
}

/// Judges the header alone, before any pixel is allocated.
fn check_size(decoder: &impl ImageDecoder) -> Result<(), MediaError> {
    let (width, height) = decoder.dimensions();
    let (width, height) = (width as usize, height as usize);
    if width == 0 || height == 0 {
        Err(MediaError::NoPixels { width, height })
    } else if width.saturating_mul(height) > MAX_MEGAPIXELS * 1_000_000 {
        Err(MediaError::TooManyPixels { width, height, max_megapixels: MAX_MEGAPIXELS })
    } else if decoder.total_bytes() > MAX_DECODED_BYTES {
        Err(MediaError::TooMuchMemory)
    } else {
        Ok(())
    }
}

fn explain(error: ImageError, format: &'static str) -> MediaError {
    let one_line = |text: String| text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase();
    let innermost = std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string);
    match error {
        ImageError::Limits(_) => MediaError::TooMuchMemory,
        ImageError::Unsupported(_) => MediaError::UnsupportedVariant { format, cause: one_line(innermost) },
        _ => MediaError::Damaged { format, cause: one_line(innermost) },
    }
}
