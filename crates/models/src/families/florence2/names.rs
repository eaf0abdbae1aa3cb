//! The names of the tensors, in the two published layouts.

use crate::weights::Weights;

/// Parts of the names of all that only images need.
pub const VISION: &[&str] = &["vision_tower.", "image_proj", "image_pos", "visual_temporal_embed."];

/// What the names of the language model's tensors begin with, and what those of its head begin with.
pub const LANGUAGE: &[[&str; 2]] = &[["model.language_model.", ""], ["language_model.model.", "language_model."]];

pub struct Names {
    pub tower: &'static str,
    /// The convolution before a stage.
    pub convolution: &'static str,
    /// Follows the name of a depthwise convolution.
    pub depthwise: &'static str,
    /// Follows the name of an attention.
    pub attention: &'static str,
    /// A layer's first norm, unless it is inside its attention.
    pub attention_norm: Option<&'static str>,
    pub mlp_norm: &'static str,
    pub mlp: &'static str,
    /// What the names of the projector's parts begin with.
    pub projector: &'static str,
    pub positions: &'static str,
    /// The projection is a bare matrix with a row for each input.
    pub projects_by_rows: bool,
}

const COMMUNITY: Names = Names {
    tower: "model.vision_tower",
    convolution: "conv",
    depthwise: "",
    attention: "",
    attention_norm: Some("norm1"),
    mlp_norm: "norm2",
    mlp: "ffn",
    projector: "model.multi_modal_projector.",
    positions: "image_position_embed",
    projects_by_rows: false,
};

const MICROSOFT: Names = Names {
    tower: "vision_tower",
    convolution: "proj",
    depthwise: ".fn.dw",
    attention: ".fn",
    attention_norm: None,
    mlp_norm: "ffn.norm",
    mlp: "ffn.fn.net",
    projector: "",
    positions: "image_pos_embed",
    projects_by_rows: true,
};

impl Names {
    pub fn of(weights: &Weights<'_>) -> &'static Self {
        if weights.first_of(&[COMMUNITY.tower, MICROSOFT.tower], "convs") == MICROSOFT.tower {
            &MICROSOFT
        } else {
            &COMMUNITY
        }
    }
}
