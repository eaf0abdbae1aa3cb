//! What a caller asks.

use ocellus_media::Image;
use serde::{Deserialize, Serialize};

use crate::Error;

/// A conversation to continue, and how.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// The turns so far.
    pub messages: Vec<Message>,
    /// How to generate.
    pub options: Options,
}

impl Request {
    /// A request with the checkpoint's own settings.
    pub fn new(messages: impl IntoIterator<Item = Message>) -> Self {
        Self { messages: messages.into_iter().collect(), options: Options::default() }
    }
}

/// Who speaks in a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Role {
    /// Instructions for the whole conversation.
    System,
    /// The person asking.
    User,
    /// The model, in an earlier turn.
    Assistant,
}

/// One turn: text and images, in order.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Message {
    /// Who speaks.
    pub role: Role,
    /// What they say and show.
    pub parts: Vec<Part>,
}

/// A piece of a message.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Part {
    /// Text, which never becomes a control token whatever it spells.
    Text(String),
    /// A picture.
    Image(Image),
}

impl Message {
    /// A message with no parts yet.
    pub fn new(role: Role) -> Self {
        Self { role, parts: Vec::new() }
    }

    /// A system message with no parts yet.
    pub fn system() -> Self {
        Self::new(Role::System)
    }

    /// A user's message with no parts yet.
    pub fn user() -> Self {
        Self::new(Role::User)
    }

    /// An assistant's message with no parts yet.
    pub fn assistant() -> Self {
        Self::new(Role::Assistant)
    }

    /// Appends text.
    pub fn text(mut self, text: impl Into<String>) -> Self {
        self.parts.push(Part::Text(text.into()));
        self
    }

    /// Appends a picture.
    pub fn image(mut self, image: Image) -> Self {
        self.parts.push(Part::Image(image));
        self
    }
}

/// Generation settings. Whatever is `None` comes from the checkpoint's files, or else from transformers' defaults.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Options {
    /// The longest answer, in tokens. With no limit anywhere, the answer ends at a stop token or the context's end.
    pub max_new_tokens: Option<usize>,
    /// Zero takes the likeliest token; a positive value samples.
    pub temperature: Option<f32>,
    /// Samples among this many of the likeliest tokens. Zero keeps all.
    pub top_k: Option<u32>,
    /// Samples among the fewest likeliest tokens whose probabilities reach this.
    pub top_p: Option<f32>,
    /// Repeats a sampled answer on the same device.
    pub seed: Option<u64>,
    /// Reports each token's log probability.
    pub logprobs: bool,
    /// With `logprobs`, also reports this many of the likeliest tokens at each step.
    pub top_logprobs: Option<usize>,
    /// The most tokens that one image may become.
    pub max_image_tokens: Option<usize>,
    /// Whether to cut images into tiles, in models that do.
    pub image_splitting: Option<bool>,
}

impl Options {
    /// Refuses values that no model takes. Generation checks too; calling this first saves loading a model in vain.
    pub fn validate(&self) -> Result<(), Error> {
        Error::check_option("max_new_tokens", self.max_new_tokens, |count| count > 0, "at least 1")?;
        Error::check_option(
            "temperature",
            self.temperature,
            |value| value.is_finite() && value >= 0.0,
            "a finite number, 0 or more",
        )?;
        Error::check_option("top_p", self.top_p, |value| (0.0..=1.0).contains(&value), "between 0 and 1")?;
        Error::check_option("max_image_tokens", self.max_image_tokens, |count| count > 0, "at least 1")?;
        Error::check_option("top_logprobs", self.top_logprobs, |_| self.logprobs, "given together with logprobs")?;
        Error::check_option("top_logprobs", self.top_logprobs, |count| count <= 1000, "between 0 and 1000")
    }
}
