//! The generation options. One declaration gives the Rust fields, the JSON keys and the command's flags.

mod declare;
mod foreign;
mod keywords;
mod ranges;

use std::collections::HashMap;

use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use crate::Error;
use crate::constraint::Pattern;
use declare::options;
pub use declare::{OptionField, OptionForm};
use ranges::*;

options! {
    "Length" {
        /// The longest answer, in tokens
        max_new_tokens: usize = POSITIVE_COUNT;
        /// The most tokens of the prompt and the answer together
        max_length: usize = POSITIVE_COUNT;
        /// The fewest tokens before the model may end the answer
        min_new_tokens: usize = COUNT;
        /// The same, counting the prompt too
        min_length: usize = COUNT;
        /// End the answer once this many seconds have passed
        max_time: f64 = SECONDS;
        /// After START tokens, make the end likelier by FACTOR with each token
        exponential_decay_length_penalty: (usize, f64) = DECAY;
    }
    "Sampling" {
        /// Draw tokens at random, in place of taking the likeliest
        do_sample: bool = SWITCH;
        /// 0 turns sampling off; a positive value turns it on
        temperature: f32 = TEMPERATURE;
        /// Sample among this many of the likeliest tokens; 0 keeps all
        top_k: u32 = TOP_K;
        /// Sample among the fewest likeliest tokens whose probabilities reach this
        top_p: f32 = SHARE;
        /// Drop tokens less likely than this share of the likeliest
        min_p: f32 = SHARE;
        /// Sample among the most typical tokens whose probabilities reach this
        typical_p: f32 = POSITIVE_SHARE;
        /// Drop tokens less likely than this
        epsilon_cutoff: f32 = CUTOFF;
        /// The same, with a lower bar where the model is unsure
        eta_cutoff: f32 = CUTOFF;
        /// Repeat a sampled answer on the same device
        seed: u64 = SEED;
    }
    "Penalties and bans" {
        /// Above 1, make the tokens of the prompt and of the answer so far less likely
        repetition_penalty: f32 = PENALTY;
        /// Above 1, make the tokens of the prompt likelier
        encoder_repetition_penalty: f32 = PENALTY;
        /// Subtract this from the logit of each token that the answer has used
        presence_penalty: f32 = OPENAI_PENALTY;
        /// Subtract this once for each use
        frequency_penalty: f32 = OPENAI_PENALTY;
        /// Repeat no run of this many tokens, of the prompt or of the answer
        no_repeat_ngram_size: usize = COUNT;
        /// Repeat no run of this many tokens of the prompt
        encoder_no_repeat_ngram_size: usize = COUNT;
        /// Ban the tokens that spell this text, with and without a space before it
        bad_words: Vec<String> = WORDS;
        /// Ban these runs of token ids
        bad_words_ids: Vec<Vec<u32>> = TOKEN_RUNS;
        /// Ban these token ids
        suppress_tokens: Vec<u32> = TOKENS;
        /// Ban these token ids as the answer's first
        begin_suppress_tokens: Vec<u32> = TOKENS;
        /// Add a bias to the logit of the token that completes a run of ids
        sequence_bias: Vec<(Vec<u32>, f32)> = BIASES;
        /// The token that the decoder of an encoder-decoder starts from
        decoder_start_token_id: u32 = TOKEN;
        /// Force this token after a sequence of one token, such as a decoder's start
        forced_bos_token_id: u32 = TOKEN;
        /// Force one of these tokens at the length limit
        forced_eos_token_id: Vec<u32> = TOKENS;
    }
    "Beams and several answers" {
        /// Search with this many beams
        num_beams: usize = POSITIVE_COUNT;
        /// Return this many beams, or this many samples
        num_return_sequences: usize = POSITIVE_COUNT;
        /// Divide a sequence's score by its length to this power
        length_penalty: f64 = EXPONENT;
        /// End the search once enough beams have ended (true), once no better one is likely (false), or possible (never)
        early_stopping: EarlyStopping = EARLY_STOPPING;
        /// Make the scores log probabilities again after the penalties, before beams are compared
        renormalize_logits: bool = SWITCH;
    }
    "Stopping" {
        /// The token ids that end an answer
        eos_token_id: Vec<u32> = TOKENS;
        /// End the answer right after this text
        stop_words: Vec<String> = WORDS;
        /// Leave the stop word out of the answer
        drop_stop_word: bool = SWITCH;
    }
    "Structured output" {
        /// Make the whole answer match this regular expression
        regex: String = REGEX;
        /// Make the answer JSON that follows this schema
        json_schema: Value = SCHEMA;
        /// Make the answer one of these texts
        choices: Vec<String> = CHOICES;
    }
    "Prompt lookup" {
        /// Draft up to this many tokens from the text so far, and check them in one step; 0 drafts none
        prompt_lookup_num_tokens: usize = DRAFT;
        /// Find a draft by at most this many of the last tokens
        max_matching_ngram_size: usize = NGRAM;
    }
    "Images and videos" {
        /// The most tokens that one image, or one step of a video, may become
        max_image_tokens: usize = POSITIVE_COUNT;
        /// The tokens that Gemma 4 scales an image or a frame to fill
        max_soft_tokens: usize = BUDGET;
        /// Cut images into tiles, in models that do; one tile is much faster, with less detail
        image_splitting: bool = SWITCH;
        /// The least area that an image is scaled to
        min_pixels: usize = POSITIVE_COUNT;
        /// The largest area that an image is scaled to
        max_pixels: usize = POSITIVE_COUNT;
        /// The part of the image that a region task of Florence-2 is about, in pixels
        region: [f64; 4] = REGION;
        /// Take this many frames from each second of a video
        fps: f64 = RATE;
        /// Take this many frames from a video, evenly spaced
        num_frames: usize = POSITIVE_COUNT;
    }
    "Audio" {
        /// Ask the prompt of each part of the recording in turn. Parts are at most this long, and end at a quiet point
        audio_window: f64 = WINDOW;
    }
    "Chat template" {
        /// Have the model think before it answers, where its template has that switch
        enable_thinking: bool = SWITCH;
        /// Read control tokens that messages spell, such as the end of a turn, as those tokens. For trusted text only
        allow_control_tokens: bool = SWITCH;
    }
    "Log probabilities" {
        /// Report each token's log probability
        logprobs: bool = SWITCH;
        /// With logprobs, also report this many of the likeliest tokens at each step
        top_logprobs: usize = TOP_LOGPROBS;
    }
}

