//! A parsed answer, and its form in JSON.

use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::Task;

/// The outlines of one object. Each is a list of alternating x and y, and may have too few points to enclose anything.
pub type Polygons = Vec<Vec<u32>>;

/// A parsed answer. It serialises as transformers' result, `{"<OD>": {"bboxes": [...], "labels": [...]}}`, and
/// displays as a list for a person.
#[derive(Debug, Clone, PartialEq)]
pub struct Parsed {
    /// The task that was answered.
    pub task: Task,
    /// What the answer holds.
    pub findings: Findings,
}

/// What an answer holds, in pixels of the upright picture. The variant depends only on the task.
#[derive(Debug, Clone, PartialEq)]
pub enum Findings {
    /// A caption, a category or the text that was read. In JSON it is a string.
    Text(String),
    /// Boxes as left, top, right and bottom. In JSON they are `bboxes` and `labels`.
    Boxes(Vec<Labelled<[u32; 4]>>),
    /// Lines of text, each with the x and y of four corners. In JSON they are `quad_boxes` and `labels`.
    Quads(Vec<Labelled<[u32; 8]>>),
    /// Outlined objects. In JSON they are `polygons` and `labels`.
    Masks(Vec<Labelled<Polygons>>),
    /// The result of open-vocabulary detection. At most one of the lists has anything in it.
    BoxesOrMasks {
        /// In JSON they are `bboxes` and `bboxes_labels`.
        boxes: Vec<Labelled<[u32; 4]>>,
        /// In JSON they are `polygons` and `polygons_labels`.
        masks: Vec<Labelled<Polygons>>,
    },
}

/// One finding.
#[derive(Debug, Clone, PartialEq)]
pub struct Labelled<Place> {
    /// What it is. Tasks that name nothing leave it empty.
    pub label: String,
    /// Where it is.
    pub place: Place,
}

impl Serialize for Parsed {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map([(self.task.tag(), &self.findings)])
    }
}

impl Serialize for Findings {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Text(text) => serializer.serialize_str(text),
            Self::Boxes(boxes) => columns(serializer.serialize_map(Some(2))?, ["bboxes", "labels"], boxes)?.end(),
            Self::Quads(quads) => columns(serializer.serialize_map(Some(2))?, ["quad_boxes", "labels"], quads)?.end(),
            Self::Masks(masks) => columns(serializer.serialize_map(Some(2))?, ["polygons", "labels"], masks)?.end(),
            Self::BoxesOrMasks { boxes, masks } => {
                let map = columns(serializer.serialize_map(Some(4))?, ["bboxes", "bboxes_labels"], boxes)?;
                columns(map, ["polygons", "polygons_labels"], masks)?.end()
            }
        }
    }
}

/// Adds the places and the labels as two lists of one length.
fn columns<Map: SerializeMap>(
    mut map: Map,
    [places, labels]: [&str; 2],
    findings: &[Labelled<impl Serialize>],
) -> Result<Map, Map::Error> {
    map.serialize_entry(places, &findings.iter().map(|finding| &finding.place).collect::<Vec<_>>())?;
    map.serialize_entry(labels, &findings.iter().map(|finding| &finding.label).collect::<Vec<_>>())?;
    Ok(map)
}
