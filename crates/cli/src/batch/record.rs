//! A line of the output.

use ocellus::Answer;
use serde_json::{Map, Value, json};

use super::row::{Heading, Origin};
use crate::problem::Problem;

/// How every line begins, by its [`Origin`].
pub const LINE_START: &str = r#"{"line":"#;
pub const FILE_START: &str = r#"{"file":"#;

/// The fields of `ocellus run --json` that a record has too.
const KEPT: [&str; 7] = ["text", "thought", "finish_reason", "parsed", "logprobs", "sequences", "windows"];

/// One object and a line break.
pub fn line(Heading { origin, key, fields }: Heading, outcome: &Result<Box<Answer>, Problem>) -> String {
    let mut record = Map::new();
    match origin {
        Origin::Line(number) => record.insert("line".into(), number.into()),
        Origin::File(name) => record.insert("file".into(), name.into()),
    };
    record.extend(fields);
    match outcome {
        Ok(answer) => {
            let mut whole = json!(answer);
            let kept = KEPT.map(|name| (name.to_owned(), whole[name].take()));
            record.extend(kept.into_iter().filter(|(_, value)| !value.is_null()));
            record.insert("prompt_tokens".into(), answer.prompt_token_ids.len().into());
            record.insert("completion_tokens".into(), crate::request::completion_tokens(answer).into());
        }
        Err(problem) => _ = record.insert("error".into(), json!(problem)),
    }
    record.insert("key".into(), key.into());
    format!("{}\n", Value::Object(record))
}
