//! The other ways in which Florence-2 is saved, and those that must be refused.

use serde_json::json;

use crate::cases::recorded;
use crate::command::{CPU, Expect};
use crate::comparison::assert_agrees;
use crate::family_layouts::Resaved;
use crate::florence::case;

/// A case of each layout, with the prefixes of its text model and of its head.
const LAYOUTS: [(&str, &str, &str); 2] =
    [("od-greedy", "model.language_model.", ""), ("microsoft-od-greedy", "language_model.model.", "language_model.")];

/// The image processor's settings are then inside `processor_config.json`.
#[test]
fn settings_as_current_transformers_saves_them() {
    let (mut case, resaved) = (case("od"), recorded::<Resaved>("florence2-resaved").remove(0));
    let copy = case.move_to_copy();
    copy.remove("preprocessor_config.json");
    for (file, content) in &resaved.files {
        copy.write(file, content.to_string());
    }
    assert_agrees(&case, &mut case.command(CPU));
}

#[test]
fn the_embedding_under_any_of_its_names_or_all() {
    for (name, text, head) in LAYOUTS {
        let shared = format!("{text}shared.weight");
        let aliases = [
            format!("{text}encoder.embed_tokens.weight"),
            format!("{text}decoder.embed_tokens.weight"),
            format!("{head}lm_head.weight"),
        ];
        for alias in &aliases {
            let mut case = case(name);
            let copy = case.move_to_copy();
            copy.rename_tensor(&shared, alias);
            assert_agrees(&case, &mut case.command(CPU));
        }
        let mut case = case(name);
        let copy = case.move_to_copy();
        aliases.iter().for_each(|alias| copy.duplicate_tensor(&shared, alias));
        assert_agrees(&case, &mut case.command(CPU));
    }
}

/// As in microsoft/Florence-2-large, whose file names neither the start token nor the forced ones.
#[test]
fn microsofts_generation_config_only_amends_the_defaults() {
    let mut case = case("microsoft-early-stopping");
    let copy = case.move_to_copy();
    copy.write("generation_config.json", json!({"num_beams": 3, "early_stopping": false}).to_string());
    assert_ne!(case.command(CPU).token_ids(), case.expected.best.token_ids);
    assert_agrees(&case, case.command(CPU).args(["--early-stopping", "true"]));
}

#[test]
fn a_missing_tensor_is_named() {
    let tensors = [
        ("od-greedy", "model.vision_tower.blocks.2.1.channel_block.conv2.bias"),
        ("od-greedy", "model.multi_modal_projector.image_projection.weight"),
        ("od-greedy", "model.language_model.shared.weight"),
        ("microsoft-od-greedy", "vision_tower.blocks.3.0.spatial_block.window_attn.norm.weight"),
        ("microsoft-od-greedy", "image_projection"),
        ("microsoft-od-greedy", "language_model.model.decoder.layers.2.encoder_attn.v_proj.bias"),
    ];
    for (name, tensor) in tensors {
        let mut case = case(name);
        let copy = case.move_to_copy();
        copy.remove_tensor(tensor);
        case.command(CPU).assert_refused(tensor);
    }
}

#[test]
fn a_surplus_tensor_is_named() {
    for (name, text, _) in LAYOUTS {
        let (mut case, surplus) = (case(name), format!("{text}encoder.layer_norm.weight"));
        let copy = case.move_to_copy();
        copy.duplicate_tensor(&format!("{text}encoder.layernorm_embedding.weight"), &surplus);
        case.command(CPU).assert_refused(&surplus);
    }
}
