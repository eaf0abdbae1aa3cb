//! `--config` with the files of MindSpeed-MM and onnxruntime-genai.
//!
//! Two published ones live outside the repository, so their tests run only when `OCELLUS_SHARED` names the folder that
//! holds their `configs`.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::cases::Case;
use crate::command::{CPU, Expect, TINY_SMOLVLM, ask, names, shared, without_model};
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
        "image_path": case.request.media[0].path,
        "prompts": case.request.prompt,
    })
}

/// The published file's shape with the sizes of the tiny Qwen2-VL, and a whole request to it.
fn mindspeed_for_qwen2_vl(case: &Case) -> Value {
    let mut config = mindspeed(case);
    config["img_context_token_id"] = 425.into();
    config["image_encoder"] = json!({
        "vision_encoder": {
            "model_id": "qwen2vit", "num_layers": 2, "hidden_size": 36, "ffn_hidden_size": 108, "llm_hidden_size": 60,
            "num_attention_heads": 3, "in_channels": 3, "patch_size": 14, "spatial_merge_size": 2,
            "temporal_patch_size": 2, "layernorm_epsilon": 1e-6, "activation_func": "quick_gelu",
        },
        "vision_projector": {"model_id": "lnmlp", "input_size": 36, "hidden_size": 60, "ffn_hidden_size": 144},
    });
    config["text_decoder"] = json!({
        "model_id": "qwen2lm", "num_layers": 2, "hidden_size": 60, "ffn_hidden_size": 83, "num_attention_heads": 3,
        "num_query_groups": 1, "max_position_embeddings": 1024, "vocab_size": 433, "rope_theta": 60.0,
        "untie_embeddings_and_output_weights": false, "position_embedding_type": "mrope", "mrope_section": [2, 3, 5],
        "rope_scaling": null, "normalization": "RMSNorm", "layernorm_epsilon": 0.003, "activation_func": "silu",
        "add_bias_linear": false, "add_qkv_bias": true, "is_encoder_decoder": false,
    });
    let generation = &mut config["generation_config"];
    generation["eos_token_id"] = json!([421, 419]);
    generation["vision_start_token_id"] = 422.into();
    generation["image_token_id"] = 425.into();
    generation["video_token_id"] = 426.into();
    config["min_pixels"] = 3136.into();
    config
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
fn a_shrunken_mindspeed_file_runs_qwen2_vl_with_no_difference_noted() {
    let case = Case::named("families", "qwen2-vl-max-pixels-raised");
    let config = JsonFile::new(mindspeed_for_qwen2_vl(&case));
    assert_agrees(&case, without_model("run", CPU).args(config.as_config()));
    let notes = without_model("run", CPU).args(config.as_config()).notes();
    assert!(notes.lines().all(|note| note.contains("cut off")), "{notes}");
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
    let Some(config) = shared("configs/qwen2vl-mindspeed.json") else { return };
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
    let Some(config) = shared("configs/gemma4-genai_config.json") else { return };
    let differing = ["num_hidden_layers", "hidden_size", "head_size", "num_key_value_heads", "vocab_size"];
    assert_runs_and_notes(&Case::named("tiny", "llama-stop"), &config, &differing, &[]);
    without_model("run", CPU).args(["Hello", "--config", &config]).assert_refused(GEMMA_RELEASE);
}
