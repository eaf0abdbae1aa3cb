//! The pixels that are drawn on.

use ocellus_media::Image;
use tiny_skia::{FillRule, LineCap, Paint, Path, Pixmap, Stroke, Transform};

use super::colours::Colour;

/// An opaque picture with the fourth byte that tiny-skia needs.
pub(super) struct Canvas(Pixmap);

impl Canvas {
    pub(super) fn new(image: &Image) -> Option<Canvas> {
        let mut pixmap = Pixmap::new(image.width().try_into().ok()?, image.height().try_into().ok()?)?;
        let targets = pixmap.data_mut().as_chunks_mut().0;
        for (target, &[red, green, blue]) in targets.iter_mut().zip(image.pixels().as_chunks().0) {
            *target = [red, green, blue, u8::MAX];
        }
        Some(Canvas(pixmap))
    }

    pub(super) fn fill(&mut self, path: &Path, colour: Colour, opacity: f32) {
        self.0.fill_path(path, &paint(colour, opacity), FillRule::Winding, Transform::identity(), None);
    }

    pub(super) fn stroke(&mut self, path: &Path, colour: Colour, opacity: f32, width: f32) {
        // tiny-skia draws a line of at most one pixel by a rougher method, which blurs it.
        let stroke = Stroke { width, miter_limit: 1.5, line_cap: LineCap::Square, ..Stroke::default() };
        if let Some(outline) = path.stroke(&stroke, 1.0) {
            self.fill(&outline, colour, opacity);
        }
    }

    /// Drops the fourth bytes in place, since a photograph may take most of a gigabyte.
    pub(super) fn into_image(self) -> Option<Image> {
        let (width, height) = (self.0.width() as usize, self.0.height() as usize);
        let mut bytes = self.0.take();
        for pixel in 0..width * height {
            bytes.copy_within(pixel * 4..pixel * 4 + 3, pixel * 3);
        }
        bytes.truncate(width * height * 3);
        Image::from_rgb(width, height, bytes).ok()
    }
}

fn paint([red, green, blue]: Colour, opacity: f32) -> Paint<'static> {
    let mut paint = Paint::default();
    paint.set_color_rgba8(red, green, blue, (opacity * 255.0).round() as u8);
    paint
}
