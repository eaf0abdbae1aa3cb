//! What is asked: recorded cases with the reference's answers, bad input with its codes, and seeded mixtures of them.

use std::fs;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use fastrand::Rng;
use serde::Serialize;
use serde_json::{Value, json};

/// It sees and hears, changes adapters with the media, passes a rope switch, and has its steps queued ahead.
pub const MODEL: &str = "tests/fixtures/tiny-phi4mm";
const ANSWERS: &str = "tests/fixtures/answers/phi-multimodal.json";

/// Short cases, each with how often it is drawn. Rounds ask the first [`ROUND_CASES`], which need each tower between them.
const CASES: [(&str, usize); 12] = [
    ("phi4mm-text", 6),
    ("phi4mm-short-audio", 3),
    ("phi4mm-two-image-tokens", 3),
    ("phi4mm-system", 6),
    ("phi4mm-stop", 6),
    ("phi4mm-control-tokens", 4),
    ("phi4mm-non-ascii", 2),
    ("phi4mm-text-then-audio-first", 2),
    ("phi4mm-text-then-audio-follow-up", 1),
    ("phi4mm-audio-lookup", 1),
    ("phi4mm-audio-beams-across-switch", 1),
    ("phi4mm-image-beams", 1),
];
const ROUND_CASES: usize = 3;

/// In OpenAI's form, with its media in base64, which the server and the package both take.
#[derive(Serialize)]
pub struct Request {
    pub name: String,
    pub messages: Value,
    pub options: Value,
    #[serde(skip)]
    pub expected: Expected,
}

#[derive(Debug)]
pub enum Expected {
    /// The texts are those of every sequence, best first.
    Answer {
        texts: Vec<String>,
        finish_reason: String,
        prompt_tokens: usize,
    },
    Refusal(&'static str),
}

/// The cases, and after them the bad input.
#[derive(Serialize)]
pub struct Requests(pub Vec<Request>);

/// One use of a request.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Ask {
    /// An index into [`Requests`].
    pub request: usize,
    pub streams: bool,
    pub cancel: Option<Cancel>,
}

/// When a client gives up.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(tag = "when", content = "count", rename_all = "lowercase")]
pub enum Cancel {
    /// Half-way through the body, or in a page straight after the call.
    Sending,
    Milliseconds(u64),
    /// After so many pieces of a stream.
    Pieces(usize),
}

/// A load, an answer unless the load is given up, and the model's end.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Round {
    /// An index into [`Requests`].
    pub request: usize,
    pub ending: Ending,
}

/// What a model is doing when it is disposed of.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Ending {
    Idle,
    Answering,
    Loading,
}

impl Requests {
    pub fn read() -> Result<Self> {
        let text = fs::read_to_string(ANSWERS).with_context(|| format!("cannot read {ANSWERS}"))?;
        let recorded: Vec<Value> = serde_json::from_str(&text)?;
        let case = |name: &str| {
            let case = recorded.iter().find(|case| case["name"] == name && case["model"] == MODEL);
            Request::recorded(name, case.with_context(|| format!("{ANSWERS} has no case {name}"))?)
        };
        CASES.iter().map(|(name, _)| case(name)).chain(bad_input().map(Ok)).collect::<Result<_>>().map(Self)
    }

    /// Every request, whole and streamed, so that their shaders are compiled and their towers loaded.
    pub fn warm_up(&self) -> Vec<Ask> {
        let all = |streams| (0..self.0.len()).map(move |request| Ask { streams, ..Ask::plain(request) });
        all(false).chain(all(true)).collect()
    }

    /// One in five is bad, and the client gives up on a third of the others.
    pub fn any(&self, rng: &mut Rng) -> Ask {
        let streams = rng.bool();
        if rng.u8(..5) == 0 {
            return Ask { request: rng.usize(CASES.len()..self.0.len()), streams, cancel: None };
        }
        let drawn: Vec<usize> = CASES.iter().enumerate().flat_map(|(at, &(_, often))| vec![at; often]).collect();
        // Every order of magnitude, since how long a request waits and runs depends on the device.
        let longest_wait = 1_u64 << rng.u8(1..13);
        let cancel = match rng.u8(..18) {
            0 => Some(Cancel::Sending),
            1..=3 => Some(Cancel::Milliseconds(rng.u64(..longest_wait))),
            4 | 5 => Some(Cancel::Pieces(rng.usize(1..5))),
            _ => None,
        };
        let streams = streams || matches!(cancel, Some(Cancel::Pieces(_)));
        Ask { request: drawn[rng.usize(..drawn.len())], streams, cancel }
    }
}

