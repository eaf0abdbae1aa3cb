//! Checkpoints that mlx-lm and mlx-vlm converted, against the reference on their dequantised weights.

use crate::cases::Case;
use crate::checkpoint_copy::CheckpointCopy;
use crate::command::{CPU, Expect, GPU, HARDWARE_KERNELS, SOFTWARE_KERNELS, ask};
use crate::comparison::{assert_agrees, assert_all_agree, assert_fault_is_caught};
use crate::families::SMALL_BUFFERS;

pub const ANSWERS: &str = "mlx";
pub const MLX_LLAMA: &str = "tests/fixtures/tiny-mlx-llama-q4";

fn named(names: &[&str]) -> Vec<Case> {
    names.iter().map(|name| Case::named(ANSWERS, name)).collect()
}

#[test]
fn every_case_on_the_cpu() {
    assert_all_agree(&Case::all(ANSWERS), CPU, &[]);
}

#[test]
fn some_cases_on_the_gpu_with_software_kernels() {
    let cases = named(&["mlx-llama-q4-long-prompt", "mlx-llama-mixed-q8-beams"]);
    assert_all_agree(&cases, GPU, &[SOFTWARE_KERNELS]);
}

#[test]
#[ignore = "takes long on a software GPU"]
fn some_cases_on_the_gpu_with_hardware_kernels() {
    let cases = named(&["mlx-llama-q4-beams", "mlx-llama-mixed-q8-long-prompt", "mlx-qwen2-vl-q8-image"]);
    assert_all_agree(&cases, GPU, &[HARDWARE_KERNELS]);
}

#[test]
#[ignore = "takes long on a software GPU"]
fn every_case_on_the_gpu() {
    assert_all_agree(&Case::all(ANSWERS), GPU, &[SOFTWARE_KERNELS]);
}

#[test]
fn packed_weights_split_over_small_buffers() {
    let cases = named(&["mlx-llama-q4-text", "mlx-llama-mixed-q8-text"]);
    assert_all_agree(&cases, CPU, &[SMALL_BUFFERS]);
    assert_all_agree(&cases, GPU, &[SMALL_BUFFERS, SOFTWARE_KERNELS]);
}

#[test]
fn wrong_scales_and_biases_are_caught() {
    for tensor in ["model.layers.0.mlp.up_proj.scales", "model.layers.1.self_attn.o_proj.biases"] {
        assert_fault_is_caught(ANSWERS, "mlx-llama-q4-text", |copy| copy.negate(tensor, 128));
    }
}

/// They have no mode and no copy of the settings, and say `true` or `false` of each layer.
#[test]
fn the_settings_as_older_releases_wrote_them() {
    let mut case = Case::named(ANSWERS, "mlx-llama-mixed-q8-text");
    let copy = case.move_to_copy();
    copy.edit_json("config.json", |config| {
        config.as_object_mut().unwrap().remove("quantization_config");
        let settings = &mut config["quantization"];
        settings.as_object_mut().unwrap().remove("mode");
        settings["model.layers.0.self_attn.q_proj"] = true.into();
        settings["model.layers.0.self_attn.k_proj"] = false.into();
    });
    assert_agrees(&case, &mut case.command(CPU));
}

#[test]
fn a_missing_part_of_a_packed_weight_is_named() {
    for part in ["scales", "biases"] {
        let copy = CheckpointCopy::of(MLX_LLAMA);
        copy.remove("model.safetensors.index.json");
        copy.remove_tensor(&format!("model.layers.1.mlp.up_proj.{part}"));
        ask(copy.path()).assert_refused("model.layers.1.mlp.up_proj");
    }
}

#[test]
fn a_config_that_does_not_fit_the_packed_weights() {
    let copy = CheckpointCopy::of(MLX_LLAMA);
    copy.configure("hidden_size", 64);
    ask(copy.path()).assert_refused("model.");
}

/// mlx-vlm drops the separators of image rows, and sums both adapters into the decoder.
#[test]
fn phi4_multimodal_is_refused_with_what_to_use_instead() {
    for culprit in ["mlx-vlm", "--quantize"] {
        ask("tests/fixtures/tiny-mlx-phi4mm-q4").assert_refused(culprit);
    }
}
