//! The tiny Florence-2 checkpoints, in both layouts, against the reference.

use serde_json::{Value, json};

use crate::cases::Case;
use crate::command::{CPU, Expect, GPU, HARDWARE_KERNELS, SOFTWARE_KERNELS};
use crate::comparison::{assert_all_agree, assert_fault_is_caught};
use crate::families::SMALL_BUFFERS;

const ANSWERS: &str = "florence2";

pub fn case(name: &str) -> Case {
    Case::named(ANSWERS, &format!("florence2-{name}"))
}

#[test]
fn every_case_on_the_cpu() {
    assert_all_agree(&Case::all(ANSWERS), CPU, &[]);
}

#[test]
fn small_buffers_on_the_cpu() {
    assert_all_agree(&["od-greedy", "source-at-limit", "microsoft-od"].map(case), CPU, &[SMALL_BUFFERS]);
}

#[test]
fn each_layout_on_the_gpu_with_software_kernels() {
    assert_all_agree(&["sequences", "microsoft-od-greedy"].map(case), GPU, &[SOFTWARE_KERNELS]);
}

#[test]
fn small_buffers_on_the_gpu_with_hardware_kernels() {
    assert_all_agree(&[case("microsoft-od")], GPU, &[SMALL_BUFFERS, HARDWARE_KERNELS]);
}

#[test]
#[ignore = "takes over a minute on a software GPU"]
fn every_case_on_the_gpu_with_software_kernels() {
    assert_all_agree(&Case::all(ANSWERS), GPU, &[SOFTWARE_KERNELS]);
}

#[test]
#[ignore = "the hardware's kernels are slow on a software GPU"]
fn some_cases_on_the_gpu_with_hardware_kernels() {
    assert_all_agree(&["od-greedy", "source-at-limit", "microsoft-early-stopping"].map(case), GPU, &[HARDWARE_KERNELS]);
}

#[test]
fn a_slightly_wrong_setting_is_caught() {
    let faults = [
        ("od-greedy", "config.json", "/vision_config/window_size", json!(4)),
        ("od-greedy", "config.json", "/vision_config/num_groups/0", json!(1)),
        ("od-greedy", "config.json", "/text_config/encoder_attention_heads", json!(2)),
        ("microsoft-od-greedy", "config.json", "/vision_config/num_heads/3", json!(2)),
        ("microsoft-od-greedy", "preprocessor_config.json", "/resample", json!(2)),
    ];
    for (name, file, pointer, value) in faults {
        println!("{name}: {pointer}");
        assert_fault_is_caught(ANSWERS, &format!("florence2-{name}"), |copy| {
            copy.edit_json(file, |config| *config.pointer_mut(pointer).unwrap() = value);
        });
    }
}

#[test]
fn wrong_numbers_in_each_part_are_caught() {
    let faults = [
        ("od-greedy", "model.vision_tower.blocks.2.1.channel_block.conv2.weight", 9),
        ("od-greedy", "model.multi_modal_projector.visual_temporal_embed.pos_idx_to_embed", 8),
        ("od-greedy", "model.language_model.encoder.layers.1.final_layer_norm.weight", 1),
        ("microsoft-od-greedy", "image_pos_embed.column_embeddings.weight", 16),
        ("microsoft-od-greedy", "language_model.model.decoder.layers.2.encoder_attn.k_proj.weight", 48),
        ("microsoft-od-greedy", "language_model.final_logits_bias", 400),
    ];
    for (name, tensor, count) in faults {
        println!("{name}: {tensor}");
        assert_fault_is_caught(ANSWERS, &format!("florence2-{name}"), |copy| copy.negate(tensor, count));
    }
}

/// The comparison shows that `parsed` has the reference's fields and no more.
#[test]
fn only_an_answer_that_is_cut_off_has_a_note_that_says_so() {
    for (name, is_cut_off) in [("od", true), ("od-greedy", true), ("grounding-stop", false)] {
        for flag in [None, Some("--json")] {
            let notes = case(name).command(CPU).args(flag).notes();
            assert_eq!(notes.contains("cut off"), is_cut_off, "{name} with {flag:?}: {notes}");
        }
    }
}

#[test]
fn a_person_gets_a_line_for_each_box() {
    let case = case("microsoft-od-greedy");
    let found = &case.expected.best.parsed.as_ref().unwrap()["<OD>"];
    let boxes: Vec<[u32; 4]> = serde_json::from_value(found["bboxes"].clone()).unwrap();
    for flag in [None, Some("--stream"), Some("--no-stream")] {
        let list = case.command(CPU).args(flag).stdout_text();
        assert!(list.lines().count() == boxes.len() && !list.contains("<loc_"), "{flag:?}:\n{list}");
        for (index, (line, [left, top, right, bottom])) in list.lines().zip(&boxes).enumerate() {
            let label = found["labels"][index].as_str().unwrap();
            assert!(line.starts_with(label) && line.ends_with(&format!("{left},{top},{right},{bottom}")), "{line}");
        }
    }
}

#[test]
fn no_list_shows_a_location_token() {
    for name in ["quadrilaterals", "mask", "open-vocabulary-polygons", "proposals", "sequences"] {
        let list = case(name).command(CPU).stdout_text();
        assert!(list.contains(|it: char| it.is_ascii_digit()) && !list.contains("<loc_"), "{name}:\n{list}");
    }
}

#[test]
fn a_caption_and_free_text_are_printed_as_they_are() {
    for case in ["ocr", "caption", "free-text"].map(case) {
        assert_eq!(case.command(CPU).stdout_text(), format!("{}\n", case.expected.best.text), "{}", case.name);
    }
}

#[test]
fn free_text_has_no_parsed_field_at_all() {
    let answer: Value = case("free-text-sequences").command(CPU).json();
    for sequence in answer["sequences"].as_array().unwrap().iter().chain([&answer]) {
        assert_eq!(sequence.get("parsed"), None);
    }
}
