//! The recorded cases as rows and requests in OpenAI's form.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::cases::recorded;
use crate::checkpoint_copy::CheckpointCopy;
use crate::command::{TINY_LLAMA, root};

pub struct Dialogue(Value);

impl Dialogue {
    pub fn named(set: &str, name: &str) -> Self {
        let case = recorded::<Value>(set).into_iter().find(|case| case["name"] == name);
        Self::of(case.unwrap_or_else(|| panic!("{set}.json has no case {name}")))
    }

    /// The text cases of the tiny Llama, whose prompts and answers differ in length.
    pub fn of_llama() -> Vec<Self> {
        recorded::<Value>("tiny").into_iter().filter(|case| case["model"] == TINY_LLAMA).map(Self::of).collect()
    }

    fn of(mut case: Value) -> Self {
        if case["messages"].is_null() {
            assert_eq!(case["images"], json!([]));
            let turns = [("system", &case["system"]), ("user", &case["prompt"])];
            let turns = turns.into_iter().filter(|(_, text)| !text.is_null());
            let messages: Value = turns.map(|(role, text)| json!({"role": role, "content": text})).collect();
            case["messages"] = messages;
            case["options"] = json!({"max_tokens": case["max_new_tokens"]});
        }
        Self(case)
    }

    pub fn model(&self) -> &str {
        self.0["model"].as_str().unwrap()
    }

    pub fn expected(&self) -> &Value {
        &self.0["expected"]
    }

    pub fn text(&self) -> &str {
        self.expected()["text"].as_str().unwrap()
    }

    /// The tokens of the prompt and of the answer.
    pub fn counts(&self) -> [usize; 2] {
        ["prompt_token_ids", "token_ids"].map(|field| self.expected()[field].as_array().unwrap().len())
    }

    /// With its media named by their paths, as transformers has them.
    pub fn row(&self) -> Value {
        with(self.0["options"].clone(), json!({"messages": self.0["messages"]}))
    }

    /// With its media as base64.
    pub fn request(&self) -> Value {
        let mut request = self.row();
        let contents = request["messages"].as_array_mut().unwrap().iter_mut();
        for part in contents.filter_map(|message| message["content"].as_array_mut()).flatten() {
            let Some(path) = part["path"].as_str() else { continue };
            let data = BASE64_STANDARD.encode(fs::read(root().join(path)).unwrap());
            let url = json!({"url": format!("data:application/octet-stream;base64,{data}")});
            *part = match part["type"].as_str().unwrap() {
                "audio" => json!({"type": "input_audio", "input_audio": {"data": data, "format": "wav"}}),
                "video" => json!({"type": "video_url", "video_url": url}),
                _ => json!({"type": "image_url", "image_url": url}),
            };
        }
        request
    }
}

/// An object with more fields, or other values for its own.
pub fn with(mut object: Value, more: Value) -> Value {
    let Value::Object(more) = more else { panic!("{more} is no object") };
    object.as_object_mut().unwrap().extend(more);
    object
}

pub fn greeting() -> Value {
    json!({"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 2})
}

/// The tiny Llama, with a context that no test lives to fill.
pub fn roomy_llama() -> CheckpointCopy {
    let copy = CheckpointCopy::of(TINY_LLAMA);
    copy.configure("max_position_embeddings", 1_000_000);
    copy
}

/// A request that the [`roomy_llama`] does not end.
pub fn endless() -> Value {
    with(greeting(), json!({"max_tokens": null, "suppress_tokens": [2]}))
}
