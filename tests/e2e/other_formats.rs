//! Quantised formats that we do not read. Each is refused by name, with what to use instead.

use serde_json::{Value, json};

use crate::checkpoint_copy::CheckpointCopy;
use crate::command::{Expect, ask};
use crate::mlx::MLX_LLAMA;
use crate::quantize::{Out, WIDE_LLAMA};

#[track_caller]
fn assert_refused_with_remedy(copy: &CheckpointCopy, format: &str) {
    for culprit in [format, "--quantize"] {
        ask(copy.path()).assert_refused(culprit);
    }
    let out = Out::empty();
    out.command(copy.path(), &["--quantize", "q4"]).assert_refused(format);
    out.assert_nothing_is_left();
}

fn mlx_with(settings: Value) -> CheckpointCopy {
    let copy = CheckpointCopy::of(MLX_LLAMA);
    copy.configure("quantization", settings.clone());
    copy.configure("quantization_config", settings);
    copy
}

/// The first two have `bits` and `group_size`, as MLX's settings do.
#[test]
fn awq_gptq_and_bitsandbytes() {
    let formats = [
        json!({"quant_method": "awq", "bits": 4, "group_size": 64, "version": "gemm", "zero_point": true}),
        json!({"quant_method": "gptq", "bits": 8, "group_size": 128, "desc_act": false, "sym": true}),
        json!({"quant_method": "bitsandbytes", "load_in_4bit": true, "bnb_4bit_quant_type": "nf4"}),
    ];
    for settings in formats {
        let copy = CheckpointCopy::of(WIDE_LLAMA);
        copy.configure("quantization_config", settings.clone());
        assert_refused_with_remedy(&copy, settings["quant_method"].as_str().unwrap());
    }
}

#[test]
fn gguf_with_a_config_and_alone() {
    let copy = CheckpointCopy::of(WIDE_LLAMA);
    copy.remove("model.safetensors");
    copy.write("tiny-Q4_K_M.gguf", b"GGUF\x03\0\0\0");
    assert_refused_with_remedy(&copy, "gguf");
    for file in ["config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json"] {
        copy.remove(file);
    }
    assert_refused_with_remedy(&copy, "gguf");
}

#[test]
fn the_other_modes_of_mlx() {
    for (mode, group_size, bits) in [("mxfp4", 32, 4), ("nvfp4", 16, 4), ("mxfp8", 32, 8)] {
        assert_refused_with_remedy(&mlx_with(json!({"group_size": group_size, "bits": bits, "mode": mode})), mode);
    }
}

#[test]
fn the_other_widths_of_mlx() {
    for bits in [2, 3, 5, 6] {
        let copy = mlx_with(json!({"group_size": 64, "bits": bits, "mode": "affine"}));
        assert_refused_with_remedy(&copy, "bit");
        ask(copy.path()).assert_refused(&bits.to_string());
    }
}

/// As in the recipe `mixed_4_6`.
#[test]
fn another_width_or_mode_in_one_layer() {
    let entries = [
        (json!({"group_size": 64, "bits": 6}), "bit"),
        (json!({"group_size": 32, "bits": 4, "mode": "mxfp4"}), "mxfp4"),
    ];
    for (entry, culprit) in entries {
        let settings = json!({"group_size": 64, "bits": 4, "model.layers.1.self_attn.v_proj": entry});
        assert_refused_with_remedy(&mlx_with(settings), culprit);
    }
}
