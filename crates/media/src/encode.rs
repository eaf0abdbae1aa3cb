//! Encodes a picture file.

use std::io::Cursor;

use image::codecs::jpeg::JpegEncoder;
use image::{ExtendedColorType, ImageFormat};

use crate::{Image, MediaError};

/// High enough to keep thin coloured lines and small text clean.
const JPEG_QUALITY: u8 = 92;

/// A format that can be written.
struct Format {
    codec: ImageFormat,
    name: &'static str,
    longest_side: u32,
}

impl Image {
    /// Encodes the picture in the format that a file name's extension stands for: `png`, `jpg`, `jpeg`, `webp`, `gif`,
    /// `bmp`, `tif` or `tiff`, in any letter case and without the dot. Only JPEG and GIF lose detail.
    ///
    /// # Errors
    /// If the extension is another, or the picture is too large for the format.
    pub fn encode(&self, extension: &str) -> Result<Vec<u8>, MediaError> {
        let Format { codec, name: format, longest_side } = format_of(extension)?;
        let side = |length: usize| {
            u32::try_from(length).ok().filter(|&length| length <= longest_side).ok_or_else(|| {
                let cause = format!("it is {}x{}, and a side may be {longest_side} at most", self.width, self.height);
                MediaError::Unwritable { format, cause }
            })
        };
        let (width, height, colour) = (side(self.width)?, side(self.height)?, ExtendedColorType::Rgb8);

        let mut file = Cursor::new(Vec::new());
        let outcome = if codec == ImageFormat::Jpeg {
            JpegEncoder::new_with_quality(&mut file, JPEG_QUALITY).encode(&self.pixels, width, height, colour)
        } else {
            image::write_buffer_with_format(&mut file, &self.pixels, width, height, colour, codec)
        };
        outcome.map_err(|error| MediaError::Unwritable { format, cause: error.to_string() })?;
        Ok(file.into_inner())
    }

    /// Checks that [`encode`](Image::encode) knows an extension, before there is a picture to encode.
    ///
    /// # Errors
    /// If it does not.
    pub fn check_extension(extension: &str) -> Result<(), MediaError> {
        format_of(extension).map(drop)
    }
}

fn format_of(extension: &str) -> Result<Format, MediaError> {
    let (codec, name, longest_side) = match extension.to_ascii_lowercase().as_str() {
        "png" => (ImageFormat::Png, "PNG", i32::MAX as u32),
        "jpg" | "jpeg" => (ImageFormat::Jpeg, "JPEG", 65_535),
        "webp" => (ImageFormat::WebP, "WebP", 16_383),
        "gif" => (ImageFormat::Gif, "GIF", 65_535),
        "bmp" => (ImageFormat::Bmp, "BMP", 65_535),
        "tif" | "tiff" => (ImageFormat::Tiff, "TIFF", u32::MAX),
        _ => return Err(MediaError::UnknownExtension { extension: extension.into() }),
    };
    Ok(Format { codec, name, longest_side })
}
