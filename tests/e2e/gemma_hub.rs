//! What a hub is asked for when Gemma 4 loads and answers.

use crate::checkpoint_copy::CheckpointCopy;
use crate::command::TINY_GEMMA4;
use crate::comparison::assert_agrees;
use crate::gemma::case;
use crate::hub::User;
use crate::mock_hub::MockHub;

const SHARDS: [(&str, &[&str]); 4] = [
    ("table.safetensors", &["model.language_model.embed_tokens_per_layer"]),
    ("text.safetensors", &["model.language_model"]),
    ("vision.safetensors", &["model.vision_tower", "model.embed_vision"]),
    ("audio.safetensors", &["model.audio_tower", "model.embed_audio"]),
];

pub fn sharded() -> CheckpointCopy {
    let copy = CheckpointCopy::of(TINY_GEMMA4);
    copy.shard(&SHARDS);
    copy
}

/// All that the hub hears while a new user gets the case's answer. Files may come in any order, so it is sorted.
fn requests_for(model: &str, name: &str, arguments: &[&str]) -> Vec<String> {
    let hub = MockHub::serve(model, "main");
    let user = User::of(&hub, case(name));
    assert_agrees(&user.case, user.command().args(arguments));
    let mut requests = hub.requests();
    requests.sort();
    requests
}

pub fn fetched(requests: &[String]) -> Vec<&'static str> {
    let is_fetched = |file: &&str| requests.iter().any(|request| request.starts_with("GET") && request.contains(file));
    SHARDS.map(|(file, _)| file).into_iter().filter(is_fetched).collect()
}

/// Requests for rows of the per-layer table would spell out the conversation.
#[test]
fn no_request_depends_on_the_prompt_or_the_answer() {
    let copy = sharded();
    for model in [TINY_GEMMA4, copy.path()] {
        let first = requests_for(model, "gemma4-text", &[]);
        assert!(first.iter().any(|request| request.contains(".safetensors")), "{first:#?}");
        for name in ["gemma4-non-ascii", "gemma4-across-window", "gemma4-beams", "gemma4-audio-then-image"] {
            assert_eq!(requests_for(model, name, &[]), first, "{name}");
        }
    }
}

#[test]
fn after_a_question_in_text_the_towers_work_with_the_hub_gone() {
    let copy = sharded();
    let hub = MockHub::serve(copy.path(), "main");
    let mut user = User::of(&hub, case("gemma4-text"));
    assert_agrees(&user.case, &mut user.command());
    drop(hub);
    user.turn_to(case("gemma4-audio-then-image"));
    assert_agrees(&user.case, user.command().env("HF_HUB_OFFLINE", "1"));
}

#[test]
fn only_the_weights_of_named_inputs_are_fetched() {
    let copy = sharded();
    let [table, text, vision, audio] = SHARDS.map(|(file, _)| file);
    let files = |name, inputs| fetched(&requests_for(copy.path(), name, &["--inputs", inputs]));
    assert_eq!(files("gemma4-text", "text"), [table, text]);
    assert_eq!(files("gemma4-text", "text,image"), [table, text, vision]);
    assert_eq!(files("gemma4-audio-short", "text,audio"), [table, text, audio]);
}

#[test]
fn a_tower_that_was_left_out_is_fetched_by_a_later_load() {
    let copy = sharded();
    let hub = MockHub::serve(copy.path(), "main");
    let mut user = User::of(&hub, case("gemma4-text"));
    assert_agrees(&user.case, user.command().args(["--inputs", "text"]));
    assert_agrees(&user.case, user.command().args(["--inputs", "text"]).env("HF_HUB_OFFLINE", "1"));
    user.turn_to(case("gemma4-audio-short"));
    assert_agrees(&user.case, &mut user.command());
}
