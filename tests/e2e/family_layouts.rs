//! The other layouts in which Qwen, Mistral and Phi checkpoints are saved, and those that must be refused.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::cases::{Case, recorded};
use crate::checkpoint_copy::CheckpointCopy;
use crate::command::{CPU, Expect, TINY_QWEN2_VL, ask, ocellus};
use crate::comparison::assert_agrees;
use crate::families::TELLING_CASES;

const TINY_FP8: &str = "tests/fixtures/tiny-ministral3-fp8";

/// The settings that `save_pretrained` writes for a checkpoint.
#[derive(Deserialize)]
pub struct Resaved {
    pub model: String,
    pub files: Map<String, Value>,
}

fn copy_of(family: &str) -> CheckpointCopy {
    CheckpointCopy::of(&format!("tests/fixtures/tiny-{family}"))
}

#[test]
fn settings_as_current_transformers_saves_them() {
    let all: Vec<Resaved> = recorded("resaved");
    for name in TELLING_CASES.into_iter().chain(["qwen2-vl-video-mp4"]) {
        let mut case = Case::named("families", name);
        let resaved = all.iter().find(|resaved| resaved.model == case.model).unwrap();
        let copy = case.move_to_copy();
        if copy.has("preprocessor_config.json") {
            copy.remove("preprocessor_config.json");
        }
        for (file, content) in &resaved.files {
            copy.write(file, content.to_string());
        }
        assert_agrees(&case, &mut case.command(CPU));
    }
}

#[test]
fn tensor_prefixes_as_transformers_has_them_in_memory() {
    let qwen2_vl = [("visual.", "model.visual."), ("model.", "model.language_model.")].as_slice();
    let mistral3 = &[
        ("language_model.model.", "model.language_model."),
        ("language_model.lm_head.", "lm_head."),
        ("vision_tower.", "model.vision_tower."),
        ("multi_modal_projector.", "model.multi_modal_projector."),
    ];
    for (family, prefixes) in [("qwen2-vl", qwen2_vl), ("mistral3", mistral3), ("ministral3-fp8", mistral3)] {
        let mut case = Case::named("families", &format!("{family}-image"));
        let copy = case.move_to_copy();
        copy.swap_prefixes(prefixes);
        assert_agrees(&case, &mut case.command(CPU));
    }
}

/// The published 7B has a head of its own. One that equals the embedding must give the tied model's answer.
#[test]
fn qwen2_vl_untied() {
    let mut case = Case::named("families", "qwen2-vl-image");
    let copy = case.move_to_copy();
    copy.configure("tie_word_embeddings", false);
    case.command(CPU).assert_refused("lm_head.weight");
    copy.duplicate_tensor("model.embed_tokens.weight", "lm_head.weight");
    assert_agrees(&case, &mut case.command(CPU));
}

#[test]
fn a_missing_tensor_is_named() {
    let tensors = [
        ("qwen2-vl", "visual.merger.ln_q.bias"),
        ("qwen2", "model.layers.2.self_attn.k_proj.bias"),
        ("mistral", "lm_head.weight"),
        ("mistral3", "multi_modal_projector.linear_2.bias"),
        ("ministral3-fp8", "language_model.model.layers.1.mlp.up_proj.weight_scale_inv"),
        ("phi3", "model.layers.1.self_attn.qkv_proj.weight"),
        ("phi4-mini", "model.layers.0.mlp.gate_up_proj.weight"),
    ];
    for (family, tensor) in tensors {
        let copy = copy_of(family);
        copy.remove_tensor(tensor);
        ask(copy.path()).assert_refused(tensor);
    }
}

#[test]
fn a_surplus_tensor_is_named() {
    let tensors = [
        ("qwen2-vl", "visual.blocks.1.norm1.weight", "visual.blocks.2.norm1.weight"),
        ("qwen2", "model.norm.weight", "model.layers.0.self_attn.q_norm.weight"),
        ("mistral", "model.norm.weight", "model.layers.2.input_layernorm.weight"),
        ("mistral3", "vision_tower.ln_pre.weight", "vision_tower.ln_post.weight"),
        ("ministral3-fp8", "language_model.model.norm.weight", "multi_modal_projector.linear_1.bias"),
        ("phi4", "model.norm.weight", "model.layers.0.self_attn.o_proj.lora_A.weight"),
    ];
    for (family, original, surplus) in tensors {
        let copy = copy_of(family);
        copy.duplicate_tensor(original, surplus);
        ask(copy.path()).assert_refused(surplus);
    }
}

#[test]
fn block_wise_fp8_is_refused() {
    let copy = CheckpointCopy::of(TINY_FP8);
    copy.edit_json("config.json", |config| config["quantization_config"]["weight_block_size"] = json!([128, 128]));
    ask(copy.path()).assert_refused("block");
}

#[test]
fn awq_is_refused() {
    let copy = CheckpointCopy::of(TINY_QWEN2_VL);
    copy.configure("quantization_config", json!({"quant_method": "awq", "bits": 4, "group_size": 128}));
    ask(copy.path()).assert_refused("awq");
}

/// transformers applies `added_tokens_decoder` over `tokenizer.json`, so the answers stay as recorded.
#[test]
fn added_tokens_and_their_flags_that_only_the_tokenizer_config_has() {
    let unstripped: fn(&mut Vec<Value>) = |tokens| tokens.iter_mut().for_each(|token| token["rstrip"] = false.into());
    for (name, change) in [("phi3-system", unstripped), ("qwen2-system", Vec::clear)] {
        let mut case = Case::named("families", name);
        let copy = case.move_to_copy();
        copy.edit_json("tokenizer.json", |file| change(file["added_tokens"].as_array_mut().unwrap()));
        assert_agrees(&case, &mut case.command(CPU));
    }
}

#[test]
fn a_llama_checkpoint_is_tokenised_as_its_class_would() {
    for case in recorded::<Value>("tokenizer-classes") {
        let (copy, settings) = (copy_of("mistral"), case["settings"].as_object().unwrap());
        copy.configure("model_type", "llama");
        copy.edit_json("tokenizer_config.json", |config| config.as_object_mut().unwrap().extend(settings.clone()));
        let mut command = ocellus("run", copy.path(), CPU);
        let answer: Value = command.args([case["prompt"].as_str().unwrap(), "--max-new-tokens", "1"]).json();
        assert_eq!(answer["prompt_token_ids"], case["prompt_token_ids"], "{settings:?}");
    }
}
