//! `--config` with the files of MindSpeed-MM and onnxruntime-genai.
//!
//! Two published ones live outside the repository, so their tests run only when `OCELLUS_SHARED` names the folder that
//! holds their `configs`.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::cases::Case;
use crate::command::{CPU, Expect, TINY_SMOLVLM, ask, names, without_model};
use crate::comparison::assert_agrees;
use crate::json_file::JsonFile;

const GEMMA_RELEASE: &str = "google/gemma-4-E2B-it";

/// A whole request to the tiny SmolVLM, greedy in effect.
fn mindspeed(case: &Case) -> Value {
    json!({
        "pipeline_class": "Qwen2VlPipeline",
        "image_encoder": {"vision_encoder": {"num_layers": 2, "hidden_size": 30, "patch_size": 4, "freeze": true}},
        "text_decoder": {
            "num_layers": 2, "hidden_size": 44, "ffn_hidden_size": 70, "num_attention_heads": 4, "num_query_groups": 2,
            "vocab_size": 459, "pipeline_num_layers": [1, 1], "attention_dropout": 0.0,
        },
        "device": "npu",
        "tokenizer": {"hub_backend": "hf", "from_pretrained": case.model},
        "generation_config": {
            "do_sample": true, "temperature": 0.01, "top_k": 1, "top_p": 0.001, "kv_cache": true, "dola_layers": null,
            "max_length": 20, "max_new_tokens": case.request.options["max_new_tokens"], "eos_token_id": [1],
        },
        "max_pixels": case.request.options["max_pixels"],
        "image_path": case.request.images[0],
        "prompts": case.request.prompt,
    })
}

/// Settings for the tiny Llama, greedy in effect.
fn genai() -> Value {
    json!({
        "model": {
            "type": "llama", "vocab_size": 419, "context_length": 1024, "eos_token_id": [1],
            "decoder": {
                "filename": "model.onnx", "session_options": {"provider_options": []}, "head_size": 10,
                "hidden_size": 42, "num_attention_heads": 6, "num_hidden_layers": 3, "num_key_value_heads": 2,
            },
        },
        "search": {
            "do_sample": true, "top_k": 1, "early_stopping": true, "max_length": 1024, "num_beams": 1,
            "past_present_share_buffer": false,
        },
    })
}

fn published(name: &str) -> Option<String> {
    let shared = std::env::var_os("OCELLUS_SHARED")?;
    Some(Path::new(&shared).join("configs").join(name).to_str().unwrap().to_owned())
}

/// The case's answer must come with this config, and the notes must name the `differing` fields and no `equal` one.
#[track_caller]
fn assert_runs_and_notes(case: &Case, config: &str, differing: &[&str], equal: &[&str]) {
    assert_agrees(case, case.command(CPU).args(["--config", config]));
    let notes = case.command(CPU).args(["--config", config]).notes();
    assert!(differing.iter().all(|field| names(&notes, field)), "one of {differing:?} is missing in:\n{notes}");
    assert!(!equal.iter().any(|field| names(&notes, field)), "one of {equal:?} is named in:\n{notes}");
}

#[test]
fn a_mindspeed_file_gives_the_model_the_prompt_the_image_and_the_limits() {
    let case = Case::named("controls", "max-pixels");
    let config = JsonFile::new(mindspeed(&case));
    assert_agrees(&case, without_model("run", CPU).args(config.as_config()));
}

#[test]
fn the_command_wins_over_a_mindspeed_file() {
    let case = Case::named("controls", "max-pixels");
    let mut config = mindspeed(&case);
    config["tokenizer"]["from_pretrained"] = "no/such/folder".into();
    config["image_path"] = "no-such-picture.png".into();
    config["prompts"] = "Another prompt.".into();
    config["max_pixels"] = 90_000.into();
    assert_agrees(&case, case.command(CPU).args(JsonFile::new(config).as_config()));
}

#[test]
fn a_mindspeed_file_for_another_architecture_is_noted() {
    let case = Case::named("controls", "max-pixels");
    let mut config = mindspeed(&case);
    config["text_decoder"]["num_query_groups"] = 4.into();
    config["image_encoder"]["vision_encoder"]["patch_size"] = 14.into();
    let config = JsonFile::new(config);
    assert_runs_and_notes(&case, config.path(), &["num_query_groups", "patch_size"], &["hidden_size", "num_layers"]);
}

#[test]
fn a_genai_file_gives_its_search_and_has_its_architecture_compared() {
    let mut case = Case::named("controls", "repetition");
    let mut config = genai();
    config["search"]["repetition_penalty"] = case.take("repetition_penalty");
    config["search"]["max_length"] = (case.expected.prompt_token_ids.len() + case.expected.best.token_ids.len()).into();
    case.take("max_new_tokens");
    config["model"]["decoder"]["head_size"] = 64.into();
    assert_runs_and_notes(&case, JsonFile::new(config).path(), &["head_size"], &["hidden_size", "vocab_size"]);
}

#[test]
fn stop_tokens_add_to_the_checkpoints() {
    let case = Case::named("tiny", "llama-stop");
    let answer = &case.expected.best.token_ids;
    let tokens_with = |stop: u32| {
        let mut onnx = genai();
        onnx["model"]["eos_token_id"] = stop.into();
        let ascend = json!({"pipeline_class": "Qwen2VlPipeline", "generation_config": {"eos_token_id": [stop]}});
        [onnx, ascend].map(|config| case.command(CPU).args(JsonFile::new(config).as_config()).token_ids())
    };
    assert_eq!(tokens_with(answer[0]), [&answer[..1]; 2]);
    assert_eq!(tokens_with((0..).find(|id| !answer.contains(id)).unwrap()), [&answer[..]; 2]);
}

#[test]
fn a_folder_of_onnx_graphs_names_the_release_to_use() {
    let mut config = genai();
    config["model"]["type"] = "gemma4".into();
    config["model"]["decoder"]["hidden_size"] = 1536.into();
    config["model"]["decoder"]["num_hidden_layers"] = 35.into();
    let folder = TempDir::new().unwrap();
    let config_path = folder.path().join("genai_config.json");
    fs::write(&config_path, config.to_string()).unwrap();
    fs::write(folder.path().join("model.onnx"), b"").unwrap();
    ask(folder.path().to_str().unwrap()).assert_refused(GEMMA_RELEASE);
    without_model("run", CPU).args(["Hello", "--config"]).arg(config_path).assert_refused(GEMMA_RELEASE);
}

#[test]
fn the_published_mindspeed_file() {
    let Some(config) = published("qwen2vl-mindspeed.json") else { return };
    let differing = ["num_layers", "hidden_size", "num_query_groups", "vocab_size", "patch_size"];
    let mut case = Case::named("controls", "min-pixels-one-tile");
    case.take("min_pixels");
    assert_runs_and_notes(&case, &config, &differing, &["in_channels"]);
    let alone = ["--config", &config];
    without_model("run", CPU).args(alone).assert_refused("ckpt/hf_path/Qwen2-VL-7B-Instruct");
    ask(TINY_SMOLVLM).args(alone).assert_refused("examples/qwen2vl/demo.jpeg");
}

#[test]
fn the_published_genai_file() {
    let Some(config) = published("gemma4-genai_config.json") else { return };
    let differing = ["num_hidden_layers", "hidden_size", "head_size", "num_key_value_heads", "vocab_size"];
    assert_runs_and_notes(&Case::named("tiny", "llama-stop"), &config, &differing, &[]);
    without_model("run", CPU).args(["Hello", "--config", &config]).assert_refused(GEMMA_RELEASE);
}
