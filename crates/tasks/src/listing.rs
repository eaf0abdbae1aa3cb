//! Writes a parsed answer for a person.

use std::fmt;

use crate::error::commas;
use crate::mark::{one_line, without_tokens};
use crate::task::Input;
use crate::{Findings, Labelled, Parsed, Polygons};

/// The most points of a mask that are written out.
const MOST_POINTS: usize = 6;

/// One finding a line, with no line break at the end. A box is written as a region is typed: `x1,y1,x2,y2`.
impl fmt::Display for Parsed {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list_boxes = |boxes| lines(boxes, |sides: &[u32; 4]| format!("box {}", commas(sides)));
        let list = match &self.findings {
            // The model repeats the locations of a region after what it says of it.
            Findings::Text(text) if self.task.input() == Input::Region => without_tokens(text),
            Findings::Text(text) => text.clone(),
            Findings::Boxes(boxes) => list_boxes(boxes).join("\n"),
            Findings::Quads(quads) => lines(quads, |corners| format!("corners {}", points(corners))).join("\n"),
            Findings::Masks(masks) => lines(masks, mask).join("\n"),
            Findings::BoxesOrMasks { boxes, masks } => [list_boxes(boxes), lines(masks, mask)].concat().join("\n"),
        };
        formatter.write_str(if list.is_empty() { "Nothing was found." } else { &list })
    }
}

fn lines<Place>(findings: &[Labelled<Place>], write: impl Fn(&Place) -> String) -> Vec<String> {
    let line = |finding: &Labelled<Place>| match one_line(&without_tokens(&finding.label)) {
        label if label.is_empty() => write(&finding.place),
        label => format!("{label}: {}", write(&finding.place)),
    };
    findings.iter().map(line).collect()
}

fn points(coordinates: &[u32]) -> String {
    coordinates.chunks(2).map(commas).collect::<Vec<_>>().join(" ")
}

fn mask(polygons: &Polygons) -> String {
    let coordinates = polygons.concat();
    let all = coordinates.as_chunks::<2>().0;
    let bounds = all.iter().fold([u32::MAX, u32::MAX, 0, 0], |[left, top, right, bottom], &[x, y]| {
        [left.min(x), top.min(y), right.max(x), bottom.max(y)]
    });
    match (polygons.len(), all.len()) {
        (_, 0) => "mask with no points".into(),
        (1, ..=MOST_POINTS) => format!("mask {}", points(&coordinates)),
        (1, count) => format!("mask of {count} points within {}", commas(&bounds)),
        (parts, count) => format!("mask of {count} points in {parts} parts within {}", commas(&bounds)),
    }
}
