//! Gemma 4 with onnxruntime-genai's `genai_config.json`.

use serde_json::{Value, json};

use crate::command::{CPU, Expect, ask, names, shared};
use crate::comparison::assert_agrees;
use crate::gemma::case;
use crate::json_file::JsonFile;
use crate::published::{WEIGHTS, published_over_tiny};

/// The published file's shape with the sizes of the tiny E2B. It samples from the best token alone.
fn shrunken() -> Value {
    let graph =
        |name: &str| json!({"filename": format!("{name}/model.onnx"), "session_options": {"provider_options": []}});
    let mut config = json!({
        "model": {
            "type": "gemma4", "vocab_size": 471, "context_length": 4096,
            "bos_token_id": 2, "eos_token_id": [1, 16], "pad_token_id": 0,
            "image_token_id": 466, "audio_token_id": 467, "boa_token_id": 465,
            "embedding": graph("embedding"), "vision": graph("vision_encoder"), "speech": graph("audio_encoder"),
            "decoder": {
                "filename": "decoder/model.onnx", "head_size": 12, "hidden_size": 38, "num_attention_heads": 3,
                "num_hidden_layers": 9, "num_key_value_heads": 1,
            },
        },
        "search": {
            "do_sample": true, "early_stopping": true, "max_length": 4096, "min_length": 0, "num_beams": 1,
            "num_return_sequences": 1, "past_present_share_buffer": false, "repetition_penalty": 1.0,
            "temperature": 1.0, "top_k": 1, "top_p": 1.0,
        },
    });
    config["model"]["vision"]["spatial_merge_size"] = 2.into();
    config
}

#[test]
fn a_shrunken_file_runs_with_no_difference_noted() {
    let mut case = case("gemma4-image-then-audio");
    case.take("do_sample");
    let config = JsonFile::new(shrunken());
    assert_agrees(&case, case.command(CPU).args(config.as_config()));
    let notes = case.command(CPU).args(config.as_config()).notes();
    assert!(notes.lines().all(|note| note.contains("cut off") || names(note, "early-stopping")), "{notes}");
}

/// With no weights beside the published settings, loading must get as far as asking for those.
#[test]
fn the_published_file_is_accepted_with_e2b() {
    let Some(config) = shared("configs/gemma4-genai_config.json") else { return };
    let copy = published_over_tiny("google--gemma-4-E2B-it", "gemma4").unwrap();
    ask(copy.path()).args(["--config", &config]).assert_refused(WEIGHTS);
}

#[test]
fn the_published_file_differs_from_the_tiny_model_only_in_size() {
    let Some(config) = shared("configs/gemma4-genai_config.json") else { return };
    let notes = case("gemma4-text").command(CPU).args(["--config", &config]).notes();
    let noted = ["hidden_size", "head_size", "audio_token_id", "model.type", "num_key_value_heads"];
    assert_eq!(noted.map(|field| names(&notes, field)), [true, true, true, false, false], "{notes}");
}
