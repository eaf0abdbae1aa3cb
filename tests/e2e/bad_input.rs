//! Mistakes that users make. Each must end in one message that names the thing at fault.

use std::fs;

use serde_json::Value;
use tempfile::TempDir;

use crate::checkpoint_copy::CheckpointCopy;
use crate::command::{CAT, CPU, Expect, TINY_LLAMA, TINY_SMOLVLM, ask, ocellus, root};

#[test]
fn a_missing_image() {
    ask(TINY_SMOLVLM).args(["--image", "no-such-picture.png"]).assert_refused("no-such-picture.png");
}

#[test]
fn an_unreadable_image_among_good_ones() {
    let folder = TempDir::new().unwrap();
    let cat = fs::read(root().join(CAT)).unwrap();
    let files: [(&str, &[u8], &str); 4] = [
        ("blank.png", b"", "empty"),
        ("notes.png", b"a shopping list", "not a recognised image"),
        ("half.png", &cat[..cat.len() / 2], "truncated"),
        ("phone.jpg", b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "HEIC"),
    ];
    for (name, content, cause) in files {
        let path = folder.path().join(name);
        fs::write(&path, content).unwrap();
        for culprit in [name, cause] {
            ask(TINY_SMOLVLM).args(["--image", CAT, "--image"]).arg(&path).assert_refused(culprit);
        }
    }
}

#[test]
fn a_missing_folder() {
    ask("./no/such-folder").assert_refused("such-folder");
}

#[test]
fn a_missing_file_of_the_checkpoint() {
    let files = [
        (TINY_LLAMA, "config.json"),
        (TINY_LLAMA, "tokenizer.json"),
        (TINY_LLAMA, "model.safetensors"),
        ("tests/fixtures/tiny-llama-f16", "model-00002-of-00003.safetensors"),
    ];
    for (model, file) in files {
        let copy = CheckpointCopy::of(model);
        copy.remove(file);
        ask(copy.path()).assert_refused(file);
    }
}

#[test]
fn a_truncated_file_of_the_checkpoint() {
    for file in ["config.json", "tokenizer.json", "model.safetensors"] {
        let copy = CheckpointCopy::of(TINY_LLAMA);
        copy.edit(file, |bytes| bytes.truncate(bytes.len() / 2));
        ask(copy.path()).assert_refused(file);
    }
}

#[test]
fn an_unknown_model_type() {
    let copy = CheckpointCopy::of(TINY_LLAMA);
    copy.configure("model_type", "axolotl");
    ask(copy.path()).assert_refused("axolotl");
}

#[test]
fn a_config_that_does_not_fit_the_weights() {
    for (key, value, tensor) in [("intermediate_size", 76, "mlp"), ("num_hidden_layers", 4, "model.layers.3")] {
        let copy = CheckpointCopy::of(TINY_LLAMA);
        copy.configure(key, value);
        ask(copy.path()).assert_refused(tensor);
    }
}

#[test]
fn an_image_for_a_text_model() {
    ask(TINY_LLAMA).args(["--image", CAT]).assert_refused("image");
}

#[test]
fn an_absent_gpu_api() {
    let absent = if cfg!(target_os = "macos") { "dx12" } else { "metal" };
    ocellus("run", TINY_LLAMA, absent).arg("Hello").assert_refused(absent);
}

#[test]
fn an_unknown_device() {
    ocellus("run", TINY_LLAMA, "abacus").arg("Hello").assert_refused("abacus");
}

/// Each digit is a token, and the limit is 1,024 here.
#[test]
fn a_prompt_longer_than_the_context() {
    let digits = |count| {
        let mut command = ocellus("run", TINY_LLAMA, CPU);
        command.args([&"7".repeat(count), "--max-new-tokens", "1"]);
        command
    };
    let length_with_one = digits(1).json::<Value>()["prompt_token_ids"].as_array().unwrap().len();
    for number in [1024, length_with_one + 1499] {
        digits(1500).assert_refused(&number.to_string());
    }
}

#[test]
fn a_revision_of_a_folder() {
    ask(TINY_LLAMA).args(["--revision", "v2"]).assert_refused("v2");
}

#[test]
fn a_tokenizer_whose_parts_contradict_each_other() {
    let copy = CheckpointCopy::of(TINY_LLAMA);
    copy.edit_json("tokenizer.json", |file| file["model"]["continuing_subword_prefix"] = "#######".into());
    ask(copy.path()).assert_refused("tokenizer.json");
}
