//! Sets a label in type.

use ab_glyph::{Font, FontRef, OutlineCurve, Point};
use tiny_skia::{Path, PathBuilder, Rect, Transform};

use super::canvas::Canvas;
use super::colours::{Colour, ink_on};
use super::placement::Area;
use crate::mark::one_line;

/// The height in pixels of the smallest line of text that is easy to read.
pub(super) const SMALLEST_TEXT: f32 = 13.0;

/// The most characters of a label that are drawn.
const LONGEST: usize = 60;

/// One line of text on a plate.
pub(super) struct Label {
    /// The plate's width and height, in whole pixels.
    pub(super) size: [f32; 2],
    /// The letters, from the plate's top left corner.
    letters: Path,
    /// How much the letters are thickened.
    weight: f32,
}

impl Label {
    /// Gives none for a blank text, and for a picture with no room for a few letters.
    pub(super) fn new(text: &str, height: f32, picture: [f32; 2]) -> Option<Label> {
        let font = FontRef::try_from_slice(epaint_default_fonts::HACK_REGULAR).ok()?;
        let height = height.min(picture[0] / 8.0).min(picture[1] / 4.0).max(SMALLEST_TEXT);
        let scale = height / font.height_unscaled();
        // Every letter of this font is equally wide. Whole pixels keep small ones sharp.
        let advance = (font.h_advance_unscaled(font.glyph_id('m')) * scale).round();
        let margin = [(height * 0.25).round(), (height * 0.08).round()];
        let plate_height = height.round() + 2.0 * margin[1];

        let room = (((picture[0] - 2.0 * margin[0]) / advance) as usize).min(LONGEST);
        if room < 4 || plate_height * 2.0 > picture[1] {
            return None;
        }
        let mut characters: Vec<_> = one_line(text).chars().take(room + 1).collect();
        if characters.len() > room {
            characters.splice(room - 1.., ['…']);
        }

        let baseline = (margin[1] + font.ascent_unscaled() * scale).round();
        let mut letters = PathBuilder::new();
        for (index, &character) in characters.iter().enumerate() {
            let Some(outline) = font.outline(font.glyph_id(character)) else { continue };
            let left = margin[0] + index as f32 * advance;
            trace(&mut letters, &outline.curves, |point| [left + point.x * scale, baseline - point.y * scale]);
        }
        let size = [characters.len() as f32 * advance + 2.0 * margin[0], plate_height];
        Some(Label { size, letters: letters.finish()?, weight: height * 0.025 })
    }

    pub(super) fn draw(self, canvas: &mut Canvas, area: Area, colour: Colour) {
        if let Some(plate) = Rect::from_ltrb(area.left, area.top, area.right, area.bottom)
            && let Some(letters) = self.letters.transform(Transform::from_translate(area.left, area.top))
        {
            canvas.fill(&PathBuilder::from_rect(plate), colour, 1.0);
            canvas.fill(&letters, ink_on(colour), 1.0);
            canvas.stroke(&letters, ink_on(colour), 1.0, self.weight);
        }
    }
}

/// Adds a letter's curves to a path. A curve that does not begin where the last ended begins a new contour.
fn trace(path: &mut PathBuilder, curves: &[OutlineCurve], place: impl Fn(Point) -> [f32; 2]) {
    let mut pen = None;
    for curve in curves {
        let (OutlineCurve::Line(start, end)
        | OutlineCurve::Quad(start, _, end)
        | OutlineCurve::Cubic(start, _, _, end)) = *curve;
        if pen.replace(end) != Some(start) {
            let [x, y] = place(start);
            path.close();
            path.move_to(x, y);
        }
        let [x, y] = place(end);
        match *curve {
            OutlineCurve::Line(..) => path.line_to(x, y),
            OutlineCurve::Quad(_, control, _) => path.quad_to(place(control)[0], place(control)[1], x, y),
            OutlineCurve::Cubic(_, a, b, _) => path.cubic_to(place(a)[0], place(a)[1], place(b)[0], place(b)[1], x, y),
        }
    }
    path.close();
}