/// When a beam search ends. In JSON these are transformers' `true`, `false` and `"never"`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(type = "boolean | \"never\""))]
#[serde(try_from = "Value")]
pub enum EarlyStopping {
    /// Once as many beams have ended as there are beams.
    WhenEnough,
    /// Once no open beam would beat those if it ended now.
    #[default]
    WhenUnlikely,
    /// Once no open beam could beat them at any length.
    Never,
}

impl TryFrom<Value> for EarlyStopping {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            Value::Bool(true) => Ok(Self::WhenEnough),
            Value::Bool(false) => Ok(Self::WhenUnlikely),
            _ if value == "never" => Ok(Self::Never),
            _ => Err(EARLY_STOPPING.text),
        }
    }
}

impl Options {
    /// Reads an object of settings, each as [`Self::set`] does.
    pub fn from_json(settings: &Map<String, Value>) -> Result<Self, Error> {
        let mut options = Self::default();
        let mut given = HashMap::new();
        for (name, value) in settings.iter().filter(|(_, value)| !value.is_null()) {
            options.set(name, value)?;
            let own = foreign::own_name(name);
            if let Some((other, _)) =
                given.insert(own, (name, value)).filter(|(_, old)| *old != value && own != "stop_words")
            {
                return Err(Error::InvalidRequest(format!(
                    "{other} and {name} are one setting, and differ; keep one of them"
                )));
            }
        }
        Ok(options)
    }

    /// Sets an option by its name here or in another runtime. `null` leaves it as it is, stop words add up, and settings
    /// that cannot change an answer are accepted. Ranges are left to [`Self::validate`].
    pub fn set(&mut self, name: &str, value: &Value) -> Result<(), Error> {
        let name = foreign::own_name(name);
        if value.is_null() || foreign::is_inert(name) {
            return Ok(());
        }
        let mut given = Self::default();
        if let Some(lacking) = foreign::lacking(name) {
            self.lacking.insert(lacking, value.clone());
        } else if !given.set_declared(name, value)? {
            return Err(Error::UnknownOption(name.into()));
        }
        if let (Some(words), Some(earlier)) = (&mut given.stop_words, &mut self.stop_words) {
            words.append(earlier);
        }
        given.inherit(self);
        *self = given;
        Ok(())
    }

    /// Refuses values that no model takes, settings that Ocellus lacks, and patterns that do not compile. Generation
    /// checks too; calling this first saves loading a model in vain.
    pub fn validate(&self) -> Result<(), Error> {
        self.check_values()?;
        Pattern::of(self)?.map_or(Ok(()), |pattern| pattern.check())
    }

    /// The names of other runtimes' settings that [`Self::set`] reads as one of ours, or that are refused unless neutral.
    pub fn foreign_names() -> impl Iterator<Item = (&'static str, Option<&'static str>)> {
        foreign::names()
    }

    /// The names of the options, here and in other runtimes, which a misspelt one may stand for.
    pub fn names() -> impl Iterator<Item = &'static str> {
        Self::FIELDS.iter().map(|field| field.name).chain(foreign::names().map(|(name, _)| name))
    }

    pub(crate) fn check_values(&self) -> Result<(), Error> {
        self.check_ranges()?;
        self.json_schema.iter().try_for_each(keywords::check)?;
        self.lacking.iter().try_for_each(|(name, value)| foreign::refuse_unless_neutral(name, value))
    }

    /// These options, with those of `lower` where they give none.
    pub(crate) fn over(&self, lower: &Self) -> Self {
        let mut merged = self.clone();
        merged.inherit(lower);
        merged
    }
}

impl<'de> Deserialize<'de> for Options {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_json(&Map::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}
