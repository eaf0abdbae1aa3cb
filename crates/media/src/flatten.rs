//! Reduces every colour layout to opaque 8-bit RGB.

use image::DynamicImage;

use crate::pixels::CHANNELS;

/// The picture's RGB bytes, with transparent pixels laid on white.
pub(crate) fn to_rgb(picture: DynamicImage) -> Vec<u8> {
    let channels = usize::from(picture.color().channel_count());
    if let Some(samples) = picture.as_flat_samples_u16() {
        // Pillow keeps the high byte of a 16-bit colour; it does not round.
        return flatten(samples.samples, channels, |sample| (sample >> 8) as u8);
    }
    if let Some(samples) = picture.as_flat_samples_f32() {
        return flatten(samples.samples, channels, |sample| (sample * 255.0).round() as u8);
    }
    match picture {
        DynamicImage::ImageRgb8(rgb) => rgb.into_raw(),
        other => flatten(other.as_bytes(), channels, |sample| sample),
    }
}

fn flatten<Sample: Copy>(samples: &[Sample], channels: usize, to_byte: impl Fn(Sample) -> u8) -> Vec<u8> {
    let (is_grey, has_alpha) = (channels < CHANNELS, channels.is_multiple_of(2));
    let mut rgb = Vec::with_capacity(samples.len() / channels * CHANNELS);
    for pixel in samples.chunks_exact(channels) {
        let colour = if is_grey { [pixel[0]; CHANNELS] } else { [pixel[0], pixel[1], pixel[2]] };
        let alpha = if has_alpha { to_byte(pixel[channels - 1]) } else { u8::MAX };
        rgb.extend(colour.map(|sample| on_white(to_byte(sample), alpha)));
    }
    rgb
}

/// The nearest byte to the exact blend, which is what Pillow's `alpha_composite` gives on an opaque background.
pub(crate) fn on_white(value: u8, alpha: u8) -> u8 {
    let darkness = u16::from(255 - value) * u16::from(alpha);
    255 - ((darkness + 127) / 255) as u8
}
