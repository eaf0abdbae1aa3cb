//! The tiny Phi-4-multimodal and Phi-3-vision checkpoints against the reference.

use std::fs;

use crate::cases::Case;
use crate::checkpoint_copy::CheckpointCopy;
use crate::command::{CPU, GPU, HARDWARE_KERNELS, SOFTWARE_KERNELS};
use crate::comparison::{assert_all_agree, assert_fault_is_caught};
use crate::families::SMALL_BUFFERS;

pub const ANSWERS: &str = "phi-multimodal";

/// Together they use every tower, projector and adapter of every checkpoint.
const TELLING_CASES: [&str; 6] = [
    "phi4mm-two-audios",
    "phi4mm-image-with-audio",
    "phi4-multimodal-audio-past-chunk",
    "phi4-multimodal-audio-with-image",
    "phi3-v-two-images",
    "phi3-v-configured-two-images",
];

/// The ways of decoding, with and without an adapter.
const DECODING_CASES: [&str; 6] = [
    "phi4mm-text",
    "phi4mm-image-across-switch",
    "phi4mm-audio-beams-across-switch",
    "phi4mm-audio-lookup",
    "phi3-v-image-repetition",
    "phi3-v-image-lookup-across-switch",
];

fn named(names: &[&str]) -> Vec<Case> {
    names.iter().map(|name| Case::named(ANSWERS, name)).collect()
}

/// Exchanges two parts of names, of equal length, in the copy's tensors, index and config.
pub fn swap_names(copy: &CheckpointCopy, [one, other]: [&str; 2]) {
    let swap = |text: &str| text.split(one).map(|piece| piece.replace(other, one)).collect::<Vec<_>>().join(other);
    for entry in fs::read_dir(copy.path()).unwrap() {
        let file = entry.unwrap().file_name().into_string().unwrap();
        if file.ends_with(".safetensors") {
            copy.edit(&file, |bytes| {
                let (length, rest) = bytes.split_first_chunk_mut().unwrap();
                let header = &mut rest[..u64::from_le_bytes(*length) as usize];
                let swapped = swap(str::from_utf8(header).unwrap());
                header.copy_from_slice(swapped.as_bytes());
            });
        } else if file == "config.json" || file.ends_with(".index.json") {
            copy.edit(&file, |bytes| *bytes = swap(str::from_utf8(bytes).unwrap()).into_bytes());
        }
    }
}

#[test]
fn every_case_on_the_cpu() {
    assert_all_agree(&Case::all(ANSWERS), CPU, &[]);
}

#[test]
fn the_main_cases_on_the_gpu_with_software_kernels() {
    assert_all_agree(&named(&[TELLING_CASES, DECODING_CASES].concat()), GPU, &[SOFTWARE_KERNELS]);
}

#[test]
#[ignore = "takes minutes on a software GPU"]
fn the_other_cases_on_the_gpu_with_software_kernels() {
    let mut cases = Case::all(ANSWERS);
    cases.retain(|case| ![TELLING_CASES, DECODING_CASES].as_flattened().contains(&case.name.as_str()));
    assert_all_agree(&cases, GPU, &[SOFTWARE_KERNELS]);
}

#[test]
fn some_cases_on_the_gpu_with_hardware_kernels() {
    let names = ["phi4mm-audio-beams-across-switch", "phi4-multimodal-audio-with-image", "phi3-v-portrait"];
    assert_all_agree(&named(&names), GPU, &[HARDWARE_KERNELS]);
}

#[test]
fn small_buffers_on_the_cpu() {
    assert_all_agree(&named(&TELLING_CASES), CPU, &[SMALL_BUFFERS]);
}

#[test]
fn small_buffers_on_the_gpu() {
    let cases = named(&["phi4mm-image-with-audio", "phi3-v-portrait"]);
    assert_all_agree(&cases, GPU, &[SMALL_BUFFERS, SOFTWARE_KERNELS]);
}

#[test]
fn a_wrong_setting_is_caught() {
    let faults = [
        ("phi4mm-portrait", "config.json", "/vision_lora/lora_alpha", "10"),
        ("phi4mm-short-audio", "config.json", "/speech_lora/lora_alpha", "12"),
        ("phi4mm-image-across-switch", "config.json", "/original_max_position_embeddings", "50"),
        ("phi4-multimodal-portrait", "vision-lora/adapter_config.json", "/lora_alpha", "6"),
        ("phi4-multimodal-portrait", "config.json", "/vision_config/feature_layer", "-2"),
        ("phi4-multimodal-portrait", "preprocessor_config.json", "/image_mean/0", "0.4"),
        ("phi4-multimodal-short-audio", "speech-lora/adapter_config.json", "/lora_alpha", "16"),
        ("phi4-multimodal-short-audio", "preprocessor_config.json", "/preemphasis", "0.97"),
        ("phi3-v-portrait", "preprocessor_config.json", "/image_mean/0", "0.4"),
        ("phi3-v-configured-two-images", "config.json", "/vision_config/num_attention_heads", "2"),
    ];
    for (name, file, pointer, value) in faults {
        println!("{name}: {pointer}");
        assert_fault_is_caught(ANSWERS, name, |copy| {
            copy.edit_json(file, |json| *json.pointer_mut(pointer).unwrap() = value.parse().unwrap());
        });
    }
}

#[test]
fn swapped_tensors_are_caught() {
    let projectors = ["audio_projection.speech", "audio_projection.vision"];
    let faults = [
        ("phi4mm-medium-audio", projectors),
        ("phi4mm-image-with-audio", projectors),
        ("phi4mm-medium-audio", ["glu.b1", "glu.b2"]),
        ("phi4mm-landscape", ["layer_norm1", "layer_norm2"]),
        ("phi4-multimodal-audio-past-chunk", ["encoders.0.", "encoders.1."]),
        ("phi3-v-landscape", ["k_proj.bias", "q_proj.bias"]),
    ];
    for (name, parts) in faults {
        println!("{name}: {parts:?}");
        assert_fault_is_caught(ANSWERS, name, |copy| swap_names(copy, parts));
    }
}
