//! Finds the truncated files that their decoders would accept.

use image::ImageFormat;

const MARKER: u8 = 0xff;
const END_OF_IMAGE: u8 = 0xd9;

/// What to give the decoder, unless the file ends early. The JPEG decoder paints a missing part grey, and a WebP that
/// has lost its tail has lost its orientation.
pub(crate) fn complete(bytes: &[u8], format: ImageFormat) -> Option<&[u8]> {
    match format {
        ImageFormat::Jpeg => jpeg_is_complete(bytes).then_some(bytes),
        ImageFormat::WebP => complete_riff(bytes),
        _ => Some(bytes),
    }
}

/// The file to its stated end, if it and each chunk are as long as they say. The decoder allocates by those lengths.
fn complete_riff(bytes: &[u8]) -> Option<&[u8]> {
    let (body, _) = chunk(bytes)?;
    let mut rest = body.get(4..)?;
    while rest.len() >= 8 {
        rest = chunk(rest)?.1;
    }
    Some(&bytes[..8 + body.len()])
}

/// The content of the first chunk, and what follows its padding.
fn chunk(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (&[_, _, _, _, a, b, c, d], rest) = bytes.split_first_chunk()?;
    let (content, after) = rest.split_at_checked(u32::from_le_bytes([a, b, c, d]) as usize)?;
    Some((content, after.get(content.len() % 2..).unwrap_or_default()))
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
