//! Weights that hold NaN or infinity, or that give them. No path may make an answer of those.

use crate::checkpoint_copy::CheckpointCopy;
use crate::command::{CAT, CPU, Expect, GPU, SOUND, TINY_GEMMA4, TINY_LLAMA, ask, ocellus};
use crate::quantize::Out;

const WEIGHTS: &str = "model.safetensors";
const CAUSE: &str = "not a number";

/// In bf16.
const NAN: [u8; 2] = 0x7fc0_u16.to_le_bytes();
const INFINITY: [u8; 2] = 0x7f80_u16.to_le_bytes();
const MINUS_INFINITY: [u8; 2] = 0xff80_u16.to_le_bytes();
const LARGEST: [u8; 2] = 0x7f7f_u16.to_le_bytes();

fn damaged(model: &str, tensor: &str, values: &[u8]) -> CheckpointCopy {
    let copy = CheckpointCopy::of(model);
    copy.overwrite(WEIGHTS, tensor, values);
    copy
}

#[test]
fn one_value_of_any_stored_type_is_found_and_its_tensor_named() {
    let cases: [(&str, &str, &[u8]); 7] = [
        ("llama", "weight", &NAN),
        ("llama", "weight", &MINUS_INFINITY),
        ("llama-f32", "weight", &f32::INFINITY.to_le_bytes()),
        ("mlx-llama-q4", "scales", &NAN),
        ("mlx-llama-q4", "biases", &INFINITY),
        ("ministral3-fp8", "weight", &[0x7f]),
        ("ministral3-fp8", "weight_scale_inv", &f32::NAN.to_le_bytes()),
    ];
    for (model, part, value) in cases {
        let outer = if model.ends_with("fp8") { "language_model." } else { "" };
        let layer = format!("{outer}model.layers.0.self_attn.q_proj");
        let copy = damaged(&format!("tests/fixtures/tiny-{model}"), &format!("{layer}.{part}"), value);
        for culprit in [WEIGHTS, CAUSE, &layer] {
            ask(copy.path()).assert_refused(culprit);
        }
    }
}

/// A ReLU follows the first, and the others meet in a clamp.
#[test]
fn a_tower_does_not_hide_it() {
    let (hearing, seeing) = (["--audio", SOUND], ["--image", CAT]);
    for (tensor, medium) in [
        ("model.audio_tower.subsample_conv_projection.layer0.conv.weight", hearing),
        ("model.vision_tower.encoder.layers.0.self_attn.q_proj.linear.weight", seeing),
        ("model.vision_tower.encoder.layers.0.self_attn.q_proj.output_max", seeing),
    ] {
        ask(damaged(TINY_GEMMA4, tensor, &NAN).path()).args(medium).assert_refused(tensor);
    }
}

/// That is how transformers begins them.
#[test]
fn bounds_may_be_infinite() {
    let bound = "model.vision_tower.encoder.layers.0.self_attn.q_proj.output_max";
    let flags = ["--image", CAT, "--max-image-tokens", "4", "--max-new-tokens", "3", "--temperature", "0"];
    let answer = |value: &[u8]| ask(damaged(TINY_GEMMA4, bound, value).path()).args(flags).token_ids();
    assert_eq!(answer(&INFINITY), answer(&LARGEST));
}

/// The first is quantised, and the second copied.
#[test]
fn quantising_does_not_hide_it() {
    for tensor in ["model.layers.0.self_attn.q_proj.weight", "model.norm.weight"] {
        let (copy, out) = (damaged("tests/fixtures/tiny-wide-llama", tensor, &INFINITY), Out::empty());
        ask(copy.path()).args(["--quantize", "q4"]).assert_refused(tensor);
        out.command(copy.path(), &["--quantize", "q8"]).assert_refused(tensor);
        out.assert_nothing_is_left();
    }
}

#[test]
fn quantising_names_the_shard() {
    const SHARD: &str = "model-00001-of-00001.safetensors";
    for tensor in ["model.layers.0.self_attn.q_proj.weight", "model.norm.weight"] {
        let copy = damaged("tests/fixtures/tiny-wide-llama", tensor, &NAN);
        copy.edit(WEIGHTS, |bytes| copy.write(SHARD, &bytes[..]));
        copy.remove(WEIGHTS);
        copy.write("model.safetensors.index.json", serde_json::json!({"weight_map": {tensor: SHARD}}).to_string());
        ask(copy.path()).args(["--quantize", "q4"]).assert_refused(SHARD);
    }
}

fn assert_overflow_is_refused(device: &str, searches: &[&[&str]]) {
    let copy = damaged(TINY_LLAMA, "model.norm.weight", &LARGEST.repeat(16));
    for flags in searches {
        ocellus("run", copy.path(), device).arg("Hello").args(*flags).assert_refused(CAUSE);
    }
}

const GREEDY: &[&str] = &["--temperature", "0"];
const BEAMS: &[&str] = &["--num-beams", "2"];

#[test]
fn finite_weights_that_overflow_end_every_search_on_the_cpu() {
    let searches: [&[&str]; 8] = [
        GREEDY,
        BEAMS,
        &["--temperature", "1", "--top-p", "0.9"],
        &["--temperature", "1", "--num-return-sequences", "2"],
        &["--repetition-penalty", "1.5"],
        &["--prompt-lookup-num-tokens", "3"],
        &["--logprobs", "--json"],
        &["--regex", "[a-z]+"],
    ];
    assert_overflow_is_refused(CPU, &searches);
}

/// The device chooses the token in one, and the host in the other.
#[test]
fn finite_weights_that_overflow_end_a_search_on_the_gpu() {
    assert_overflow_is_refused(GPU, &[GREEDY, BEAMS]);
}
