//! The recorded requests and the reference's answers to them.

use std::fs;
use std::process::Command;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::checkpoint_copy::CheckpointCopy;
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

/// One user turn: the media, then the text.
#[derive(Default, Deserialize)]
#[serde(from = "Layout")]
pub struct Request {
    pub prompt: String,
    system: Option<String>,
    pub media: Vec<Medium>,
    pub options: Map<String, Value>,
    /// It has several turns or a video made of frames, which the command cannot express.
    needs_api: bool,
}

pub struct Medium {
    flag: &'static str,
    pub path: String,
}

impl Medium {
    fn image(path: String) -> Self {
        Self { flag: "--image", path }
    }
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Layout {
    Messages {
        messages: Vec<Message>,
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
    role: String,
    content: Vec<Part>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Part {
    Text { text: String },
    Image { path: String },
    Audio { path: String },
    Video { path: Option<String> },
}

impl Request {
    fn add(&mut self, role: &str, part: Part) {
        match (role, part) {
            ("system", Part::Text { text }) => self.system = Some(text),
            ("user", Part::Text { text }) => self.prompt += &text,
            ("user", Part::Image { path }) => self.media.push(Medium::image(path)),
            ("user", Part::Audio { path }) => self.media.push(Medium { flag: "--audio", path }),
            ("user", Part::Video { path: Some(path) }) => self.media.push(Medium { flag: "--video", path }),
            _ => self.needs_api = true,
        }
    }
}

impl From<Layout> for Request {
    fn from(layout: Layout) -> Self {
        match layout {
            Layout::Flat { prompt, system, images, options } => {
                let media = images.into_iter().map(Medium::image).collect();
                Self { prompt, system, media, options, needs_api: false }
            }
            Layout::Messages { messages, options } => {
                let mut request = Self { options, ..Self::default() };
                for Message { role, content } in messages {
                    content.into_iter().for_each(|part| request.add(&role, part));
                }
                request
            }
        }
    }
}

#[derive(Deserialize)]
pub struct Expected {
    pub prompt_token_ids: Vec<i64>,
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
    /// Only for a task of Florence-2.
    pub parsed: Option<Value>,
}

/// The entries of a file in `tests/fixtures/answers`.
pub fn recorded<T: DeserializeOwned>(set: &str) -> Vec<T> {
    let path = root().join(format!("tests/fixtures/answers/{set}.json"));
    let text = fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    let entries: Vec<T> = serde_json::from_str(&text).unwrap();
    assert!(!entries.is_empty(), "{} is empty", path.display());
    entries
}

impl Case {
    /// Every case of a file of answers that the command can express.
    pub fn all(set: &str) -> Vec<Case> {
        let mut cases: Vec<Case> = recorded(set);
        cases.retain(|case| !case.request.needs_api);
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

    /// Points the case at a copy of its checkpoint, which lasts as long as the returned value.
    pub fn move_to_copy(&mut self) -> CheckpointCopy {
        let copy = CheckpointCopy::of(&self.model);
        self.model = copy.path().to_owned();
        copy
    }

    /// The command that makes this request.
    pub fn command(&self, device: &str) -> Command {
        let Request { prompt, system, media, options, .. } = &self.request;
        let mut command = ocellus("run", &self.model, device);
        command.arg(prompt).args(flags(options));
        for Medium { flag, path } in media {
            command.arg(flag).arg(path);
        }
        if let Some(system) = system {
            command.args(["--system", system]);
        }
        command
    }
}
