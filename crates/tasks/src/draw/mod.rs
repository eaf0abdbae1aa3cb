//! Draws marks on a picture.

mod canvas;
mod colours;
mod figure;
mod lettering;
mod placement;

use ocellus_media::Image;

use self::canvas::Canvas;
use self::figure::Figure;
use self::lettering::{Label, SMALLEST_TEXT};
use crate::Mark;

/// How much of a mask's colour covers the picture.
const MASK_OPACITY: f32 = 0.4;

/// How dark the rim is that sets a line off from a background of its own colour.
const RIM_OPACITY: f32 = 0.45;

/// A copy of a picture with the marks drawn on it.
///
/// Marks of one label share a colour, and each unlabelled one has its own. Lines and text grow with the picture. A
/// label that is too long is shortened, and one that finds no room is left out. The font has Latin, Greek and Cyrillic
/// letters. A shape is pressed into the picture; one wholly outside it or not finite is left out.
#[must_use]
pub fn annotate(image: &Image, marks: &[Mark]) -> Image {
    draw(image, marks).unwrap_or_else(|| image.clone())
}

/// Gives none if there is nothing to draw, or the picture is over 500 million pixels wide.
fn draw(image: &Image, marks: &[Mark]) -> Option<Image> {
    let size = [image.width() as f32, image.height() as f32];
    let extent = (size[0] * size[1]).sqrt();
    let line = (extent / 280.0).min(size[0].min(size[1]) / 16.0).ceil();
    let text = (extent / 36.0).max(SMALLEST_TEXT);

    let figures = marks.iter().zip(colours::of_marks(marks));
    let mut figures: Vec<_> = figures.filter_map(|(mark, colour)| Figure::new(mark, colour, size, line)).collect();
    if figures.is_empty() {
        return None;
    }
    // The small are drawn last, so that the large do not hide them.
    figures.sort_by(|a, b| b.bounds.area().total_cmp(&a.bounds.area()));

    let mut canvas = Canvas::new(image)?;
    for figure in figures.iter().filter(|figure| figure.is_filled) {
        canvas.fill(&figure.path, figure.colour, MASK_OPACITY);
    }
    for figure in &figures {
        canvas.stroke(&figure.path, [0; 3], RIM_OPACITY, figure.line * 1.5 + 0.5);
        canvas.stroke(&figure.path, figure.colour, 1.0, figure.line);
    }
    let mut taken = Vec::new();
    for figure in figures.iter().rev() {
        // A small thing, such as a line of print, gets small letters.
        let height = (figure.bounds.height() * 0.8).clamp((text * 0.55).max(SMALLEST_TEXT), text);
        let Some(label) = Label::new(figure.label, height, size) else { continue };
        let Some(area) = placement::choose(label.size, figure, &figures, &taken, size) else { continue };
        label.draw(&mut canvas, area, figure.colour);
        taken.push(area);
    }
    canvas.into_image()
}
