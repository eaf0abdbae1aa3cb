//! Decodes a picture file.

use std::io::Cursor;

use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, Limits};

use crate::{Image, MediaError, MediaLimits, flatten, sniff, truncation};

/// Up to this size, a picture's depth does not matter.
const FREE_BYTES: u64 = 1 << 30;

/// A deeper picture that is larger than `FREE_BYTES` counts as one pixel for each of these.
const PIXEL_BYTES: u64 = 4;

/// What a decoder may take for metadata, beside a multiple of the pixels.
const SPARE_BYTES: u64 = 256 << 20;

impl Image {
    /// Decodes a JPEG, PNG, WebP, GIF, BMP or TIFF file, told apart by its content. Outside a browser, HEIC and AVIF
    /// files are decoded too, by the `ffmpeg` on `PATH`.
    ///
    /// The EXIF orientation is applied and transparent pixels are laid on white. An animation gives its first frame.
    /// Colour profiles are ignored, as they are when models are trained.
    ///
    /// # Errors
    /// If the file is of another format, truncated or damaged, or declares more pixels than [`MediaLimits`] allow.
    pub fn decode(bytes: &[u8]) -> Result<Image, MediaError> {
        Self::decode_within(bytes, MediaLimits::DEFAULT)
    }

    /// [`Image::decode`] with other limits.
    pub fn decode_within(bytes: &[u8], limits: MediaLimits) -> Result<Image, MediaError> {
        let picture = match sniff::format_of(bytes) {
            #[cfg(not(target_family = "wasm"))]
            Err(MediaError::UnsupportedFormat { format: name @ ("AVIF" | "HEIC"), .. }) => {
                crate::heif::decode(bytes, name, limits)?
            }
            Err(error) => return Err(error),
            Ok((format, name)) => upright(bytes, format, name, limits)?,
        };
        Image::from_rgb(picture.width() as usize, picture.height() as usize, flatten::to_rgb(picture))
    }
}

fn upright(
    bytes: &[u8],
    format: ImageFormat,
    name: &'static str,
    limits: MediaLimits,
) -> Result<DynamicImage, MediaError> {
    let bytes = truncation::complete(bytes, format)
        .ok_or_else(|| MediaError::Damaged { format: name, cause: "the file ends early".into() })?;
    let explain = |error| explain(error, name);
    let mut decoder = ImageReader::with_format(Cursor::new(bytes), format).into_decoder().map_err(explain)?;
    check_size(&decoder, limits)?;

    // A TIFF of one strip is held as it is stored and as it is decoded, perhaps with a fourth channel.
    let mut allowance = Limits::default();
    allowance.max_alloc = Some(decoder.total_bytes().saturating_mul(3).saturating_add(SPARE_BYTES));
    decoder.set_limits(allowance).map_err(explain)?;

    // Unreadable metadata is no reason to refuse readable pixels.
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let mut picture = DynamicImage::from_decoder(decoder).map_err(explain)?;
    picture.apply_orientation(orientation);
    Ok(picture)
}

/// Judges the header alone, before any pixel is allocated.
fn check_size(decoder: &impl ImageDecoder, limits: MediaLimits) -> Result<(), MediaError> {
    let (width, height) = decoder.dimensions();
    let (width, height) = (width as usize, height as usize);
    if width == 0 || height == 0 {
        return Err(MediaError::NoPixels { width, height });
    }
    limits.check_size("image", [width, height])?;
    let bytes = decoder.total_bytes();
    if bytes > limits.pixels().saturating_mul(PIXEL_BYTES).max(FREE_BYTES) {
        let counted = bytes.div_ceil(PIXEL_BYTES * 1_000_000);
        let found = format!("the image is {width}x{height}, and with its depth counts as {counted} megapixels");
        return Err(limits.too_large(found));
    }
    Ok(())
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
