//! `ocellus inspect`.

use std::fs;

use serde_json::{Value, json};

use crate::cases::Case;
use crate::command::{Expect, root};
use crate::hub::User;
use crate::mock_hub::{COMMIT, MODEL_ID, MockHub};
use crate::quantize::WIDE_LLAMA;

fn user_of(model: &str) -> (User, MockHub) {
    let hub = MockHub::serve(model, "main");
    (User::of(&hub, Case::named("tiny", "llama-plain")), hub)
}

#[test]
fn the_figures_follow_from_the_shapes_and_nothing_is_cached() {
    let (user, _hub) = user_of(WIDE_LLAMA);
    let found: Value = user.subcommand(&["inspect", MODEL_ID, "--context", "100"]).json();
    assert!(!user.cache().exists());
    let file = fs::metadata(root().join(WIDE_LLAMA).join("model.safetensors")).unwrap().len();
    let facts = ["family", "inputs", "download_bytes", "max_context", "context"].map(|name| found[name].clone());
    assert_eq!(json!(facts), json!(["llama", ["text"], file, 1024, 100]));

    // There are 963 rows of 128 values, 256 of 64, 256 of 72, which do not divide, and five norms. Rows are whole vectors.
    let weights = |long: u64, short: u64| 963 * long + 256 * short + 256 * 144 + 5 * 512;
    let expected = [("none", weights(256, 128)), ("q8", weights(144, 80)), ("q4", weights(80, 48))];
    assert_eq!(found["memory"].as_array().unwrap().len(), expected.len());
    for (memory, (precision, weights)) in found["memory"].as_array().unwrap().iter().zip(expected) {
        // A token has 32 keys and 32 values in each of two layers, and 17 values in the rotary table.
        let figures = ["quantize", "weight_bytes", "tower_bytes", "cache_bytes"].map(|name| memory[name].clone());
        assert_eq!(json!(figures), json!([precision, weights, 0, 100 * 4 * (2 * 64 + 17)]));
    }
}

#[test]
fn towers_count_only_if_their_inputs_are_wanted() {
    let (user, _hub) = user_of("tests/fixtures/tiny-wide-smolvlm");
    let all: Value = user.subcommand(&["inspect", MODEL_ID]).json();
    assert_eq!(all["inputs"], json!(["text", "image"]));
    let towers = |precision: usize| all["memory"][precision]["tower_bytes"].as_u64().unwrap();
    assert!(towers(0) > towers(1) && towers(1) == towers(2), "{all}");

    let text: Value = user.subcommand(&["inspect", MODEL_ID, "--inputs", "text"]).json();
    assert_eq!((&text["inputs"], &text["memory"][0]["tower_bytes"]), (&json!(["text"]), &json!(0)));
    assert_eq!(text["download_bytes"], all["download_bytes"], "the one file comes whole");
}

#[test]
fn adapters_that_a_cached_model_lacks_are_counted_and_not_downloaded() {
    let model = "tests/fixtures/tiny-phi4-multimodal";
    let (user, _hub) = user_of(model);
    user.subcommand(&["pull", MODEL_ID, "--inputs", "text"]).stdout_text();
    let found: Value = user.subcommand(&["inspect", MODEL_ID]).json();
    let files = ["model.safetensors", "speech-lora/adapter_model.safetensors", "vision-lora/adapter_model.safetensors"];
    let sizes = files.map(|file| fs::metadata(root().join(model).join(file)).unwrap().len());
    assert_eq!(found["download_bytes"], sizes.iter().sum::<u64>());
    let snapshot = user.cache().join(format!("models--{}/snapshots/{COMMIT}", MODEL_ID.replace('/', "--")));
    assert_eq!(files.map(|file| snapshot.join(file).exists()), [true, false, false]);
}

#[test]
fn a_person_gets_a_row_for_each_precision() {
    let (user, _hub) = user_of(WIDE_LLAMA);
    let table = user.subcommand(&["inspect", MODEL_ID]).stdout_text();
    let labels: Vec<&str> = table.lines().rev().take(3).filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(labels, ["q4", "q8", "none"]);
}

#[test]
fn a_context_beyond_the_models_and_a_missing_model_are_refused() {
    let (user, _hub) = user_of(WIDE_LLAMA);
    for context in ["0", "1025"] {
        user.subcommand(&["inspect", MODEL_ID, "--context", context]).assert_refused("1024");
    }
    user.subcommand(&["inspect", "nobody/nothing"]).assert_refused("nobody/nothing");
}
