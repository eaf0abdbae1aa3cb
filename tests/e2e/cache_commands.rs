//! `ocellus pull`, `list` and `rm`, on a mock hub and a cache of their own.

use std::fs;

use serde_json::{Value, json};

use crate::cases::Case;
use crate::checkpoint_copy::CheckpointCopy;
use crate::command::{Expect, TINY_LLAMA};
use crate::comparison::assert_agrees;
use crate::hub::User;
use crate::mock_hub::{COMMIT, MODEL_ID, MockHub};
use crate::{gemma, gemma_hub, phi_multimodal};

const FOLDER: &str = "models--ocellus-tests--tiny";

fn llama_user(hub: &MockHub) -> User {
    User::of(hub, Case::named("tiny", "llama-plain"))
}

fn pull(user: &User) -> String {
    user.subcommand(&["pull", MODEL_ID]).stdout_text()
}

fn listed(user: &User) -> Value {
    user.subcommand(&["list"]).json::<Value>()["models"].take()
}

fn downloads(hub: &MockHub) -> Vec<String> {
    let mut requests: Vec<String> = hub.requests().into_iter().filter(|request| request.starts_with("GET")).collect();
    requests.sort();
    requests
}

#[test]
fn a_pull_fetches_what_a_run_does_and_the_run_then_makes_no_request() {
    let cases = [
        Case::named("tiny", "llama-plain"),
        Case::named("tiny", "vlm-tile"),
        crate::florence::case("microsoft-od"),
        gemma::case("gemma4-audio-then-image"),
        Case::named(phi_multimodal::ANSWERS, "phi4mm-image-with-audio"),
        // Its adapters are in folders of their own.
        Case::named(phi_multimodal::ANSWERS, "phi4-multimodal-audio-with-image"),
    ];
    for case in cases {
        let copy = CheckpointCopy::of(&case.model);
        for duplicate in ["pytorch_model.bin", "model.onnx", "consolidated.safetensors"] {
            copy.write(duplicate, "the same weights");
        }
        let hub = MockHub::serve(copy.path(), "main");
        let user = User::of(&hub, case);
        assert!(pull(&user).starts_with(&format!("Pulled {MODEL_ID} (commit 0123456, ")));
        let requests = hub.requests();
        assert_agrees(&user.case, &mut user.command());
        assert_eq!(hub.requests(), requests, "{}", user.case.name);

        let other_hub = MockHub::serve(copy.path(), "main");
        let other = User::of(&other_hub, user.case);
        assert_agrees(&other.case, &mut other.command());
        assert_eq!(downloads(&hub), downloads(&other_hub), "{}", other.case.name);
    }
}

#[test]
fn a_pull_skips_the_shards_of_other_inputs_until_they_are_asked_for() {
    let copy = gemma_hub::sharded();
    let hub = MockHub::serve(copy.path(), "main");
    let mut user = User::of(&hub, gemma::case("gemma4-text"));
    user.subcommand(&["pull", MODEL_ID, "--inputs", "text"]).stdout_text();
    assert_eq!(gemma_hub::fetched(&hub.requests()), ["table.safetensors", "text.safetensors"]);
    assert_agrees(&user.case, user.command().args(["--inputs", "text"]).env("HF_HUB_OFFLINE", "1"));
    assert!(user.subcommand(&["list"]).stdout_text().contains("(main, partial)"));

    assert!(pull(&user).starts_with("Pulled"));
    user.turn_to(gemma::case("gemma4-audio-then-image"));
    assert_agrees(&user.case, user.command().env("HF_HUB_OFFLINE", "1"));
}

#[test]
fn an_unsupported_model_is_refused_before_its_large_files() {
    let copy = CheckpointCopy::of(TINY_LLAMA);
    copy.configure("model_type", "mamba");
    let hub = MockHub::serve(copy.path(), "main");
    let user = llama_user(&hub);
    user.subcommand(&["pull", MODEL_ID]).assert_refused("mamba");
    user.command().assert_refused("mamba");
    let downloads = downloads(&hub);
    assert!(downloads.iter().all(|request| request.contains("/config.json")), "{downloads:#?}");
}

