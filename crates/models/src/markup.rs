//! The kinds of input, and the text that a family has for them in a prompt.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A kind of input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it")]
pub enum Input {
    Text,
    Image,
    Video,
    Audio,
}

impl Input {
    /// Every kind.
    pub const ALL: &[Self] = &[Self::Text, Self::Image, Self::Video, Self::Audio];

    /// Its name in flags, JSON and chat templates.
    pub fn name(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Image => "image",
            Self::Video => "video",
            Self::Audio => "audio",
        }
    }
}

impl fmt::Display for Input {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl FromStr for Input {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::ALL.iter().copied().find(|input| input.name() == name).ok_or("it must be text, image, video or audio")
    }
}

/// How a chat template takes a message's content.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    /// As a list of parts.
    Parts,
    /// As a list if it has media, and otherwise as one string.
    PartsWithMedia,
    /// As one string, with this text after each placeholder.
    Inline(&'static str),
}

/// The text that a family has for media in a prompt.
#[derive(Clone, Debug)]
pub struct Markup {
    /// For each kind of media that the checkpoint takes, the text that stands for one, and whose places the embeddings take.
    pub placeholders: Vec<(Input, String)>,
    /// The other tokens that stand around media, or the text that a series of them begins with. Users cannot type these or
    /// the placeholders, whether or not the tokenizer marks them as special.
    pub markers: &'static [&'static str],
    /// What the template takes.
    pub content: Content,
    /// The placeholder is no token. The pieces of text around it are tokenised as if each stood alone, and the embeddings'
    /// places are reported as -1 for the first image, -2 for the second, and so on.
    pub cuts_text: bool,
}

impl Markup {
    pub(crate) fn new(placeholders: &[(Input, &str)], markers: &'static [&'static str], content: Content) -> Self {
        let placeholders = placeholders.iter().map(|&(input, text)| (input, text.into())).collect();
        Self { placeholders, markers, content, cuts_text: false }
    }

    /// The placeholder of a kind of media, if the checkpoint takes it.
    pub fn placeholder(&self, input: Input) -> Option<&str> {
        self.placeholders.iter().find(|(kind, _)| *kind == input).map(|(_, text)| text.as_str())
    }
}
