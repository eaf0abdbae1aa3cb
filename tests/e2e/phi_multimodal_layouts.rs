//! Other forms of the Phi-4-multimodal and Phi-3-vision checkpoints, and input that they cannot take.

use std::fs;

use serde_json::json;

use crate::cases::{Case, recorded};
use crate::checkpoint_copy::CheckpointCopy;
use crate::command::{CAT, CPU, Expect, SOUND, ask, shared};
use crate::comparison::{assert_agrees, assert_fault_is_caught};
use crate::family_layouts::Resaved;
use crate::phi_multimodal::{ANSWERS, swap_names};
use crate::published::{WEIGHTS, published_over_tiny};

const TINY_PHI4MM: &str = "tests/fixtures/tiny-phi4mm";
const TINY_PHI3_V: &str = "tests/fixtures/tiny-phi3-v";

#[track_caller]
fn assert_agrees_after(name: &str, change: impl FnOnce(&CheckpointCopy)) {
    let mut case = Case::named(ANSWERS, name);
    let copy = case.move_to_copy();
    change(&copy);
    assert_agrees(&case, &mut case.command(CPU));
}

#[test]
fn the_published_phi3_v_releases_lack_only_their_weights() {
    for release in ["microsoft--Phi-3-vision-128k-instruct", "microsoft--Phi-3.5-vision-instruct"] {
        let Some(copy) = published_over_tiny(release, "phi3-v") else { return };
        ask(copy.path()).assert_refused(WEIGHTS);
    }
}

/// The copy of its config that is at hand lacks the adapters' settings.
#[test]
fn the_published_phi4mm_lacks_only_its_weights() {
    let Some(folder) = shared("checkpoints/microsoft--Phi-4-multimodal-instruct") else { return };
    let published = |file: &str| fs::read(format!("{folder}/{file}")).unwrap();
    let copy = CheckpointCopy::of(TINY_PHI4MM);
    copy.write("config.json", published("config.partial.json"));
    copy.configure("vision_lora", json!({"r": 256, "lora_alpha": 512}));
    copy.configure("speech_lora", json!({"r": 320, "lora_alpha": 640}));
    for file in ["tokenizer_config.json", "model.safetensors.index.json"] {
        copy.write(file, published(file));
    }
    (1..=3).for_each(|shard| copy.remove(&format!("model-0000{shard}-of-00003.safetensors")));
    ask(copy.path()).assert_refused("-of-00003.safetensors");
}

#[test]
fn settings_as_current_transformers_saves_them() {
    assert_agrees_after("phi4-multimodal-audio-with-image", |copy| {
        copy.remove("preprocessor_config.json");
        for (file, content) in &recorded::<Resaved>("phi-multimodal-resaved")[0].files {
            copy.write(file, content.to_string());
        }
    });
}

/// transformers' first converter kept the hub's placeholders and its template, which takes only strings.
#[test]
fn the_native_layout_with_the_hubs_template() {
    assert_agrees_after("phi4-multimodal-audio-with-image", |copy| {
        for file in ["tokenizer.json", "tokenizer_config.json"] {
            copy.edit(file, |bytes| {
                let text = str::from_utf8(bytes).unwrap();
                *bytes = text.replace("<|image|>", "<|endoftext10|>").replace("<|audio|>", "<|endoftext11|>").into();
            });
        }
        let turns = "{% for turn in messages %}{{ '<|' + turn.role + '|>' + turn.content + '<|end|>' }}{% endfor %}";
        copy.write("chat_template.jinja", format!("{turns}<|assistant|>"));
    });
}

#[test]
fn the_hubs_layout_with_a_vision_config() {
    let with_heads = |heads: u32| {
        json!({
            "hidden_size": 72, "intermediate_size": 50, "num_hidden_layers": 3, "num_attention_heads": heads,
            "patch_size": 6, "image_size": 48, "crop_size": 48,
        })
    };
    assert_agrees_after("phi4mm-landscape", |copy| copy.configure("vision_config", with_heads(1)));
    assert_fault_is_caught(ANSWERS, "phi4mm-landscape", |copy| {
        copy.configure("vision_config", with_heads(2));
    });
}

/// Microsoft's module holds the token embedding under a second name, which a fine-tune may save.
#[test]
fn phi3_v_with_its_embedding_stored_twice() {
    assert_agrees_after("phi3-v-portrait", |copy| {
        copy.duplicate_tensor("model.embed_tokens.weight", "model.vision_embed_tokens.wte.weight");
    });
}

#[test]
fn a_missing_tensor_of_a_tower_is_named() {
    let tensors = [
        (TINY_PHI3_V, "sub_GN", ["--image", CAT]),
        (TINY_PHI3_V, "patch_embedding.weight", ["--image", CAT]),
        (TINY_PHI4MM, "position_embedding.weight", ["--image", CAT]),
        (TINY_PHI4MM, "global_invstd", ["--audio", SOUND]),
    ];
    for (model, tensor, medium) in tensors {
        let copy = CheckpointCopy::of(model);
        swap_names(&copy, [tensor, &"x".repeat(tensor.len())]);
        ask(copy.path()).args(medium).assert_refused(tensor);
    }
}

/// Each would change the features or their order.
#[test]
fn unpublished_variants_are_refused_by_name() {
    let variants = [
        (TINY_PHI3_V, "/embd_layer/hd_transform_order", json!("glb_sub")),
        (TINY_PHI4MM, "/embd_layer/image_embd_layer/hd_transform_order", json!("glb_sub")),
        (TINY_PHI4MM, "/audio_processor/config/chunk_size", json!(18)),
    ];
    for (model, pointer, value) in variants {
        let copy = CheckpointCopy::of(model);
        copy.edit_json("config.json", |config| *config.pointer_mut(pointer).unwrap() = value);
        ask(copy.path()).assert_refused(pointer.rsplit('/').next().unwrap());
    }
}

#[test]
fn a_sound_for_phi3_v_is_refused_with_a_family_that_hears() {
    ask(TINY_PHI3_V).args(["--audio", SOUND]).assert_refused("Phi-4-multimodal");
}

#[test]
fn a_video_is_refused() {
    for model in [TINY_PHI3_V, TINY_PHI4MM] {
        ask(model).args(["--video", "tests/fixtures/videos/pan.gif"]).assert_refused("video");
    }
}