impl Request {
    fn recorded(name: &str, case: &Value) -> Result<Self> {
        let mut messages = case["messages"].clone();
        let contents = messages.as_array_mut().into_iter().flatten();
        for part in contents.filter_map(|message| message["content"].as_array_mut()).flatten() {
            let Some(path) = part["path"].as_str() else { continue };
            let bytes = fs::read(path).with_context(|| format!("cannot read {path}"))?;
            *part = if part["type"] == "audio" { audio(&bytes) } else { image(&bytes) };
        }
        let answer = &case["expected"];
        let sequences = answer["sequences"].as_array().map_or(std::slice::from_ref(answer), Vec::as_slice);
        let expected = Expected::Answer {
            texts: serde_json::from_value(sequences.iter().map(|sequence| sequence["text"].clone()).collect())?,
            finish_reason: serde_json::from_value(answer["finish_reason"].clone())?,
            prompt_tokens: answer["prompt_token_ids"].as_array().context("a case has no prompt")?.len(),
        };
        Ok(Self { name: name.into(), messages, options: case["options"].clone(), expected })
    }

    pub fn has_beams(&self) -> bool {
        self.options["num_beams"].as_u64() > Some(1)
    }
}

fn image(bytes: &[u8]) -> Value {
    let url = format!("data:application/octet-stream;base64,{}", BASE64_STANDARD.encode(bytes));
    json!({"type": "image_url", "image_url": {"url": url}})
}

fn audio(bytes: &[u8]) -> Value {
    json!({"type": "input_audio", "input_audio": {"data": BASE64_STANDARD.encode(bytes), "format": "wav"}})
}

/// They fail at every stage, from the reading of the request to the middle of its answer.
fn bad_input() -> impl Iterator<Item = Request> {
    let saying = |content: Value| json!([{"role": "user", "content": content}]);
    let hello = || saying(json!("Hello"));
    let rows = [
        ("an unknown role", json!([{"role": "cat", "content": "Hello"}]), json!({}), "invalid_request"),
        ("a negative temperature", hello(), json!({"temperature": -1}), "invalid_option"),
        ("a misspelt option", hello(), json!({"temprature": 1}), "invalid_option"),
        ("a broken schema", hello(), json!({"json_schema": {"type": "colour"}}), "invalid_option"),
        ("a million beams", hello(), json!({"num_beams": 1_000_000}), "limit_exceeded"),
        ("a broken picture", saying(json!([image(b"\x89PNG\r\n\x1a\n and no more")])), json!({}), "invalid_image"),
        ("a broken sound", saying(json!([audio(b"RIFF\0\0\0\0WAVE and no more")])), json!({}), "invalid_audio"),
        ("a prompt past the context", saying(json!("7".repeat(4000))), json!({}), "prompt_too_long"),
        ("a pattern that cannot end", hello(), json!({"regex": "12", "bad_words": ["2"]}), "no_token_allowed"),
    ];
    rows.into_iter().map(|(name, messages, options, code)| Request {
        name: name.into(),
        messages,
        options,
        expected: Expected::Refusal(code),
    })
}

impl Ask {
    pub fn plain(request: usize) -> Self {
        Self { request, streams: false, cancel: None }
    }
}

impl Round {
    pub fn warm_up() -> Vec<Self> {
        (0..ROUND_CASES).map(|request| Self { request, ending: Ending::Idle }).collect()
    }

    pub fn any(rng: &mut Rng) -> Self {
        let ending = [Ending::Idle, Ending::Answering, Ending::Loading][rng.usize(..3)];
        // Half are text alone, since a browser compiles a tower's shaders in every round that needs them.
        Self { request: if rng.bool() { 0 } else { rng.usize(1..ROUND_CASES) }, ending }
    }
}