#[test]
fn a_pull_moves_to_a_newer_commit_once_that_is_whole_and_a_run_does_not() {
    let copy = CheckpointCopy::of(TINY_LLAMA);
    let hub = MockHub::serve(copy.path(), "main");
    let user = llama_user(&hub);
    pull(&user);
    assert!(pull(&user).contains("is up to date"));

    // The hub has one commit, so the cached one is made to look older.
    let (folder, old) = (user.cache().join(FOLDER), "f".repeat(40));
    for part in ["snapshots", ".no_exist"] {
        fs::rename(folder.join(part).join(COMMIT), folder.join(part).join(&old)).unwrap();
    }
    fs::write(folder.join("refs/main"), &old).unwrap();
    let main = || fs::read_to_string(folder.join("refs/main")).unwrap();

    let weights = fs::read(folder.join("snapshots").join(&old).join("model.safetensors")).unwrap();
    copy.remove("model.safetensors");
    user.subcommand(&["pull", MODEL_ID]).assert_refused("model.safetensors");
    assert_agrees(&user.case, &mut user.command());
    assert_eq!(main(), old);

    // A real commit never gains a file, so the record of its absence must go.
    user.subcommand(&["rm", &format!("{MODEL_ID}@{COMMIT}")]).stdout_text();
    copy.write("model.safetensors", weights);
    let notes = user.subcommand(&["pull", MODEL_ID]).notes();
    assert!(notes.contains(&format!("`ocellus rm {MODEL_ID}@fffffff`")), "{notes}");
    assert_eq!(main(), COMMIT);

    user.subcommand(&["rm", &format!("{MODEL_ID}@fffffff")]).stdout_text();
    assert_eq!(listed(&user)[0]["revisions"].as_array().unwrap().len(), 1);
    assert_agrees(&user.case, user.command().env("HF_HUB_OFFLINE", "1"));
}

#[test]
fn a_pull_takes_a_revision_and_names_what_it_cannot_do() {
    let hub = MockHub::serve(TINY_LLAMA, "v2");
    let user = llama_user(&hub);
    user.subcommand(&["pull"]).assert_refused("MODEL");
    user.subcommand(&["pull", TINY_LLAMA]).assert_refused("owner/name");
    user.subcommand(&["pull", MODEL_ID, "--revision", "v3"]).assert_refused("v3");
    user.subcommand(&["pull", MODEL_ID]).env("HF_HUB_OFFLINE", "1").assert_refused("HF_HUB_OFFLINE");
    assert_eq!(listed(&user), json!([]));

    let output = user.subcommand(&["pull", "ocellus-tests/absent", MODEL_ID, "--revision", "v2"]).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("ocellus-tests/absent"));
    assert_agrees(&user.case, user.command().args(["--revision", "v2"]).env("HF_HUB_OFFLINE", "1"));
}

#[test]
fn list_and_rm_see_only_models_and_make_no_request() {
    let hub = MockHub::serve(TINY_LLAMA, "main");
    let user = llama_user(&hub);
    assert_eq!(user.subcommand(&["list"]).stdout_text(), "");
    pull(&user);
    let requests = hub.requests();
    let dataset = user.cache().join("datasets--ocellus-tests--tiny");
    fs::create_dir(&dataset).unwrap();

    let folder = user.cache().join(FOLDER);
    let files = fs::read_dir(folder.join("snapshots").join(COMMIT)).unwrap();
    let bytes: u64 = files.map(|file| fs::metadata(file.unwrap().path()).unwrap().len()).sum();
    let revision = json!({"commit": COMMIT, "refs": ["main"], "bytes": bytes, "whole": true});
    let model = json!({"id": MODEL_ID, "bytes": bytes + 40, "unfinished": false, "revisions": [revision]});
    assert_eq!(listed(&user), json!([model]));
    fs::write(folder.join("blobs/other.incomplete"), "the start").unwrap();
    let table = user.subcommand(&["list"]).stdout_text();
    let row = table.lines().nth(1).unwrap();
    assert!(row.starts_with(MODEL_ID) && row.ends_with("iB  0123456 (main); a download is unfinished"), "{table}");

    for name in ["../hub", "datasets/ocellus-tests/tiny", "ocellus-tests/tiny@../..", "ocellus-tests/tiny@v9"] {
        user.subcommand(&["rm", name]).assert_refused(name);
    }
    let removed = user.subcommand(&["rm", MODEL_ID]).stdout_text();
    assert!(removed.starts_with(&format!("Removed {MODEL_ID} and freed ")) && removed.ends_with("iB\n"), "{removed}");
    user.subcommand(&["rm", MODEL_ID]).assert_refused("ocellus list");
    assert_eq!(listed(&user), json!([]));
    assert!(dataset.is_dir());
    assert_eq!(hub.requests(), requests);
}
