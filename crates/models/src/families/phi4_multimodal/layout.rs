//! The two ways in which checkpoints name their settings and tensors.

use serde_json::Value;

/// What both towers' names begin with.
pub const EMBEDDERS: &str = "model.embed_tokens_extend";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    /// Microsoft's, `phi4mm`.
    Hub,
    /// transformers', `phi4_multimodal`.
    Native,
}

impl Layout {
    pub fn of(config: &Value) -> Self {
        if config["model_type"] == "phi4mm" { Self::Hub } else { Self::Native }
    }

    pub fn pick<T>(self, hub: T, native: T) -> T {
        if self == Self::Hub { hub } else { native }
    }
}
