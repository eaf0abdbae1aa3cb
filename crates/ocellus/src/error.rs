//! The one error type of the public API.

use ocellus_checkpoint::CheckpointError;
use ocellus_media::MediaError;
use ocellus_models::ModelError;
use ocellus_shaders::DeviceError;

/// A failure, whose message names the cause and the remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say what each case and field is")]
pub enum Error {
    #[error(transparent)]
    Checkpoint(#[from] CheckpointError),

    #[error(transparent)]
    Device(#[from] DeviceError),

    #[error(transparent)]
    Media(#[from] MediaError),

    #[error(transparent)]
    Model(ModelError),

    #[error("{name} is {value}, but it must be {range}")]
    InvalidOption { name: &'static str, value: String, range: String },

    #[error("{0}")]
    InvalidRequest(String),

    #[error("{model} takes text only; leave out the images, or use a vision model such as {}", crate::DEFAULT_MODEL)]
    NoVision { model: String },

    #[error(
        "the prompt has {tokens} tokens, which leaves no room in the model's context of {context}; shorten it, or use fewer images or image tokens"
    )]
    PromptTooLong { tokens: usize, context: usize },

    #[error(
        "the model's chat template failed: {0}; check the order and roles of the messages, and the template itself"
    )]
    Template(String),

    #[error(
        "the model computed a value that is not a number; its weights are probably damaged, so download them again"
    )]
    NotANumber,
}

impl Error {
    /// A stable name for the kind of failure, which JavaScript sees as the error's `code`.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Checkpoint(error) => error.code(),
            Self::Device(error) => error.code(),
            Self::Model(error) => error.code(),
            Self::Media(_) => "invalid_image",
            Self::InvalidOption { .. } => "invalid_option",
            Self::InvalidRequest(_) => "invalid_request",
            Self::NoVision { .. } => "unsupported_input",
            Self::PromptTooLong { .. } => "prompt_too_long",
            Self::Template(_) => "template",
            Self::NotANumber => "not_a_number",
        }
    }

    pub(crate) fn invalid_file(file: &'static str, cause: impl ToString) -> Self {
        Self::Model(ModelError::Config { file, cause: cause.to_string() })
    }

    /// Refuses an option that is given and not `valid`.
    pub(crate) fn check_option<T: ToString + Copy>(
        name: &'static str,
        value: Option<T>,
        valid: impl Fn(T) -> bool,
        range: &str,
    ) -> Result<(), Self> {
        match value {
            Some(value) if !valid(value) => {
                Err(Self::InvalidOption { name, value: value.to_string(), range: range.into() })
            }
            _ => Ok(()),
        }
    }
}

/// A failure of the files or the device has the same variant whichever layer met it.
impl From<ModelError> for Error {
    fn from(error: ModelError) -> Self {
        match error {
            ModelError::Checkpoint(error) => Self::Checkpoint(error),
            ModelError::Device(error) => Self::Device(error),
            other => Self::Model(other),
        }
    }
}
