//! OpenAI's requests, and the places of their media.

use ocellus_fuzz::{Parser, texts};
use serde_json::{Map, Value, json};

use crate::attachment::Location;
use crate::request::{Conversation, Piece, read_settings};

pub const REQUEST: Parser =
    Parser { name: "request", seeds: requests, rounds: 3000, property: a_request_keeps_its_texts_and_media };

pub const LOCATION: Parser = Parser {
    name: "location",
    seeds: || texts(&["https://me:key@a.test/b.png?c#d", "file://localhost/a%20b%", "data:image/png;base64,iVBO"]),
    rounds: 5000,
    property: a_location_is_decoded_and_shown_without_secrets,
};

fn requests() -> Vec<Vec<u8>> {
    let parts = json!([
        {"type": "text", "text": "What is this?"},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBO"}},
        {"type": "input_audio", "input_audio": {"data": "UklG", "format": "wav"}},
        {"type": "video", "path": "a.mp4"},
    ]);
    let format = json!({"type": "json_schema", "json_schema": {"schema": {"type": "object"}}});
    texts(&[
        json!({
            "messages": [{"role": "user", "content": parts}], "max_completion_tokens": 9, "response_format": format,
        }),
        json!({
            "messages": [{"role": "system", "content": "Be brief"}, {"role": "assistant", "content": null}],
            "stop": ["."], "seed": -1, "logit_bias": {"42": -100}, "tools": [], "reasoning_effort": "none",
            "chat_template_kwargs": {"enable_thinking": true}, "modalities": ["text"], "top_logprobs": 0,
        }),
    ])
}

fn a_request_keeps_its_texts_and_media(input: &[u8]) -> Option<()> {
    let mut fields: Map<String, Value> = ocellus::parse_json(input).ok()?;
    let messages = fields.shift_remove("messages");
    let (conversation, options) = (Conversation::parse(messages.as_ref()), read_settings(&fields));
    if let Err(problem) = &conversation {
        assert!(problem.field.as_ref().is_some_and(|field| field.starts_with("messages")), "{problem:?}");
    }
    let (turns, messages) = (conversation.ok()?.0, messages.unwrap());
    assert_eq!(turns.len(), messages.as_array().unwrap().len());
    for (index, turn) in turns.iter().enumerate() {
        let content = &messages[index]["content"];
        assert_eq!(turn.pieces.len(), content.as_array().map_or(1, Vec::len));
        for (place, piece) in turn.pieces.iter().enumerate() {
            let kind = content[place]["type"].as_str().unwrap_or("text");
            match piece {
                Piece::Text(text) => {
                    assert_eq!(text.as_str(), content.as_str().or(content[place][kind].as_str()).unwrap_or_default());
                }
                Piece::Media(media) => assert!(kind.contains(&media.kind.to_string()), "{kind} became {media}"),
            }
        }
    }
    let options = options.ok()?;
    if let Some(count) = fields.get("max_completion_tokens").and_then(Value::as_u64) {
        assert_eq!(options.max_new_tokens, Some(count as usize));
    }
    Some(())
}

fn a_location_is_decoded_and_shown_without_secrets(input: &[u8]) -> Option<()> {
    let text = String::from_utf8_lossy(input);
    let file = Location::File(format!("/folder/{text}").into());
    let escaped: String = text.bytes().map(|byte| format!("%{byte:02x}")).collect();
    assert_eq!(Location::parse(&format!("file:///folder/{escaped}")), file);
    let is_escape = |three: &[u8]| three[0] == b'%' && three[1..].iter().all(u8::is_ascii_hexdigit);
    if !text.as_bytes().windows(3).any(is_escape) {
        assert_eq!(Location::parse(&format!("file:///folder/{text}")), file);
    }
    let location = Location::parse(&text);
    let shown = matches!(location, Location::Url(_)).then(|| location.to_string())?;
    assert!(!shown.contains(['?', '#']) && !shown.split('/').nth(2).unwrap().contains('@'), "{shown}");
    Some(())
}
