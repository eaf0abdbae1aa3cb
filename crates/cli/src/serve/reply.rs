//! An answer as OpenAI's chat completion, whole or in chunks.

use std::time::SystemTime;

use axum::http::header;
use axum::response::{IntoResponse, Response};
use ocellus::{Alternative, Answer, Event, FinishReason, Parsed, TokenLogprob};
use serde_json::{Value, json};

use super::engine::Update;
use super::refusal;
use crate::request;

/// What OpenAI gives for a token that cannot come. JSON has no infinity.
const LEAST_LOGPROB: f32 = -9999.0;

pub fn json(value: &Value) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], value.to_string()).into_response()
}

/// Seconds since 1970.
pub fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

/// The reply to one request, as far as it has been given.
pub struct Reply {
    pub id: String,
    created: u64,
    model: String,
    /// Whether a stream ends with a chunk of usage.
    reports_usage: bool,
    notes: Vec<String>,
    /// How much of the first choice has been streamed, in bytes and in log probabilities.
    streamed: (usize, usize),
    /// Log probabilities whose text is still held back.
    held: Vec<TokenLogprob>,
}

struct Choice<'a> {
    text: &'a str,
    reason: FinishReason,
    logprobs: Option<&'a [TokenLogprob]>,
    parsed: Option<&'a Parsed>,
}

impl Reply {
    pub fn new(model: String, reports_usage: bool) -> Self {
        let id = format!("chatcmpl-{:016x}", fastrand::u64(..));
        Self { id, created: now(), model, reports_usage, notes: Vec::new(), streamed: (0, 0), held: Vec::new() }
    }

    /// The whole completion, once its last event has come.
    pub fn whole(&mut self, event: Event) -> Option<Value> {
        match event {
            Event::Note(note) => self.notes.push(note),
            Event::Done(answer) => {
                let choice = |(index, choice): (usize, &Choice<'_>)| {
                    let message = json!({"role": "assistant", "content": choice.text, "refusal": null});
                    choice.ended(json!({"index": index, "message": message, "logprobs": logprobs(choice.logprobs)}))
                };
                let mut whole =
                    self.envelope("chat.completion", choices(&answer).iter().enumerate().map(choice).collect());
                whole["usage"] = usage(&answer);
                return Some(self.with_notes(whole));
            }
            _ => {}
        }
        None
    }

    /// The chunk that begins a choice.
    pub fn opening(&self, index: usize) -> String {
        self.chunk(delta(index, json!({"role": "assistant", "content": ""}), None)).to_string()
    }

    /// The data of the server-sent events for an update.
    pub fn chunks(&mut self, update: Update) -> Vec<String> {
        match update {
            Ok(Event::Note(note)) => self.notes.push(note),
            Ok(Event::Logprobs(entries)) => self.held.extend(entries),
            Ok(Event::Text(text)) => {
                let entries = std::mem::take(&mut self.held);
                self.streamed = (self.streamed.0 + text.len(), self.streamed.1 + entries.len());
                let entries = (!entries.is_empty()).then_some(&entries[..]);
                return vec![self.chunk(delta(0, json!({"content": text}), entries)).to_string()];
            }
            Ok(Event::Done(answer)) => return self.closing(&answer),
            Ok(_) => {}
            Err(problem) => return vec![refusal::body(&problem).to_string(), "[DONE]".into()],
        }
        Vec::new()
    }

    /// The rest of the first choice, and all of the others: which is the first is known only at the end.
    fn closing(&self, answer: &Answer) -> Vec<String> {
        let mut chunks = Vec::new();
        for (index, choice) in choices(answer).iter().enumerate() {
            let (bytes, entries) = if index == 0 { self.streamed } else { (0, 0) };
            chunks.extend((index > 0).then(|| self.opening(index)));
            let text = choice.text.get(bytes..).unwrap_or_default();
            let entries = choice.logprobs.and_then(|all| all.get(entries..)).filter(|rest| !rest.is_empty());
            if !text.is_empty() || entries.is_some() {
                chunks.push(self.chunk(delta(index, json!({"content": text}), entries)).to_string());
            }
            let last = self.chunk(choice.ended(delta(index, json!({}), None)));
            chunks.push(if index == 0 { self.with_notes(last) } else { last }.to_string());
        }
        if self.reports_usage {
            let mut last = self.envelope("chat.completion.chunk", Vec::new());
            last["usage"] = usage(answer);
            chunks.push(last.to_string());
        }
        chunks.push("[DONE]".into());
        chunks
    }

    fn chunk(&self, choice: Value) -> Value {
        let mut chunk = self.envelope("chat.completion.chunk", vec![choice]);
        if self.reports_usage {
            chunk["usage"] = Value::Null;
        }
        chunk
    }

    fn envelope(&self, object: &str, choices: Vec<Value>) -> Value {
        let mut envelope = json!({"id": self.id, "object": object, "created": self.created, "model": self.model});
        envelope["choices"] = choices.into();
        envelope
    }

    fn with_notes(&self, mut object: Value) -> Value {
        if !self.notes.is_empty() {
            object["notes"] = json!(self.notes);
        }
        object
    }
}

impl Choice<'_> {
    fn ended(&self, mut object: Value) -> Value {
        object["finish_reason"] = if self.reason == FinishReason::Stop { "stop" } else { "length" }.into();
        if let Some(parsed) = self.parsed {
            object["parsed"] = json!(parsed);
        }
        object
    }
}

fn choices(answer: &Answer) -> Vec<Choice<'_>> {
    let Answer { text, finish_reason, logprobs, parsed, sequences, .. } = answer;
    let best = Choice { text, reason: *finish_reason, logprobs: logprobs.as_deref(), parsed: parsed.as_ref() };
    let others = sequences.iter().flatten().skip(1).map(|it| Choice {
        text: &it.text,
        reason: it.finish_reason,
        logprobs: it.logprobs.as_deref(),
        parsed: it.parsed.as_ref(),
    });
    [best].into_iter().chain(others).collect()
}

fn delta(index: usize, delta: Value, entries: Option<&[TokenLogprob]>) -> Value {
    let mut choice = json!({"index": index, "logprobs": logprobs(entries), "finish_reason": null});
    choice["delta"] = delta;
    choice
}

fn logprobs(entries: Option<&[TokenLogprob]>) -> Value {
    let token =
        |it: &Alternative| json!({"token": it.token, "logprob": it.logprob.max(LEAST_LOGPROB), "bytes": it.bytes});
    let entry = |entry: &TokenLogprob| {
        let mut chosen = token(&entry.chosen);
        chosen["top_logprobs"] = entry.top.iter().map(token).collect();
        chosen
    };
    entries.map_or(Value::Null, |all| json!({"content": all.iter().map(entry).collect::<Value>(), "refusal": null}))
}

fn usage(answer: &Answer) -> Value {
    let (asked, answered) = (answer.prompt_token_ids.len(), request::completion_tokens(answer));
    json!({
        "prompt_tokens": asked,
        "completion_tokens": answered,
        "total_tokens": asked + answered,
        "prompt_tokens_details": {"cached_tokens": answer.reused_tokens},
    })
}
