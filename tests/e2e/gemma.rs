//! The tiny Gemma 4 checkpoints against the reference.

use crate::cases::Case;
use crate::command::{CPU, GPU, HARDWARE_KERNELS, SOFTWARE_KERNELS};
use crate::comparison::{assert_all_agree, assert_fault_is_caught};
use crate::families::SMALL_BUFFERS;

pub const ANSWERS: &str = "gemma4";

/// Between them, these use every tensor and setting of the three checkpoints.
pub const TELLING_CASES: [&str; 3] = ["gemma4-mixed", "gemma4-e4b-image-then-audio", "gemma4-dense-two-images"];

/// With the telling cases, these take every path that differs by device.
const MAIN_CASES: [&str; 9] = [
    "gemma4-across-window",
    "gemma4-beams-across-window",
    "gemma4-lookup-across-window",
    "gemma4-long-prompt",
    "gemma4-audio-across-chunks",
    "gemma4-few-image-tokens",
    "gemma4-e4b-across-window",
    "gemma4-e4b-mixed-beams",
    "gemma4-dense-beams",
];

pub fn case(name: &str) -> Case {
    Case::named(ANSWERS, name)
}

fn cases_for_small_buffers() -> [Case; 3] {
    ["gemma4-image-then-audio", "gemma4-e4b-mixed-beams", "gemma4-dense-two-images"].map(case)
}

fn is_main(case: &Case) -> bool {
    TELLING_CASES.iter().chain(&MAIN_CASES).any(|name| *name == case.name)
}

#[test]
fn every_case_on_the_cpu() {
    assert_all_agree(&Case::all(ANSWERS), CPU, &[]);
}

#[test]
fn the_main_cases_on_the_gpu_with_software_kernels() {
    let cases: Vec<_> = TELLING_CASES.into_iter().chain(MAIN_CASES).map(case).collect();
    assert_all_agree(&cases, GPU, &[SOFTWARE_KERNELS]);
}

#[test]
#[ignore = "takes over a minute on a software GPU"]
fn the_variations_on_the_gpu_with_software_kernels() {
    let mut cases = Case::all(ANSWERS);
    cases.retain(|case| !is_main(case));
    assert_all_agree(&cases, GPU, &[SOFTWARE_KERNELS]);
}

#[test]
fn some_cases_on_the_gpu_with_hardware_kernels() {
    let cases = ["gemma4-few-image-tokens", "gemma4-audio-short", "gemma4-e4b-audio", "gemma4-dense-beams"];
    assert_all_agree(&cases.map(case), GPU, &[HARDWARE_KERNELS]);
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
#[ignore = "the hardware's kernels are slow on a software GPU"]
fn small_buffers_on_the_gpu_with_hardware_kernels() {
    assert_all_agree(&cases_for_small_buffers(), GPU, &[SMALL_BUFFERS, HARDWARE_KERNELS]);
}

#[test]
fn a_slightly_wrong_setting_is_caught() {
    let faults = [
        ("gemma4-long-prompt", "/text_config/sliding_window", "41"),
        ("gemma4-text", "/text_config/final_logit_softcapping", "7.2"),
        ("gemma4-text", "/text_config/rope_parameters/full_attention/partial_rotary_factor", "0.34"),
        ("gemma4-text", "/text_config/rope_parameters/sliding_attention/rope_theta", "160"),
        ("gemma4-few-image-tokens", "/vision_config/rope_parameters/rope_theta", "10"),
        ("gemma4-audio-short", "/text_config/pad_token_id", "3"),
        ("gemma4-audio-short", "/audio_config/attention_logit_cap", "50"),
        ("gemma4-e4b-audio", "/audio_config/residual_weight", "0.5"),
        ("gemma4-e4b-across-window", "/text_config/rope_parameters/full_attention/rope_theta", "800"),
        ("gemma4-dense-across-window", "/text_config/rms_norm_eps", "1e-6"),
    ];
    for (name, pointer, value) in faults {
        println!("{name}: {pointer}");
        assert_fault_is_caught(ANSWERS, name, |copy| {
            copy.edit_json("config.json", |config| *config.pointer_mut(pointer).unwrap() = value.parse().unwrap());
        });
    }
}

#[test]
fn wrong_numbers_in_each_part_are_caught() {
    let faults = [
        ("gemma4-text", "language_model.per_layer_projection_norm.weight", 1),
        ("gemma4-text", "language_model.layers.8.self_attn.q_norm.weight", 1),
        ("gemma4-few-image-tokens", "vision_tower.encoder.layers.1.mlp.up_proj.output_max", 1),
        ("gemma4-audio-short", "audio_tower.layers.1.self_attn.v_proj.input_min", 1),
        ("gemma4-audio-short", "audio_tower.layers.0.self_attn.per_dim_scale", 12),
        ("gemma4-e4b-across-window", "language_model.layers.6.input_layernorm.weight", 4),
        ("gemma4-dense-two-images", "vision_tower.std_bias", 4),
    ];
    for (name, tensor, count) in faults {
        println!("{name}: {tensor}");
        assert_fault_is_caught(ANSWERS, name, |copy| copy.negate(&format!("model.{tensor}"), count));
    }
}
