//! Finds the boxes and quadrilaterals in an answer of Qwen2-VL.

use crate::{Mark, Shape};

/// The coordinate of the picture's right and bottom edges.
const EDGE: f32 = 1000.0;

const NAME_START: &str = "<|object_ref_start|>";
const NAME_END: &str = "<|object_ref_end|>";
const BOX_START: &str = "<|box_start|>";
const QUAD_START: &str = "<|quad_start|>";
const SHAPE_MARKERS: [&str; 4] = [BOX_START, "<|box_end|>", QUAD_START, "<|quad_end|>"];

/// The shapes in an answer of Qwen2-VL, in pixels of a picture of `size`: its width and height.
///
/// A box is `(x1,y1),(x2,y2)` and a quadrilateral has four such points, in thousandths of the picture's sides. The
/// label is what stands between the `object_ref` markers. Where decoding dropped the markers, it is the words before
/// the shape, back to the start of the sentence. Shapes with no words between them share a label.
pub fn qwen_marks(text: &str, size: (usize, usize)) -> Vec<Mark> {
    let (mut marks, mut label) = (Vec::new(), String::new());
    let (mut words_start, mut position) = (0, 0);
    while let Some(offset) = text[position..].find('(') {
        let start = position + offset;
        let (points, rest) = points(&text[start..]);
        if points.is_empty() {
            position = start + 1;
            continue;
        }
        let before = text[words_start..start].trim_end();
        label = name(before).unwrap_or(label);
        position = text.len() - rest.len();
        words_start = position;

        // Without a marker, numbers beyond the edge are something else than a place.
        let is_place = SHAPE_MARKERS.iter().any(|marker| before.ends_with(marker))
            || points.as_flattened().iter().all(|&coordinate| coordinate <= EDGE);
        let is_whole = points.len() == 4 || (points.len() == 2 && !before.ends_with(QUAD_START));
        if is_place && is_whole {
            let scale = |coordinate: f32, side: usize| coordinate.min(EDGE) * side as f32 / EDGE;
            let pixels = points.into_iter().map(|[x, y]| [scale(x, size.0), scale(y, size.1)]).collect();
            marks.push(Mark { label: label.clone(), shape: Shape::through(pixels) });
        }
    }
    marks
}

/// Reads points with commas between them, and gives the text after the last.
fn points(text: &str) -> (Vec<[f32; 2]>, &str) {
    let (mut points, mut rest, mut next) = (Vec::new(), text, Some(text));
    while let Some((point, after)) = next.and_then(point) {
        points.push(point);
        rest = after;
        next = after.strip_prefix(',').map(|text| text.trim_start_matches(' '));
    }
    (points, rest)
}

fn point(text: &str) -> Option<([f32; 2], &str)> {
    let (x, rest) = number(text.strip_prefix('(')?)?;
    let (y, rest) = number(rest.strip_prefix(',')?)?;
    Some(([x, y], rest.strip_prefix(')')?))
}

fn number(text: &str) -> Option<(f32, &str)> {
    let text = text.trim_start_matches(' ');
    let rest = text.trim_start_matches(|character: char| character.is_ascii_digit());
    Some((text[..text.len() - rest.len()].parse().ok()?, rest))
}

/// The name that ends a stretch of text, if it has words.
fn name(before: &str) -> Option<String> {
    if let Some((start, _)) = before.rsplit_once(NAME_END) {
        return Some(start.rsplit(NAME_START).next()?.trim().into());
    }
    let words = SHAPE_MARKERS.iter().fold(before.to_owned(), |words, marker| words.replace(marker, ""));
    let is_filler = |character: char| character.is_whitespace() || ",;:.-*[]".contains(character);
    let words = words.trim_end_matches(is_filler);
    let sentence = ["\n", ". ", "! ", "? ", "。"].iter().filter_map(|end| words.rsplit(end).next());
    let name = sentence.min_by_key(|sentence| sentence.len())?.trim_start_matches(is_filler);
    (!name.is_empty()).then(|| name.into())
}
