//! `ocellus serve` under OpenAI's own Python client, which `cargo xtask setup` installs among the tools.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use crate::command::{CAT, Expect, TINY_GEMMA4, TINY_SMOLVLM, input, root};
use crate::dialogue::Dialogue;
use crate::file_server::direct;
use crate::server::Server;

fn python(script: &str, server: &Server) -> Command {
    let named = env::var_os("OCELLUS_TOOLS").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let tools = named.unwrap_or_else(|| env::home_dir().unwrap().join(".cache/ocellus-dev"));
    let program =
        root().join(tools).join("openai-venv").join(if cfg!(windows) { "Scripts/python.exe" } else { "bin/python" });
    assert!(program.exists(), "{} is missing; run `cargo xtask setup`", program.display());
    let mut command = Command::new(program);
    direct(&mut command).current_dir(root()).arg(script).env("PYTHONUTF8", "1");
    command.env("OPENAI_BASE_URL", format!("http://{}/v1", server.address)).env("OPENAI_API_KEY", "sesame");
    command
}

#[test]
fn the_official_client_gets_the_references_answers() {
    let server = Server::start(TINY_GEMMA4, &["--api-key", "sesame"]);
    let cases = ["gemma4-system", "gemma4-image-then-audio"].map(|name| {
        let case = Dialogue::named("gemma4", name);
        json!({"request": case.request(), "expected": case.expected()})
    });
    let output = python("tests/e2e/openai_checks.py", &server).stdin(input(json!(cases).to_string())).stdout_text();
    assert_eq!(output.trim_end(), "checked 2 cases");
}

#[test]
fn the_example_streams_an_answer_about_a_picture() {
    let server = Server::start(TINY_SMOLVLM, &["--no-image-splitting", "--max-new-tokens", "12"]);
    let output = python("examples/openai_client.py", &server).args(["What is in this picture?", CAT]).stdout_text();
    assert_eq!(output.trim_end(), Dialogue::named("conversations", "first").text());
}
