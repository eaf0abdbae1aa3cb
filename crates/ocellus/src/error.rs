//! The one error type of the public API.

use ocellus_checkpoint::CheckpointError;
use ocellus_media::MediaError;
use ocellus_models::{Input, ModelError};
use ocellus_shaders::DeviceError;
use ocellus_tasks::TaskError;

use crate::Options;
use crate::spelling::nearest;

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

    #[error(transparent)]
    Task(#[from] TaskError),

    #[error("{name} is {value}, but it must be {range}")]
    InvalidOption { name: &'static str, value: String, range: String },

    #[error("{}", unknown_setting(.0, Options::names()))]
    UnknownOption(String),

    #[error("{name} asks for {feature}, which Ocellus lacks; leave it out, or set it to {neutral}")]
    UnsupportedOption { name: &'static str, feature: &'static str, neutral: String },

    #[error("{name} cannot be used: {cause}; correct or simplify it")]
    InvalidPattern { name: &'static str, cause: String },

    #[error("in {origin}, {cause}; a setting of the request overrides it")]
    Inherited { origin: &'static str, cause: Box<Error> },

    #[error("the config cannot be used: {0}")]
    InvalidConfig(String),

    #[error(
        "{model} has ONNX graphs and no safetensors, and Ocellus runs only the latter; use {}",
        release.as_ref().map_or("the release that it was exported from".into(), |id| format!("the safetensors release, {id}"))
    )]
    OnnxExport { model: String, release: Option<String> },

    #[error(
        "{0} is an adapter, not a model; give it as --adapter (adapter in code), with the model that it was trained on"
    )]
    AdapterAsModel(String),

    #[error("{found}, over the limit {name} of {limit}; raise it with --limit {name}=N (limits in code)")]
    LimitExceeded { name: &'static str, found: String, limit: u64 },

    #[error("{0}")]
    DoesNotFit(String),

    #[error("cannot write {}: {cause}", path.display())]
    Write { path: std::path::PathBuf, cause: String },

    #[error("the settings leave no token to go on with; lift a ban, a forced token, the minimum length or the pattern")]
    NoTokenAllowed,

    #[error("{0}")]
    InvalidRequest(String),

    #[error("{model} takes no {input} input; leave that out, or use a model of a family that does: {}", families.join(", "))]
    UnsupportedInput { model: String, input: Input, families: Vec<&'static str> },

    #[error("the model was loaded without {0} among its inputs; add that to them, or name none")]
    InputNotLoaded(Input),

    #[error(
        "the prompt has {tokens} tokens, which leaves no room in the model's context of {context}; shorten it, or use fewer images or image tokens, or less audio"
    )]
    PromptTooLong { tokens: usize, context: usize },

    #[error(
        "the prompt has more tokens than the model's context of {context} holds; shorten it, or use fewer images or image tokens, or less audio"
    )]
    PromptFarTooLong { context: usize },

    #[error("the prompt has {tokens} tokens, and the model's context holds at most {context}; shorten it")]
    SourceTooLong { tokens: usize, context: usize },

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
            Self::Media(error) => error.code(),
            Self::InvalidOption { .. } | Self::UnknownOption(_) | Self::InvalidPattern { .. } => "invalid_option",
            Self::UnsupportedOption { .. } => "unsupported_option",
            Self::Inherited { cause, .. } => cause.code(),
            Self::InvalidConfig(_) => "invalid_config",
            Self::OnnxExport { .. } | Self::AdapterAsModel(_) => "unsupported_model",
            Self::LimitExceeded { .. } => "limit_exceeded",
            Self::DoesNotFit(_) => "out_of_memory",
            Self::Write { .. } => "io",
            Self::NoTokenAllowed => "no_token_allowed",
            Self::Task(error) if error.is_about_region() => "invalid_option",
            Self::InvalidRequest(_) | Self::Task(_) => "invalid_request",
            Self::UnsupportedInput { .. } | Self::InputNotLoaded(_) => "unsupported_input",
            Self::PromptTooLong { .. } | Self::PromptFarTooLong { .. } | Self::SourceTooLong { .. } => {
                "prompt_too_long"
            }
            Self::Template(_) => "template",
            Self::NotANumber => "not_a_number",
        }
    }

    pub(crate) fn invalid_file(file: &'static str, cause: impl ToString) -> Self {
        Self::Model(ModelError::Config { file, cause: cause.to_string() })
    }

    pub(crate) fn invalid_option(name: &'static str, value: impl ToString, range: impl Into<String>) -> Self {
        Self::InvalidOption { name, value: shortened(&value.to_string()), range: range.into() }
    }

    /// The option that the error is about, if it is about one.
    pub fn option(&self) -> Option<&'static str> {
        match self {
            Self::InvalidOption { name, .. }
            | Self::InvalidPattern { name, .. }
            | Self::UnsupportedOption { name, .. } => Some(name),
            Self::Inherited { cause, .. } => cause.option(),
            _ => None,
        }
    }

    /// Refuses an option that is given and not `valid`.
    pub(crate) fn check_option<T: ToString + Copy>(
        name: &'static str,
        value: Option<T>,
        valid: impl Fn(T) -> bool,
        range: &str,
    ) -> Result<(), Self> {
        match value {
            Some(value) if !valid(value) => Err(Self::invalid_option(name, value, range)),
            _ => Ok(()),
        }
    }
}

pub(crate) fn unknown_setting(name: &str, known: impl Iterator<Item = &'static str>) -> String {
    let remedy = nearest(name, known)
        .map_or_else(|| "check its spelling, or leave it out".into(), |right| format!("did you mean {right}?"));
    format!("{:?} is not a generation setting; {remedy}", shortened(name))
}

/// Keeps what a user wrote from swamping a message.
pub(crate) fn shortened(text: &str) -> String {
    text.char_indices().nth(200).map_or_else(|| text.into(), |(end, _)| format!("{}...", &text[..end]))
}

/// A failure of the files or the device has the same variant whichever layer met it.
impl From<ModelError> for Error {
    fn from(error: ModelError) -> Self {
        match error {
            ModelError::Checkpoint(error) => Self::Checkpoint(error),
            ModelError::Device(error) => Self::Device(error),
            ModelError::Media(error) => Self::Media(error),
            other => Self::Model(other),
        }
    }
}
