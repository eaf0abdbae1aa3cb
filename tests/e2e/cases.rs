//! The recorded requests and the reference's answers to them.

use std::fs;
use std::process::Command;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::command::{flags, ocellus, root};

#[derive(Deserialize)]
pub struct Case {
    pub name: String,
    /// A folder under the repository's root, or a hub id.
    pub model: String,
    pub expected: Expected,
    #[serde(flatten)]
    pub request: Request,
}

/// One user turn: the images, then the text.
#[derive(Default, Deserialize)]
#[serde(from = "Layout")]
pub struct Request {
    pub prompt: String,
    system: Option<String>,
    pub images: Vec<String>,
    pub options: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Layout {
    Messages {
        messages: [Message; 1],
        options: Map<String, Value>,
    },
    Flat {
        prompt: String,
        system: Option<String>,
        images: Vec<String>,
        #[serde(flatten)]
        options: Map<String, Value>,
    },
}

#[derive(Deserialize)]
struct Message {
    content: Vec<Part>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Part {
    Text { text: String },
    Image { path: String },
}

impl From<Layout> for Request {
    fn from(layout: Layout) -> Self {
        match layout {
            Layout::Flat { prompt, system, images, options } => Self { prompt, system, images, options },
            Layout::Messages { messages: [message], options } => {
                let mut request = Self { options, ..Self::default() };
                for part in message.content {
                    match part {
                        Part::Text { text } => request.prompt += &text,
                        Part::Image { path } => request.images.push(path),
                    }
                }
                request
            }
        }
    }
}

#[derive(Deserialize)]
pub struct Expected {
    pub prompt_token_ids: Vec<u32>,
    #[serde(flatten)]
    pub best: Sequence,
    /// For each step, or for the first ones, the five best token ids with their logprobs, best first.
    pub top: Vec<[(u32, f64); 5]>,
    /// Empty unless several are asked for.
    #[serde(default)]
    pub sequences: Vec<Sequence>,
}

#[derive(Deserialize)]
pub struct Sequence {
    pub token_ids: Vec<u32>,
    pub text: String,
    pub finish_reason: String,
    /// One for each token.
    #[serde(default)]
    pub logprobs: Vec<f64>,
    pub score: Option<f64>,
}

impl Case {
    /// Every case of the set `tiny`, `real`, `controls` or `controls-real`.
    pub fn all(set: &str) -> Vec<Case> {
        let path = root().join(format!("tests/fixtures/answers/{set}.json"));
        let text = fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        let mut cases: Vec<Case> = serde_json::from_str(&text).unwrap();
        assert!(!cases.is_empty(), "{} holds no case", path.display());
        // A plain greedy answer records its logprobs only as the best of each step.
        for Case { expected, .. } in cases.iter_mut().filter(|case| case.expected.best.logprobs.is_empty()) {
            expected.best.logprobs = expected.top.iter().map(|top| top[0].1).collect();
        }
        cases
    }

    pub fn named(set: &str, name: &str) -> Case {
        let case = Case::all(set).into_iter().find(|case| case.name == name);
        case.unwrap_or_else(|| panic!("{set}.json has no case {name}"))
    }

    /// Removes an option from the request, so that a test can give it by another road.
    pub fn take(&mut self, option: &str) -> Value {
        self.request.options.remove(option).unwrap_or_else(|| panic!("{} does not set {option}", self.name))
    }

    /// The command that makes this request.
    pub fn command(&self, device: &str) -> Command {
        let Request { prompt, system, images, options } = &self.request;
        let mut command = ocellus("run", &self.model, device);
        command.arg(prompt).args(flags(options));
        for image in images {
            command.args(["--image", image]);
        }
        if let Some(system) = system {
            command.args(["--system", system]);
        }
        command
    }
}
