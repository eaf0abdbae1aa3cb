//! Tells a file's format from its first bytes.

use image::ImageFormat;

use crate::MediaError;

/// How far into a file the marks of a PDF or an SVG are looked for.
const HEAD_BYTES: usize = 4096;

/// The format to decode `bytes` as, and its usual name.
pub(crate) fn format_of(bytes: &[u8]) -> Result<(ImageFormat, &'static str), MediaError> {
    if bytes.is_empty() {
        return Err(MediaError::Empty);
    }
    match image::guess_format(bytes) {
        Ok(format @ ImageFormat::Jpeg) => Ok((format, "JPEG")),
        Ok(format @ ImageFormat::Png) => Ok((format, "PNG")),
        Ok(format @ ImageFormat::WebP) => Ok((format, "WebP")),
        Ok(format @ ImageFormat::Gif) => Ok((format, "GIF")),
        Ok(format @ ImageFormat::Bmp) => Ok((format, "BMP")),
        Ok(format @ ImageFormat::Tiff) => Ok((format, "TIFF")),
        _ => Err(refusal(&bytes[..bytes.len().min(HEAD_BYTES)])),
    }
}

/// Names the formats that people commonly take for ordinary pictures.
fn refusal(head: &[u8]) -> MediaError {
    const CONVERT: &str = "convert the picture to JPEG or PNG";
    let has_brand = |wanted: &[&[u8; 4]]| brands(head).iter().any(|brand| wanted.contains(&brand));
    let text = String::from_utf8_lossy(head);
    let text = text.trim_start_matches('\u{feff}').trim_start();
    let (format, remedy) = if has_brand(&[b"avif", b"avis"]) {
        ("AVIF", CONVERT)
    } else if has_brand(&[b"heic", b"heix", b"hevc", b"hevx", b"mif1", b"msf1"]) {
        ("HEIC", CONVERT)
    } else if head.starts_with(b"\xff\x0a") || head.starts_with(b"\0\0\0\x0cJXL ") {
        ("JPEG XL", CONVERT)
    } else if text.starts_with("%PDF-") {
        ("PDF", "export each page as a PNG or JPEG")
    } else if ["<!doctype html", "<html"].iter().any(|mark| text.to_ascii_lowercase().starts_with(mark)) {
        ("HTML", "save the picture itself, not the page that shows it")
    } else if text.starts_with('<') && text.contains("<svg") {
        ("SVG", "export the drawing as a PNG")
    } else {
        return MediaError::UnknownFormat;
    };
    MediaError::UnsupportedFormat { format, remedy }
}

/// The four-byte words of an ISO media file's leading `ftyp` box, among which are all its brands.
fn brands(head: &[u8]) -> &[[u8; 4]] {
    match head.as_chunks().0 {
        [size, [b'f', b't', b'y', b'p'], words @ ..] => {
            let count = (u32::from_be_bytes(*size) as usize / 4).saturating_sub(2);
            &words[..count.min(words.len())]
        }
        _ => &[],
    }
}
