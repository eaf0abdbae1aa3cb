//! The other layouts in which Gemma 4 is saved, and those that must be refused.

use serde_json::{Value, json};

use crate::cases::recorded;
use crate::checkpoint_copy::CheckpointCopy;
use crate::command::{CAT, CPU, Expect, SOUND, TINY_GEMMA4, ask};
use crate::comparison::assert_agrees;
use crate::family_layouts::Resaved;
use crate::gemma::{TELLING_CASES, case};

const LAYERS: &str = "model.language_model.layers";

fn with_text_settings(settings: Value) -> CheckpointCopy {
    let copy = CheckpointCopy::of(TINY_GEMMA4);
    copy.edit_json("config.json", |config| {
        config["text_config"].as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
    });
    copy
}

/// These have `per_layer_config` in place of the full layers' head width and number of KV heads.
#[test]
fn settings_as_current_transformers_saves_them() {
    let all: Vec<Resaved> = recorded("gemma4-resaved");
    for mut case in TELLING_CASES.map(case) {
        let resaved = all.iter().find(|resaved| resaved.model == case.model).unwrap();
        assert!(resaved.files["config.json"]["text_config"]["global_head_dim"].is_null());
        let copy = case.move_to_copy();
        for (file, content) in &resaved.files {
            copy.write(file, content.to_string());
        }
        assert_agrees(&case, &mut case.command(CPU));
    }
}

/// transformers pads them so in a model of more than ten layers.
#[test]
fn layer_numbers_with_leading_zeros() {
    let mut case = case("gemma4-text");
    let copy = case.move_to_copy();
    copy.edit_json("config.json", |config| {
        let text = config["text_config"].as_object_mut().unwrap();
        let full = json!({"head_dim": text.remove("global_head_dim")});
        text.insert("per_layer_config".into(), json!({"02": full, "05": full, "08": full}));
    });
    assert_agrees(&case, &mut case.command(CPU));
}

#[test]
fn the_keys_and_values_of_reusing_layers_may_be_absent() {
    let mut case = case("gemma4-text");
    let copy = case.move_to_copy();
    for layer in 6..9 {
        for tensor in ["k_proj", "v_proj", "k_norm"] {
            copy.remove_tensor(&format!("{LAYERS}.{layer}.self_attn.{tensor}.weight"));
        }
    }
    assert_agrees(&case, &mut case.command(CPU));
}

#[test]
fn a_missing_tensor_is_named() {
    let tensors = [
        "model.language_model.embed_tokens_per_layer.weight",
        "model.language_model.layers.5.self_attn.v_proj.weight",
        "model.language_model.layers.8.layer_scalar",
        "model.vision_tower.encoder.layers.1.self_attn.k_proj.output_min",
        "model.audio_tower.layers.1.self_attn.relative_k_proj.weight",
        "model.embed_audio.embedding_projection.weight",
    ];
    for tensor in tensors {
        let copy = CheckpointCopy::of(TINY_GEMMA4);
        copy.remove_tensor(tensor);
        ask(copy.path()).args(["--image", CAT, "--max-image-tokens", "4", "--audio", SOUND]).assert_refused(tensor);
    }
}

#[test]
fn a_surplus_tensor_is_named() {
    for surplus in [&format!("{LAYERS}.0.router.scale"), "model.audio_tower.layers.2.norm_out.weight"] {
        let copy = CheckpointCopy::of(TINY_GEMMA4);
        copy.duplicate_tensor("model.language_model.norm.weight", surplus);
        ask(copy.path()).args(["--audio", SOUND]).assert_refused(surplus);
    }
}

#[test]
fn the_mixture_of_experts_is_refused() {
    let settings = json!({"enable_moe_block": true, "num_experts": 4, "top_k_experts": 2, "moe_intermediate_size": 8});
    ask(with_text_settings(settings).path()).assert_refused("experts");
}

#[test]
fn bidirectional_attention_is_refused() {
    for scope in ["vision", "all"] {
        ask(with_text_settings(json!({"use_bidirectional_attention": scope})).path()).assert_refused("bidirectional");
    }
}

/// With seven layers reusing, no full layer is left to write keys. Ten is more than there are.
#[test]
fn reusing_layers_without_a_source_are_refused() {
    for count in [7, 9, 10] {
        ask(with_text_settings(json!({"num_kv_shared_layers": count})).path()).assert_refused("num_kv_shared_layers");
    }
}

#[test]
fn too_few_layer_types_are_refused() {
    ask(with_text_settings(json!({"layer_types": ["full_attention"]})).path()).assert_refused("layer_types");
}
