//! The tiny random checkpoints against the reference, on every device and kernel variant.

use crate::cases::Case;
use crate::checkpoint_copy::CheckpointCopy;
use crate::command::{CPU, GPU};
use crate::comparison::{assert_agrees, compare};

const HARDWARE_KERNELS: (&str, &str) = ("OCELLUS_KERNELS", "hardware");
const SOFTWARE_KERNELS: (&str, &str) = ("OCELLUS_KERNELS", "software");
const SMALL_BUFFERS: (&str, &str) = ("OCELLUS_MAX_BUFFER_BYTES", "1024");

/// Runs all the cases, so that a failure shows which of them share it.
fn assert_all_agree(cases: &[Case], device: &str, environment: &[(&str, &str)]) {
    let disagreement = |case: &Case| {
        let outcome = compare(case, case.command(device).envs(environment.iter().copied()));
        outcome.err().map(|disagreement| format!("{}: {disagreement}", case.name))
    };
    let failures: Vec<_> = cases.iter().filter_map(disagreement).collect();
    assert!(failures.is_empty(), "{} of {} cases disagree:\n{}", failures.len(), cases.len(), failures.join("\n"));
}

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

/// Shows that a copy of the case's checkpoint agrees until `plant` changes it.
#[track_caller]
fn assert_fault_is_caught(name: &str, plant: impl FnOnce(&CheckpointCopy)) {
    let mut case = Case::named("tiny", name);
    let copy = CheckpointCopy::of(&case.model);
    case.model = copy.path().to_owned();
    assert_agrees(&case, &mut case.command(CPU));
    plant(&copy);
    let disagreement = compare(&case, &mut case.command(CPU)).expect_err("the fault went unnoticed");
    assert!(disagreement.starts_with("logprobs"), "{disagreement}");
}

#[test]
fn one_wrong_number_in_the_decoder_is_caught() {
    assert_fault_is_caught("llama-plain", |copy| copy.negate("model.layers.1.self_attn.k_proj.weight", 1));
}

#[test]
fn a_wrong_rope_base_is_caught() {
    assert_fault_is_caught("llama-plain", |copy| copy.configure("rope_theta", 3300));
}

#[test]
fn a_wrong_bias_in_the_tower_is_caught() {
    let bias = "model.vision_model.encoder.layers.0.self_attn.v_proj.bias";
    assert_fault_is_caught("vlm-tile", |copy| copy.negate(bias, 30));
}
