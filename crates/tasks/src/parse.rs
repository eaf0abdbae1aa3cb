//! Turns an answer into findings. Every oddity here is that of transformers' `post_process_generation`.

use crate::bins::to_pixels;
use crate::scan::{self, Token, is_space, strip};
use crate::task::Form;
use crate::{Findings, Labelled, ParseSettings, Parsed, Polygons, Task};

impl Task {
    /// Parses a decoded answer that still has its `<loc_N>`, `<sep>` and `<poly>` tokens, into pixels of a picture of
    /// `size`: its width and height. What is cut off or malformed is left out.
    pub fn parse(self, answer: &str, size: (usize, usize), settings: &ParseSettings) -> Parsed {
        let padded = answer.replace("<s>", "").replace("</s>", "");
        let text = padded.replace("<pad>", "");
        let findings = match self.form() {
            Form::Text => Findings::Text(strip(&padded).into()),
            Form::Quads => Findings::Quads(quads(&text, size, settings.smallest_text_area)),
            Form::LabelledBoxes => Findings::Boxes(boxes(&text, size, true, &[])),
            Form::BareBoxes => Findings::Boxes(boxes(&text, size, false, &[])),
            Form::GroundedBoxes => Findings::Boxes(boxes(&text, size, true, &settings.banned_phrases)),
            Form::BareMasks => Findings::Masks(masks(&text, size, false)),
            Form::BoxesOrMasks if answer.contains("<poly>") => {
                Findings::BoxesOrMasks { boxes: Vec::new(), masks: masks(&text, size, true) }
            }
            Form::BoxesOrMasks => Findings::BoxesOrMasks { boxes: boxes(&text, size, true, &[]), masks: Vec::new() },
        };
        Parsed { task: self, findings }
    }
}

fn pixels(tokens: &[Token], size: (usize, usize)) -> Vec<u32> {
    to_pixels(&tokens.iter().filter_map(|token| token.bin()).collect::<Vec<_>>(), size)
}

/// What stands before the first location or polygon. A line break in it or after it loses the whole run.
fn label(text: &str) -> Option<&str> {
    let end = [text.find("<loc_"), text.find("<poly>")].into_iter().flatten().min()?;
    let label = text[..end].trim_start_matches(is_space);
    (!label.contains('\n')).then(|| strip(label))
}

fn boxes(text: &str, size: (usize, usize), labelled: bool, banned: &[String]) -> Vec<Labelled<[u32; 4]>> {
    let mut boxes = Vec::new();
    for run in scan::runs(text, scan::location, labelled) {
        let Some(label) = label(run.text).filter(|label| !banned.iter().any(|phrase| phrase == label)) else {
            continue;
        };
        // Only the labels of boxes lose what is not ASCII.
        let label: String = label.chars().filter(char::is_ascii).collect();
        let sides = pixels(&run.tokens, size);
        boxes.extend(sides.as_chunks().0.iter().map(|&place| Labelled { label: label.clone(), place }));
    }
    boxes
}

fn masks(text: &str, size: (usize, usize), labelled: bool) -> Vec<Labelled<Polygons>> {
    let mut masks = Vec::new();
    for run in scan::runs(text, scan::polygon_token, labelled) {
        let Some(label) = label(scan::location(run.text).map_or(run.text, |(_, rest)| rest)) else { continue };
        for object in objects(&run.tokens) {
            let polygons = object.split(|&token| token == Token::Separator).filter_map(|part| {
                // Locations count only if a separator or the object's end follows them.
                let locations = part.rsplit(|token| token.bin().is_none()).next()?;
                (!locations.is_empty()).then(|| pixels(locations, size))
            });
            let place: Polygons = polygons.collect();
            if !place.is_empty() {
                masks.push(Labelled { label: label.into(), place });
            }
        }
    }
    masks
}

/// What stands between each `<poly>` and the next `</poly>`. A run that lacks either is one object.
fn objects(tokens: &[Token]) -> Vec<&[Token]> {
    if !(tokens.contains(&Token::Open) && tokens.contains(&Token::Close)) {
        return vec![tokens];
    }
    let closed = tokens.split_inclusive(|&token| token == Token::Close);
    let closed = closed.filter_map(|part| part.strip_suffix(&[Token::Close]));
    closed.filter_map(|part| part.splitn(2, |&token| token == Token::Open).nth(1)).collect()
}

/// Each stretch of one line that eight locations follow. It is never empty, and may hold tokens itself.
fn quads(text: &str, size: (usize, usize), smallest_area: f64) -> Vec<Labelled<[u32; 8]>> {
    let smallest = size.0 as f64 * size.1 as f64 * smallest_area;
    let mut quads = Vec::new();
    for mut line in text.split('\n') {
        while let Some((label, place, rest)) = first_quad(line, size) {
            if open_area(place) >= smallest {
                quads.push(Labelled { label: strip(label).into(), place });
            }
            line = rest;
        }
    }
    quads
}

fn first_quad(line: &str, size: (usize, usize)) -> Option<(&str, [u32; 8], &str)> {
    line.match_indices('<').filter(|&(start, _)| start > 0).find_map(|(start, _)| {
        let (tokens, rest) = scan::take(&line[start..], scan::location, 8);
        Some((&line[..start], pixels(&tokens, size).try_into().ok()?, rest))
    })
}

/// The shoelace formula without the edge that closes the shape, which transformers leaves out.
fn open_area(quad: [u32; 8]) -> f64 {
    let corners = quad.map(i128::from);
    let edges = corners.as_chunks::<2>().0.windows(2);
    edges.map(|edge| edge[0][0] * edge[1][1] - edge[1][0] * edge[0][1]).sum::<i128>().abs() as f64 / 2.0
}
