//! What can be drawn on a picture.

use crate::scan::{self, strip};
use crate::{Findings, Labelled, Polygons};

/// A shape to draw, and the words to write beside it.
#[derive(Debug, Clone, PartialEq)]
pub struct Mark {
    /// It may be empty.
    pub label: String,
    /// Where the mark is.
    pub shape: Shape,
}

/// A part of a picture, in pixels from its top left corner. A point is x, then y.
#[derive(Debug, Clone, PartialEq)]
pub enum Shape {
    /// Left, top, right and bottom.
    Box([f32; 4]),
    /// Four corners, in order around the shape.
    Quad([[f32; 2]; 4]),
    /// The outlines of the parts of one object.
    Mask(Vec<Vec<[f32; 2]>>),
}

impl Shape {
    /// Two points are a box, four are a quadrilateral, and any other number are an outline.
    pub(crate) fn through(points: Vec<[f32; 2]>) -> Shape {
        match points[..] {
            [[left, top], [right, bottom]] => Shape::Box([left, top, right, bottom]),
            [a, b, c, d] => Shape::Quad([a, b, c, d]),
            _ => Shape::Mask(vec![points]),
        }
    }
}

impl Findings {
    pub(crate) fn marks(&self) -> Vec<Mark> {
        let list_boxes = |boxes| marks(boxes, |sides: &[u32; 4]| Shape::through(points(sides)));
        let list_masks =
            |masks| marks(masks, |parts: &Polygons| Shape::Mask(parts.iter().map(|p| points(p)).collect()));
        match self {
            Findings::Text(_) => Vec::new(),
            Findings::Boxes(boxes) => list_boxes(boxes),
            Findings::Quads(quads) => marks(quads, |corners| Shape::through(points(corners))),
            Findings::Masks(masks) => list_masks(masks),
            Findings::BoxesOrMasks { boxes, masks } => [list_boxes(boxes), list_masks(masks)].concat(),
        }
    }
}

fn marks<Place>(findings: &[Labelled<Place>], shape: impl Fn(&Place) -> Shape) -> Vec<Mark> {
    findings.iter().map(|found| Mark { label: without_tokens(&found.label), shape: shape(&found.place) }).collect()
}

/// Pairs a list of alternating x and y.
pub(crate) fn points(coordinates: &[u32]) -> Vec<[f32; 2]> {
    coordinates.as_chunks::<2>().0.iter().map(|point| point.map(|coordinate| coordinate as f32)).collect()
}

/// A text without the tokens of shapes, and without padding.
pub(crate) fn without_tokens(text: &str) -> String {
    let text = text.replace("<pad>", "");
    let (mut words, mut rest) = (String::new(), text.as_str());
    while let Some(character) = rest.chars().next() {
        if let Some((_, after)) = scan::polygon_token(rest) {
            rest = after;
        } else {
            words.push(character);
            rest = &rest[character.len_utf8()..];
        }
    }
    strip(&words).into()
}

/// A label with one space for each run of white space and control characters.
pub(crate) fn one_line(label: &str) -> String {
    let words = label.split(|character: char| character.is_whitespace() || character.is_control());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}
