//! The tiny Qwen, Mistral and Phi checkpoints against the reference.

use crate::cases::Case;
use crate::command::{CPU, GPU, HARDWARE_KERNELS, SOFTWARE_KERNELS};
use crate::comparison::{assert_all_agree, assert_fault_is_caught};

/// Splits the weights, and makes the towers work in pieces and by groups of heads.
pub const SMALL_BUFFERS: (&str, &str) = ("OCELLUS_MAX_BUFFER_BYTES", "20000");

/// For each checkpoint, a case that needs every setting of its config and of its processor.
pub const TELLING_CASES: [&str; 8] = [
    "qwen2-vl-two-images",
    "qwen2-across-window",
    "mistral-across-window",
    "mistral3-two-images",
    "ministral3-fp8-two-images",
    "phi3-across-switch",
    "phi4-mini-across-switch",
    "phi4-text",
];

fn named(names: &[&str]) -> Vec<Case> {
    names.iter().map(|name| Case::named("families", name)).collect()
}

fn telling_cases_and(others: &[&str]) -> Vec<Case> {
    named(&[&TELLING_CASES, others].concat())
}

fn cases_for_small_buffers() -> Vec<Case> {
    telling_cases_and(&["qwen2-vl-video-then-image", "qwen2-vl-image-beams", "mistral-beams-across-window"])
}

#[test]
fn every_case_on_the_cpu() {
    assert_all_agree(&Case::all("families"), CPU, &[]);
}

/// Whether a case differs from others mainly in its tokenising, resizing, frame sampling or choice of tokens.
fn is_a_variation(case: &Case) -> bool {
    let endings = ["non-ascii", "-tokens", "-pixels", "-stop", "-fps", "-num-frames", "-tie", "-ties", "small-image"];
    endings.iter().any(|ending| case.name.ends_with(ending)) || case.name.contains("-repetition-")
}

#[test]
fn the_main_cases_on_the_gpu_with_software_kernels() {
    let mut cases = Case::all("families");
    cases.retain(|case| !is_a_variation(case));
    assert_all_agree(&cases, GPU, &[SOFTWARE_KERNELS]);
}

#[test]
#[ignore = "takes over a minute on a software GPU"]
fn the_variations_on_the_gpu_with_software_kernels() {
    let mut cases = Case::all("families");
    cases.retain(is_a_variation);
    assert_all_agree(&cases, GPU, &[SOFTWARE_KERNELS]);
}

#[test]
fn some_cases_on_the_gpu_with_hardware_kernels() {
    let cases = telling_cases_and(&[
        "qwen2-vl-max-pixels-raised",
        "qwen2-vl-video-beams",
        "qwen2-long-prompt",
        "mistral-beams-across-window",
        "ministral3-fp8-lookup-across-query-scaling",
        "phi3-long-lookup",
        "phi4-mini-beams-across-switch",
    ]);
    assert_all_agree(&cases, GPU, &[HARDWARE_KERNELS]);
}

#[test]
fn small_buffers_on_the_cpu() {
    assert_all_agree(&cases_for_small_buffers(), CPU, &[SMALL_BUFFERS]);
}

#[test]
fn small_buffers_on_the_gpu_with_software_kernels() {
    assert_all_agree(&cases_for_small_buffers(), GPU, &[SMALL_BUFFERS, SOFTWARE_KERNELS]);
}

#[test]
fn small_buffers_on_the_gpu_with_hardware_kernels() {
    let cases = named(&["qwen2-vl-video-then-image", "ministral3-fp8-image", "phi3-prompt-past-switch"]);
    assert_all_agree(&cases, GPU, &[SMALL_BUFFERS, HARDWARE_KERNELS]);
}

#[test]
fn a_slightly_wrong_setting_is_caught_in_each_family() {
    let faults = [
        ("qwen2-vl-two-images", "/rope_scaling/mrope_section", "[2, 5, 3]"),
        ("qwen2-prompt-past-window", "/max_window_layers", "2"),
        ("mistral-prompt-past-window", "/sliding_window", "25"),
        ("mistral3-two-images", "/vision_feature_layer", "-1"),
        ("ministral3-fp8-prompt-past-query-scaling", "/text_config/rope_parameters/llama_4_scaling_beta", "0.1"),
        ("phi3-prompt-past-switch", "/original_max_position_embeddings", "49"),
        ("phi4-mini-prompt-past-switch", "/rope_scaling/long_factor/2", "3.0"),
        ("phi4-text", "/rope_theta", "2750"),
    ];
    for (name, pointer, value) in faults {
        assert_fault_is_caught("families", name, |copy| {
            copy.edit_json("config.json", |config| *config.pointer_mut(pointer).unwrap() = value.parse().unwrap());
        });
    }
}

#[test]
fn wrong_numbers_in_each_tower_are_caught() {
    let faults = [
        ("qwen2-vl-image", "visual.blocks.0.attn.qkv.bias", 108),
        ("mistral3-image", "vision_tower.transformer.layers.1.attention_norm.weight", 12),
        ("ministral3-fp8-image", "vision_tower.transformer.layers.1.ffn_norm.weight", 12),
    ];
    for (name, tensor, count) in faults {
        assert_fault_is_caught("families", name, |copy| copy.negate(tensor, count));
    }
}
