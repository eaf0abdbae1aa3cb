//! What a caller asks.

use ocellus_media::{Audio, Image, Video};
use ocellus_models::Input;
use serde::{Deserialize, Serialize};

use crate::{Config, Error, Options};

/// A conversation to continue, and how.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// The turns so far.
    pub messages: Vec<Message>,
    /// How to generate.
    pub options: Options,
    /// Settings from a file, for whatever `options` leave open.
    pub config: Option<Config>,
}

impl Request {
    /// A request with the checkpoint's own settings.
    pub fn new(messages: impl IntoIterator<Item = Message>) -> Self {
        Self { messages: messages.into_iter().collect(), options: Options::default(), config: None }
    }

    /// Refuses settings that no model takes. Generation checks too; calling this first saves loading a model in vain.
    pub fn validate(&self) -> Result<(), Error> {
        self.options.validate()?;
        self.checked_options().map(drop)
    }

    pub(crate) fn parts(&self) -> impl Iterator<Item = &Part> {
        self.messages.iter().flat_map(|message| &message.parts)
    }

    pub(crate) fn has(&self, input: Input) -> bool {
        self.parts().any(|part| part.input() == input)
    }

    /// The options over the config's. A value of the config is checked only if it is not overridden.
    pub(crate) fn checked_options(&self) -> Result<Options, Error> {
        let mut options =
            self.config.as_ref().map_or_else(|| self.options.clone(), |file| self.options.over(&file.options));
        if self.options.fps.is_some() || self.options.num_frames.is_some() {
            (options.fps, options.num_frames) = (self.options.fps, self.options.num_frames);
        }
        // Turning log probabilities off turns off an inherited count of them too.
        let top = if self.options.logprobs == Some(false) { self.options.top_logprobs } else { options.top_logprobs };
        let check = || {
            options.check_values()?;
            Error::check_option(
                "top_logprobs",
                top,
                |_| options.logprobs == Some(true),
                "given together with logprobs",
            )?;
            Error::check_option("fps", options.fps, |_| options.num_frames.is_none(), "left out beside num_frames")?;
            let within = |least| options.max_pixels.is_none_or(|most| least <= most);
            Error::check_option("min_pixels", options.min_pixels, within, "at most max_pixels")
        };
        check().map_err(|error| self.blame(error, None))?;
        Ok(options)
    }

    /// Says where a faulty option comes from, if not from the request. `checkpoint` names the file of its defaults.
    pub(crate) fn blame(&self, error: Error, checkpoint: Option<&'static str>) -> Error {
        let Some(name) = error.option().filter(|name| !self.options.has(name)) else { return error };
        match self.config.as_ref().filter(|config| config.options.has(name)).map(|_| "the config").or(checkpoint) {
            Some(origin) => Error::Inherited { origin, cause: Box::new(error) },
            None => error,
        }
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

/// One turn: text, images, videos and recordings, in order.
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
    /// A video, from a file or from frames.
    Video(Video),
    /// A recording, from a file or from samples.
    Audio(Audio),
}

impl Part {
    /// Its kind.
    pub fn input(&self) -> Input {
        match self {
            Self::Text(_) => Input::Text,
            Self::Image(_) => Input::Image,
            Self::Video(_) => Input::Video,
            Self::Audio(_) => Input::Audio,
        }
    }

    /// The memory of an image's pixels or a recording's samples. A video's frames are decoded as they are needed.
    pub fn decoded_bytes(&self) -> u64 {
        match self {
            Self::Image(image) => image.pixels().len() as u64,
            Self::Audio(audio) => size_of_val(audio.samples()) as u64,
            Self::Text(_) | Self::Video(_) => 0,
        }
    }

    pub(crate) fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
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

    /// Appends a video.
    pub fn video(mut self, video: Video) -> Self {
        self.parts.push(Part::Video(video));
        self
    }

    /// Appends a recording.
    pub fn audio(mut self, audio: Audio) -> Self {
        self.parts.push(Part::Audio(audio));
        self
    }
}
