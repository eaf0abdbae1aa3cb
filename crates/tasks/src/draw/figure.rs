//! Fits a mark's shape to the picture.

use tiny_skia::{Path, PathBuilder};

use super::colours::Colour;
use super::placement::Area;
use crate::{Mark, Shape};

/// A mark that is ready to be drawn.
pub(super) struct Figure<'a> {
    pub(super) label: &'a str,
    pub(super) colour: Colour,
    pub(super) is_filled: bool,
    /// The width of the outline.
    pub(super) line: f32,
    pub(super) path: Path,
    pub(super) points: Vec<[f32; 2]>,
    /// What the shape covers, with its outline.
    pub(super) bounds: Area,
}

impl Figure<'_> {
    /// Gives none for a shape with nothing to show.
    pub(super) fn new(mark: &Mark, colour: Colour, size: [f32; 2], line: f32) -> Option<Figure<'_>> {
        let mut outlines = match &mark.shape {
            &Shape::Box([left, top, right, bottom]) => {
                vec![vec![[left, top], [right, top], [right, bottom], [left, bottom]]]
            }
            Shape::Quad(corners) => vec![corners.to_vec()],
            Shape::Mask(outlines) => outlines.clone(),
        };
        outlines.retain(|outline| {
            let reach = Area::around(outline, 0.0);
            let is_seen = reach.right >= 0.0 && reach.bottom >= 0.0 && reach.left <= size[0] && reach.top <= size[1];
            is_seen && outline.as_flattened().iter().all(|coordinate| coordinate.is_finite())
        });

        // A thick line would hide a small thing.
        let reach = Area::around(&outlines.concat(), 0.0);
        let line = (reach.width().min(reach.height()) / 12.0).clamp(line / 2.0, line).ceil();
        let half = line / 2.0;

        let mut path = PathBuilder::new();
        for outline in &mut outlines {
            for point in outline.iter_mut() {
                // The whole line stays in the picture, and an upright one covers whole pixels.
                *point = [0, 1].map(|axis| (point[axis] - half).round().min(size[axis] - line).max(0.0) + half);
            }
            // Parts that run in one direction make no holes where they overlap.
            if twice_signed_area(outline) < 0.0 {
                outline.reverse();
            }
            let [x, y] = *outline.first()?;
            path.move_to(x, y);
            outline.iter().for_each(|&[x, y]| path.line_to(x, y));
            path.close();
        }
        let (points, is_filled) = (outlines.concat(), matches!(mark.shape, Shape::Mask(_)));
        let bounds = Area::around(&points, half);
        Some(Figure { label: &mark.label, colour, is_filled, line, path: path.finish()?, points, bounds })
    }
}

fn twice_signed_area(outline: &[[f32; 2]]) -> f32 {
    outline.iter().zip(outline.iter().cycle().skip(1)).map(|(a, b)| a[0] * b[1] - b[0] * a[1]).sum()
}
