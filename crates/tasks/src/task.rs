//! The table of tasks.

use std::fmt;

/// Something that Florence-2 was trained to do. A prompt names it by its [tag](Task::tag).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Task {
    /// Reads all the text.
    Ocr,
    /// Reads each line of text and gives its quadrilateral.
    OcrWithRegion,
    /// Describes the picture in a sentence.
    Caption,
    /// Describes the picture in a few sentences.
    DetailedCaption,
    /// Describes the picture in a paragraph.
    MoreDetailedCaption,
    /// Boxes the objects and names their categories.
    ObjectDetection,
    /// Boxes the objects and describes each.
    DenseRegionCaption,
    /// Boxes the objects without naming them.
    RegionProposal,
    /// Boxes what the phrases of a given caption speak of.
    PhraseGrounding,
    /// Outlines what a given phrase speaks of.
    ReferringExpressionSegmentation,
    /// Outlines the object in a given region.
    RegionToSegmentation,
    /// Boxes or outlines the objects of a given name.
    OpenVocabularyDetection,
    /// Names the category of a given region.
    RegionToCategory,
    /// Describes a given region.
    RegionToDescription,
    /// Reads the text in a given region.
    RegionToOcr,
}

/// What goes with a task's tag in a prompt.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Input {
    Nothing,
    Words,
    Region,
}

/// How a task's answer is written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    Text,
    Quads,
    LabelledBoxes,
    BareBoxes,
    GroundedBoxes,
    BareMasks,
    BoxesOrMasks,
}

impl Task {
    /// Every task. Of two tags in one prompt the earlier in this order counts, as in transformers.
    pub const ALL: [Task; 15] = [
        Task::Ocr,
        Task::OcrWithRegion,
        Task::Caption,
        Task::DetailedCaption,
        Task::MoreDetailedCaption,
        Task::ObjectDetection,
        Task::DenseRegionCaption,
        Task::RegionProposal,
        Task::PhraseGrounding,
        Task::ReferringExpressionSegmentation,
        Task::RegionToSegmentation,
        Task::OpenVocabularyDetection,
        Task::RegionToCategory,
        Task::RegionToDescription,
        Task::RegionToOcr,
    ];

    /// The name in prompts and in parsed results, such as `<OD>`. It is no token: the model never sees it.
    pub fn tag(self) -> &'static str {
        match self {
            Task::Ocr => "<OCR>",
            Task::OcrWithRegion => "<OCR_WITH_REGION>",
            Task::Caption => "<CAPTION>",
            Task::DetailedCaption => "<DETAILED_CAPTION>",
            Task::MoreDetailedCaption => "<MORE_DETAILED_CAPTION>",
            Task::ObjectDetection => "<OD>",
            Task::DenseRegionCaption => "<DENSE_REGION_CAPTION>",
            Task::RegionProposal => "<REGION_PROPOSAL>",
            Task::PhraseGrounding => "<CAPTION_TO_PHRASE_GROUNDING>",
            Task::ReferringExpressionSegmentation => "<REFERRING_EXPRESSION_SEGMENTATION>",
            Task::RegionToSegmentation => "<REGION_TO_SEGMENTATION>",
            Task::OpenVocabularyDetection => "<OPEN_VOCABULARY_DETECTION>",
            Task::RegionToCategory => "<REGION_TO_CATEGORY>",
            Task::RegionToDescription => "<REGION_TO_DESCRIPTION>",
            Task::RegionToOcr => "<REGION_TO_OCR>",
        }
    }

    /// Whether the result is plain text, with no boxes or masks.
    pub fn gives_text(self) -> bool {
        self.form() == Form::Text
    }

    /// The sentence that the model was trained on, around the input of a task that takes one.
    pub(crate) fn sentence(self, input: &str) -> String {
        match self {
            Task::Ocr => "What is the text in the image?".into(),
            Task::OcrWithRegion => "What is the text in the image, with regions?".into(),
            Task::Caption => "What does the image describe?".into(),
            Task::DetailedCaption => "Describe in detail what is shown in the image.".into(),
            Task::MoreDetailedCaption => "Describe with a paragraph what is shown in the image.".into(),
            Task::ObjectDetection => "Locate the objects with category name in the image.".into(),
            Task::DenseRegionCaption => "Locate the objects in the image, with their descriptions.".into(),
            Task::RegionProposal => "Locate the region proposals in the image.".into(),
            Task::PhraseGrounding => format!("Locate the phrases in the caption: {input}"),
            Task::ReferringExpressionSegmentation => format!("Locate {input} in the image with mask"),
            Task::RegionToSegmentation => format!("What is the polygon mask of region {input}"),
            Task::OpenVocabularyDetection => format!("Locate {input} in the image."),
            Task::RegionToCategory => format!("What is the region {input}?"),
            Task::RegionToDescription => format!("What does the region {input} describe?"),
            Task::RegionToOcr => format!("What text is in the region {input}?"),
        }
    }

    pub(crate) fn input(self) -> Input {
        use Task::*;
        match self {
            Ocr | OcrWithRegion | Caption | DetailedCaption | MoreDetailedCaption => Input::Nothing,
            ObjectDetection | DenseRegionCaption | RegionProposal => Input::Nothing,
            PhraseGrounding | ReferringExpressionSegmentation | OpenVocabularyDetection => Input::Words,
            RegionToSegmentation | RegionToCategory | RegionToDescription | RegionToOcr => Input::Region,
        }
    }

    pub(crate) fn form(self) -> Form {
        use Task::*;
        match self {
            Ocr | Caption | DetailedCaption | MoreDetailedCaption => Form::Text,
            RegionToCategory | RegionToDescription | RegionToOcr => Form::Text,
            OcrWithRegion => Form::Quads,
            ObjectDetection | DenseRegionCaption => Form::LabelledBoxes,
            RegionProposal => Form::BareBoxes,
            PhraseGrounding => Form::GroundedBoxes,
            ReferringExpressionSegmentation | RegionToSegmentation => Form::BareMasks,
            OpenVocabularyDetection => Form::BoxesOrMasks,
        }
    }
}

/// Writes the tag.
impl fmt::Display for Task {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.tag())
    }
}
