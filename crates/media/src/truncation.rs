//! Finds the truncated files that their decoders would accept.

use image::ImageFormat;

const MARKER: u8 = 0xff;
const END_OF_IMAGE: u8 = 0xd9;

/// The JPEG decoder paints a missing part grey, and a WebP that has lost its tail has lost its orientation.
pub(crate) fn ends_early(bytes: &[u8], format: ImageFormat) -> bool {
    match format {
        ImageFormat::Jpeg => !jpeg_is_complete(bytes),
        ImageFormat::WebP => !riff_is_complete(bytes),
        _ => false,
    }
}

/// Whether the file is as long as its header says.
fn riff_is_complete(bytes: &[u8]) -> bool {
    match bytes.split_first_chunk() {
        Some((&[_, _, _, _, a, b, c, d], body)) => body.len() >= u32::from_le_bytes([a, b, c, d]) as usize,
        None => false,
    }
}

/// Whether the main picture reaches its end marker.
///
/// Segments are stepped over by their lengths, because an EXIF thumbnail holds an end marker of its own. Whatever
/// follows the end, such as a phone's motion clip, is ignored.
fn jpeg_is_complete(mut bytes: &[u8]) -> bool {
    while let Some(marker) = bytes.iter().position(|&byte| byte == MARKER) {
        bytes = &bytes[marker + 1..];
        match *bytes {
            [END_OF_IMAGE, ..] => return true,
            // An escaped data byte, padding, or a marker without a segment.
            [0x00 | 0x01 | 0xd0..=0xd8 | MARKER, ..] => {}
            [_, high, low, ..] => {
                bytes = bytes.get(1 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default();
            }
            _ => return false,
        }
    }
    false
}
