//! What a model answers. Serialised, an [`Answer`] is what `ocellus run --json` prints of it.

use ocellus_tasks::{Mark, Parsed};
use serde::Serialize;

/// A finished generation.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Answer {
    /// The answer, without control tokens. The streamed pieces join to exactly this.
    pub text: String,
    /// If the model ended a thought, the start of `text` that is that thought. Leave it out of the next turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    pub thought: Option<String>,
    /// Why it ended.
    pub finish_reason: FinishReason,
    /// The prompt as transformers' `input_ids`, media placeholders included. Phi-3-vision's are negative.
    pub prompt_token_ids: Vec<i64>,
    /// The generated tokens, without a decoder's start token, and with the stop token if there was one.
    pub token_ids: Vec<u32>,
    /// An entry for each generated token, if asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    pub logprobs: Option<Vec<TokenLogprob>>,
    /// The answer to a task of Florence-2 as data, in pixels of the upright picture.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional, type = "Parsed"))]
    pub parsed: Option<Parsed>,
    /// The boxes and masks that Florence-2 or Qwen2-VL gave about one picture, for [`annotate`](crate::annotate).
    #[serde(skip)]
    pub marks: Vec<Mark>,
    /// If several were asked for, all of them, best first. The fields above repeat the best.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    pub sequences: Option<Vec<Sequence>>,
    /// With `audio_window`, each window's own answer. The text above has a line break between theirs, the tokens and
    /// times are those of all, and the prompt is the first's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    pub windows: Option<Vec<Window>>,
    /// How many of the prompt's tokens were in the cache from the model's last request.
    #[serde(skip_serializing_if = "is_zero")]
    #[cfg_attr(test, ts(optional, as = "Option<usize>"))]
    pub reused_tokens: usize,
    /// The device that ran the model.
    pub device: String,
    /// The most that the GPU's buffers have held since the device was opened; `None` on the CPU.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    pub peak_device_bytes: Option<u64>,
    /// How long each stage took.
    pub timings: Timings,
}

/// The answer about one part of a recording.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Window {
    /// Where the part begins, in seconds.
    pub start: f64,
    /// Where it ends.
    pub end: f64,
    /// What the model made of it.
    #[serde(flatten)]
    pub answer: Answer,
}

/// One of several answers to a request.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Sequence {
    /// Its text, without control tokens.
    pub text: String,
    /// Its tokens, with the stop token if there was one.
    pub token_ids: Vec<u32>,
    /// Why it ended.
    pub finish_reason: FinishReason,
    /// An entry for each token, if asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    pub logprobs: Option<Vec<TokenLogprob>>,
    /// It as data, if it answers a task of Florence-2.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional, type = "Parsed"))]
    pub parsed: Option<Parsed>,
    /// The sum of its log probabilities over its length to the power of the length penalty. A beam's are taken after the
    /// penalties, as in transformers, and a sample's before.
    pub score: f64,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

/// Why an answer ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum FinishReason {
    /// The model or a stop word ended it.
    Stop,
    /// It reached the length limit or the end of the context.
    Length,
    /// It ran out of time.
    Time,
    /// The caller cancelled it.
    Cancelled,
}

/// A token with its log probability: the log-softmax of the model's logits, before any penalty, mask or temperature.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Alternative {
    /// The token's id.
    pub token_id: u32,
    /// Its bytes as text, with replacement characters where they are not whole characters.
    pub token: String,
    /// Its bytes.
    pub bytes: Vec<u8>,
    /// The natural logarithm of its probability.
    pub logprob: f32,
}

/// One step of an answer.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[non_exhaustive]
pub struct TokenLogprob {
    /// The token that was generated.
    #[serde(flatten)]
    pub chosen: Alternative,
    /// The likeliest tokens, best first.
    pub top: Vec<Alternative>,
}

/// Milliseconds by stage. Each ends when the device has finished that stage.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Timings {
    /// Loading the model, with any download, and compiling its shaders; also any tower that this request was the first to need.
    pub load_ms: f64,
    /// Resizing images, rendering and tokenising the prompt, and compiling a pattern.
    pub preprocess_ms: f64,
    /// Running the vision and audio towers.
    pub encode_ms: f64,
    /// Running the prompt, or the encoder, up to the first token.
    pub prefill_ms: f64,
    /// Every token after the first.
    pub decode_ms: f64,
}

pub(crate) fn milliseconds_since(start: web_time::Instant) -> f64 {
    start.elapsed().as_micros() as f64 / 1000.0
}
