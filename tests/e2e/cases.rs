//! The recorded requests and the reference's answers to them.

use std::fs;
use std::process::Command;

use serde::Deserialize;

use crate::command::{ocellus, root};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    pub name: String,
    /// A folder under the repository's root, or a hub id.
    pub model: String,
    prompt: String,
    system: Option<String>,
    pub images: Vec<String>,
    max_new_tokens: usize,
    max_image_tokens: Option<usize>,
    #[serde(default)]
    no_image_splitting: bool,
    pub expected: Expected,
}

#[derive(Deserialize)]
pub struct Expected {
    pub prompt_token_ids: Vec<u32>,
    pub token_ids: Vec<u32>,
    pub text: String,
    pub finish_reason: String,
    /// For each step, the five best token ids with their logprobs, best first.
    pub top: Vec<[(u32, f64); 5]>,
}

impl Case {
    /// Every case of the set `tiny` or `real`.
    pub fn all(set: &str) -> Vec<Case> {
        let path = root().join(format!("tests/fixtures/answers/{set}.json"));
        let text = fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        let cases: Vec<Case> = serde_json::from_str(&text).unwrap();
        assert!(!cases.is_empty(), "{} holds no case", path.display());
        cases
    }

    pub fn named(set: &str, name: &str) -> Case {
        let case = Case::all(set).into_iter().find(|case| case.name == name);
        case.unwrap_or_else(|| panic!("{set}.json has no case {name}"))
    }

    /// The command that makes this request.
    pub fn command(&self, device: &str) -> Command {
        let mut command = ocellus("run", &self.model, device);
        command.arg(&self.prompt).args(["--max-new-tokens", &self.max_new_tokens.to_string()]);
        for image in &self.images {
            command.args(["--image", image]);
        }
        if let Some(system) = &self.system {
            command.args(["--system", system]);
        }
        if let Some(budget) = self.max_image_tokens {
            command.args(["--max-image-tokens", &budget.to_string()]);
        }
        if self.no_image_splitting {
            command.arg("--no-image-splitting");
        }
        command
    }
}
