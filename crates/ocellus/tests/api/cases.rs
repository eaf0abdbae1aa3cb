//! Recorded conversations as requests, and their comparison with the reference.

use ocellus::{Message, Model, Request, Video};
use serde_json::{Value, json};

use crate::harness::{Run, merged, options, stream};
use crate::{in_repository, list, read_audio, read_image};

/// The case's request, with `more` options.
pub fn request(case: &Value, more: Value) -> Request {
    let append = |message: Message, part: &Value| match (part["type"].as_str().unwrap(), part["path"].as_str()) {
        ("text", _) => message.text(part["text"].as_str().unwrap()),
        ("image", _) => message.image(read_image(&part["path"])),
        ("audio", _) => message.audio(read_audio(&part["path"])),
        (_, Some(path)) => message.video(Video::open(in_repository(path)).unwrap()),
        _ => message
            .video(Video::from_frames(list::<Value>(&part["frames"]).iter().map(read_image).collect(), None).unwrap()),
    };
    let message = |turn: &Value| {
        let start = Message::new(serde_json::from_value(turn["role"].clone()).unwrap());
        list::<Value>(&turn["content"]).iter().fold(start, append)
    };
    let mut request = Request::new(list::<Value>(&case["messages"]).iter().map(message));
    request.options = options(&merged(&case["options"], more));
    request
}

pub fn parts(case: &Value) -> impl Iterator<Item = Value> {
    list::<Value>(&case["messages"]).into_iter().flat_map(|turn| list::<Value>(&turn["content"]))
}

pub fn prompt(case: &Value) -> Vec<u32> {
    list(&case["expected"]["prompt_token_ids"])
}

/// Runs a case and compares it with the reference.
pub fn check(model: &Model, case: &Value) -> Run {
    let run = stream(model, request(case, json!({"logprobs": true, "top_logprobs": 5})), |_| false);
    compare(&run, case);
    run
}

pub fn compare(run: &Run, case: &Value) {
    let (answer, expected) = (serde_json::to_value(&run.answer).unwrap(), &case["expected"]);
    for field in ["prompt_token_ids", "token_ids", "text", "finish_reason", "parsed"] {
        assert_eq!(answer[field], expected[field], "{field} of {}", case["name"]);
    }
    let tolerance = if parts(case).all(|part| part["type"] == "text") { 0.005 } else { 0.05 };
    for (entry, top) in run.answer.logprobs.iter().flatten().zip(list::<Vec<(u32, f32)>>(&expected["top"])) {
        for (actual, (_, expected)) in entry.top.iter().zip(top) {
            assert!((actual.logprob - expected).abs() < tolerance, "{actual:?} is not {expected} in {}", case["name"]);
        }
    }
}
