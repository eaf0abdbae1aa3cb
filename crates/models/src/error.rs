//! Why a checkpoint cannot be made into a network, or an input cannot be given to it.

use ocellus_checkpoint::CheckpointError;
use ocellus_media::MediaError;
use ocellus_shaders::DeviceError;

/// A failure in building or feeding a network.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say what each case and field is")]
pub enum ModelError {
    #[error(transparent)]
    Checkpoint(#[from] CheckpointError),

    #[error(transparent)]
    Device(#[from] DeviceError),

    #[error(transparent)]
    Media(#[from] MediaError),

    #[error(
        "config.json names the model type {found:?}, which Ocellus does not run; use a model of one of these types: {known}"
    )]
    UnknownType { found: String, known: String },

    #[error("{0} is not supported; use a checkpoint without it")]
    Unsupported(String),

    #[error(
        "{0} is not supported; use the model's unquantised release, with --quantize q8 or q4 (quantize in code) to make it smaller, or a checkpoint in MLX's affine format at 4 or 8 bits"
    )]
    OtherQuantization(String),

    #[error("the adapter {0}")]
    Adapter(String),

    #[error("{file} is invalid: {cause}; correct it or download it again")]
    Config { file: &'static str, cause: String },

    #[error("the tensor {name:?} {cause}; check that the weights and config.json come from the same checkpoint")]
    Tensor { name: String, cause: String },

    #[error(
        "max_image_tokens is {given}, but an image takes at least {least} tokens in this model; raise it to {least} or more"
    )]
    ImageBudget { given: usize, least: usize },

    #[error(
        "the {} becomes {tokens} tokens, which leaves no room in the model's context of {context}; set max_image_tokens to {} or less{}",
        if *steps > 1 { "video" } else { "image" },
        (context * 3 / 4 / steps).max(1),
        if *steps > 1 { ", or take fewer frames" } else { "" }
    )]
    MediaTooLong { tokens: u64, context: usize, steps: usize },

    #[error(
        "the audio lasts {:.2} seconds, and this model takes at most {limit}; shorten it, or ask about a part at a time with audio_window SECONDS",
        (seconds * 100.0).ceil() / 100.0
    )]
    AudioTooLong { seconds: f64, limit: f64 },

    #[error("{0}")]
    Input(String),
}

impl ModelError {
    /// A stable name for the kind of failure.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Checkpoint(error) => error.code(),
            Self::Device(error) => error.code(),
            Self::UnknownType { .. } | Self::Unsupported(_) | Self::OtherQuantization(_) | Self::Adapter(_) => {
                "unsupported_model"
            }
            Self::Config { .. } | Self::Tensor { .. } => "invalid_checkpoint",
            Self::Media(error) => error.code(),
            Self::MediaTooLong { .. } => "prompt_too_long",
            Self::AudioTooLong { .. } => "audio_too_long",
            Self::Input(_) => "invalid_request",
            Self::ImageBudget { .. } => "invalid_option",
        }
    }
}
