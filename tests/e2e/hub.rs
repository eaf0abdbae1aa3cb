//! Loading by hub id, from a mock hub into an empty cache.

use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::cases::Case;
use crate::command::{CPU, Expect};
use crate::comparison::assert_agrees;
use crate::mock_hub::{MODEL_ID, MockHub};

/// A user with a cache of their own, who asks for a tiny case's checkpoint by hub id.
pub struct User {
    pub case: Case,
    home: TempDir,
    endpoint: String,
}

impl User {
    pub fn of(hub: &MockHub, case: Case) -> User {
        User { case: by_hub_id(case), home: TempDir::new().unwrap(), endpoint: hub.endpoint() }
    }

    fn with_hub(name: &str, branch: &'static str) -> (User, MockHub) {
        let case = Case::named("tiny", name);
        let hub = MockHub::serve(&case.model, branch);
        (User::of(&hub, case), hub)
    }

    /// Goes on to another case, with the same cache.
    pub fn turn_to(&mut self, case: Case) {
        self.case = by_hub_id(case);
    }

    pub fn command(&self) -> Command {
        self.at_home(self.case.command(CPU))
    }

    /// The binary with only these arguments.
    pub fn subcommand(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ocellus"));
        command.args(arguments).env_remove("TRANSFORMERS_OFFLINE");
        self.at_home(command)
    }

    pub fn cache(&self) -> PathBuf {
        self.home.path().join("hub")
    }

    fn at_home(&self, mut command: Command) -> Command {
        command.env("HF_ENDPOINT", &self.endpoint).env("HF_HOME", self.home.path());
        for variable in ["HF_HUB_OFFLINE", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_TOKEN", "HF_TOKEN_PATH"] {
            command.env_remove(variable);
        }
        for proxy in ["ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY"] {
            command.env_remove(proxy).env_remove(proxy.to_lowercase());
        }
        command
    }
}

fn by_hub_id(case: Case) -> Case {
    Case { model: MODEL_ID.to_owned(), ..case }
}

#[test]
fn a_downloaded_model_answers_again_with_the_hub_gone() {
    for name in ["f16-plain", "vlm-tile"] {
        let (user, hub) = User::with_hub(name, "main");
        assert_agrees(&user.case, &mut user.command());
        assert!(user.home.path().join("hub/models--ocellus-tests--tiny/refs/main").is_file());
        drop(hub);
        assert_agrees(&user.case, &mut user.command());
        assert_agrees(&user.case, user.command().env("HF_HUB_OFFLINE", "1"));
    }
}

#[test]
fn a_revision_chooses_the_branch() {
    let (user, _hub) = User::with_hub("llama-plain", "v2");
    user.command().args(["--revision", "v3"]).assert_refused("v3");
    assert_agrees(&user.case, user.command().args(["--revision", "v2"]));
}

#[test]
fn an_unknown_hub_id_is_named() {
    let (mut user, _hub) = User::with_hub("llama-plain", "main");
    user.case.model = "ocellus-tests/absent".to_owned();
    user.command().assert_refused("ocellus-tests/absent");
}

#[test]
fn an_uncached_model_is_refused_offline() {
    let (user, _hub) = User::with_hub("llama-plain", "main");
    user.command().env("HF_HUB_OFFLINE", "1").assert_refused("HF_HUB_OFFLINE");
}
