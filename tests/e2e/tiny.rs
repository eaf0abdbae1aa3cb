//! The tiny random checkpoints against the reference, on every device and kernel variant.

use crate::cases::Case;
use crate::command::{CPU, GPU, HARDWARE_KERNELS, SOFTWARE_KERNELS};
use crate::comparison::{assert_all_agree, assert_fault_is_caught};

const SMALL_BUFFERS: (&str, &str) = ("OCELLUS_MAX_BUFFER_BYTES", "1024");

/// One case of each checkpoint, and the two kinds of step that take several rows.
fn a_few_cases() -> Vec<Case> {
    let plain = ["llama-plain", "f16-plain", "f32-plain", "vlm-split-landscape"].map(|name| Case::named("tiny", name));
    plain.into_iter().chain(["beams-2", "lookup"].map(|name| Case::named("controls", name))).collect()
}

#[test]
fn every_case_on_the_cpu() {
    assert_all_agree(&Case::all("tiny"), CPU, &[]);
}

#[test]
fn every_case_on_the_gpu_with_hardware_kernels() {
    assert_all_agree(&Case::all("tiny"), GPU, &[HARDWARE_KERNELS]);
}

#[test]
fn every_case_on_the_gpu_with_software_kernels() {
    assert_all_agree(&Case::all("tiny"), GPU, &[SOFTWARE_KERNELS]);
}

#[test]
fn every_control_on_the_cpu() {
    assert_all_agree(&Case::all("controls"), CPU, &[]);
}

#[test]
fn every_control_on_the_gpu_with_hardware_kernels() {
    assert_all_agree(&Case::all("controls"), GPU, &[HARDWARE_KERNELS]);
}

#[test]
fn every_control_on_the_gpu_with_software_kernels() {
    assert_all_agree(&Case::all("controls"), GPU, &[SOFTWARE_KERNELS]);
}

#[test]
fn split_weights_on_the_cpu() {
    assert_all_agree(&a_few_cases(), CPU, &[SMALL_BUFFERS]);
}

#[test]
fn split_weights_on_the_gpu_with_hardware_kernels() {
    assert_all_agree(&a_few_cases(), GPU, &[SMALL_BUFFERS, HARDWARE_KERNELS]);
}

#[test]
fn split_weights_on_the_gpu_with_software_kernels() {
    assert_all_agree(&a_few_cases(), GPU, &[SMALL_BUFFERS, SOFTWARE_KERNELS]);
}

#[test]
fn one_wrong_number_in_the_decoder_is_caught() {
    assert_fault_is_caught("tiny", "llama-plain", |copy| copy.negate("model.layers.1.self_attn.k_proj.weight", 1));
}

#[test]
fn a_wrong_rope_base_is_caught() {
    assert_fault_is_caught("tiny", "llama-plain", |copy| copy.configure("rope_theta", 3300));
}

#[test]
fn a_wrong_bias_in_the_tower_is_caught() {
    let bias = "model.vision_model.encoder.layers.0.self_attn.v_proj.bias";
    assert_fault_is_caught("tiny", "vlm-tile", |copy| copy.negate(bias, 30));
}
