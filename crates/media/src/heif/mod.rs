//! HEIC and AVIF pictures.
//!
//! ffmpeg decodes their pixels, but the container is read here: before version 7 ffmpeg opens no HEIC file, and later
//! versions differ in whether they join a phone's tiles and turn the result.

mod items;
mod layer;

use image::DynamicImage;
use image::metadata::Orientation;

use self::items::{Fields, Items, Property};
use self::layer::Layer;
use crate::{MediaError, MediaLimits, flatten};

/// The primary picture, upright and on white. `format` names the file in refusals.
pub(crate) fn decode(file: &[u8], format: &'static str, limits: MediaLimits) -> Result<DynamicImage, MediaError> {
    let items = Items::read(file).ok_or_else(|| damaged(format))?;
    let primary = items.get(items.primary).ok_or_else(|| damaged(format))?;
    let size = primary.size().ok_or_else(|| damaged(format))?;
    limits.check_size("image", size)?;
    let decode_layer = |id| {
        let Some(layer) = Layer::of(&items, id, file.len()).filter(|layer| layer.size == size) else {
            let cause = "it is not one HEVC or AV1 picture, or an even grid of them".into();
            return Err(MediaError::UnsupportedVariant { format, cause });
        };
        limits.check_size("image's tile", layer.tile_size)?;
        layer.decode(format, limits)
    };
    let mut colours = decode_layer(items.primary)?;
    if let Some(id) = items.alpha() {
        let (alpha, is_premultiplied) = (decode_layer(id)?, items.is_premultiplied());
        for (value, alpha) in colours.iter_mut().zip(alpha.iter()) {
            *value =
                if is_premultiplied { value.saturating_add(255 - *alpha) } else { flatten::on_white(*value, *alpha) };
        }
    }
    // These properties say how the picture is shown. Its EXIF orientation only repeats them.
    let mut picture = DynamicImage::from(colours);
    let changes = [b"clap", b"irot", b"imir"];
    for property in primary.properties.iter().filter(|(name, _)| changes.contains(&name)).take(changes.len()) {
        transform(&mut picture, property).ok_or_else(|| damaged(format))?;
    }
    Ok(picture)
}

fn transform(picture: &mut DynamicImage, (name, content): &Property<'_>) -> Option<()> {
    use Orientation::{FlipHorizontal, FlipVertical, NoTransforms, Rotate90, Rotate180, Rotate270};
    let choice = content.first().map(|&byte| usize::from(byte));
    match name {
        b"irot" => picture.apply_orientation([NoTransforms, Rotate270, Rotate180, Rotate90][choice? & 3]),
        b"imir" => picture.apply_orientation([FlipVertical, FlipHorizontal][choice? & 1]),
        b"clap" => {
            // Four fractions: the size of what is kept, and how far its centre is from the picture's.
            let mut fields = Fields(content);
            let mut next = || Some(f64::from(fields.number(4)? as i32) / fields.number(4)? as f64);
            let [width, height, across, down] = [next()?, next()?, next()?, next()?];
            let start = |whole: u32, kept: f64, shift: f64| ((f64::from(whole) - kept) / 2.0 + shift) as u32;
            let (left, top) = (start(picture.width(), width, across), start(picture.height(), height, down));
            *picture = picture.crop_imm(left, top, width.round() as u32, height.round() as u32);
        }
        _ => {}
    }
    Some(())
}

fn damaged(format: &'static str) -> MediaError {
    MediaError::Damaged { format, cause: "its list of pictures is incomplete, or points past the end".into() }
}

fn needs_ffmpeg(format: &'static str, cause: &str) -> MediaError {
    MediaError::PictureNeedsFfmpeg { format, cause: cause.into() }
}
