//! A list of messages, with media that are named and not yet read.

use ocellus::{Input, Role};
use serde_json::Value;

use crate::attachment::{Attachment, Location};
use crate::problem::Problem;

pub struct Conversation(pub Vec<Turn>);

pub struct Turn {
    pub role: Role,
    pub pieces: Vec<Piece>,
}

pub enum Piece {
    Text(String),
    Media(Attachment),
}

impl Conversation {
    pub fn parse(messages: Option<&Value>) -> Result<Self, Problem> {
        let Some(messages) = messages.and_then(Value::as_array).filter(|messages| !messages.is_empty()) else {
            let example = r#"[{"role": "user", "content": "Hello"}]"#;
            return Err(Problem::in_field("messages", &format!("must be a list of one or more, such as {example}")));
        };
        let turns = messages.iter().enumerate().map(|(index, message)| turn(message, &format!("messages[{index}]")));
        turns.collect::<Result<_, _>>().map(Self)
    }

    pub fn attachments(&mut self) -> impl Iterator<Item = &mut Attachment> {
        self.0.iter_mut().flat_map(|turn| &mut turn.pieces).filter_map(|piece| match piece {
            Piece::Media(attachment) => Some(attachment),
            Piece::Text(_) => None,
        })
    }
}

fn turn(message: &Value, field: &str) -> Result<Turn, Problem> {
    let calls_tools = message["tool_calls"].as_array().is_some_and(|calls| !calls.is_empty());
    if calls_tools || matches!(message["role"].as_str(), Some("tool" | "function" | "tool_call" | "tool_response")) {
        return Err(Problem::in_field(field, "is part of a tool call, which Ocellus lacks; leave it out"));
    }
    let holds = |name: &&str| !message[*name].is_null() && message[*name] != Value::Array(Vec::new());
    if let Some(name) = ["images", "audios", "videos", "image", "audio", "video"].into_iter().find(holds) {
        return Err(Problem::in_field(&format!("{field}.{name}"), "is not read; give media as parts of the content"));
    }
    if let Some(problem) = ["role", "content"].into_iter().find_map(|key| Problem::misspelt(message, field, key)) {
        return Err(problem);
    }
    let role = match message["role"].as_str() {
        Some("system" | "developer") => Role::System,
        Some("user") => Role::User,
        Some("assistant") => Role::Assistant,
        _ => return Err(Problem::in_field(&format!("{field}.role"), "must be system, developer, user or assistant")),
    };
    let field = format!("{field}.content");
    let pieces = match &message["content"] {
        Value::String(text) => vec![Piece::Text(text.clone())],
        Value::Null if role == Role::Assistant => vec![Piece::Text(String::new())],
        Value::Array(parts) if !parts.is_empty() => {
            let pieces = parts.iter().enumerate().map(|(index, part)| piece(part, &format!("{field}[{index}]")));
            pieces.collect::<Result<_, _>>()?
        }
        _ => return Err(Problem::in_field(&field, "must be a text, or a list of one or more parts")),
    };
    Ok(Turn { role, pieces })
}

/// OpenAI's parts, vLLM's `audio_url` and `video_url`, and transformers' `image`, `audio` and `video`.
fn piece(part: &Value, field: &str) -> Result<Piece, Problem> {
    let name = part["type"].as_str().unwrap_or_default();
    let own = &part[name];
    let lacks = |what: &str| {
        let inner = format!("{field}.{name}");
        let keys = [(part, field, name), (part, field, "url"), (own, &inner, "url"), (own, &inner, "data")];
        let misspelt = keys.into_iter().find_map(|(object, field, key)| Problem::misspelt(object, field, key));
        misspelt.unwrap_or_else(|| Problem::in_field(&inner, &format!("must be {what}")))
    };
    let kind = match name {
        "text" | "refusal" => return own.as_str().map(|text| Piece::Text(text.into())).ok_or_else(|| lacks("a text")),
        "input_audio" => {
            let data = own["data"].as_str().ok_or_else(|| lacks("an object with base64 as its data"))?;
            let location =
                if data.starts_with("data:") { Location::parse(data) } else { Location::Base64(data.into()) };
            return Ok(Piece::Media(Attachment { kind: Input::Audio, location }));
        }
        "image_url" | "image" => Input::Image,
        "audio_url" | "audio" => Input::Audio,
        "video_url" | "video" => Input::Video,
        _ => {
            let types = "must be text, image_url, input_audio, audio_url or video_url";
            let misspelt = Problem::misspelt(part, field, "type");
            return Err(misspelt.unwrap_or_else(|| Problem::in_field(&format!("{field}.type"), types)));
        }
    };
    let address = [&own["url"], own, &part["url"], &part["path"]].into_iter().find_map(Value::as_str);
    let location = Location::parse(address.ok_or_else(|| lacks("an object with a url"))?);
    Ok(Piece::Media(Attachment { kind, location }))
}
