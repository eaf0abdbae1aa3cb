//! Checkpoints as failed downloads, clones and conversions leave them. Each is refused with the file and the cause.

use std::process::Command;

use serde_json::json;

use crate::checkpoint_copy::CheckpointCopy;
use crate::command::{Expect, TINY_LLAMA, TINY_SMOLVLM, ask, program, root};
use crate::quantize::Out;

const WEIGHTS: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";
const CONFIG: &str = "config.json";
const TOKENIZER: &str = "tokenizer.json";
const TEMPLATE: &str = "chat_template.jinja";
const SHARDED: &str = "tests/fixtures/tiny-llama-f16";
const SHARD: &str = "model-00002-of-00003.safetensors";
const PACKED: &str = "tests/fixtures/tiny-mlx-llama-q4";
const ADAPTER: &str = "tests/fixtures/adapters/llama-all-linear";
const NORM: &str = "model.norm.weight";

const LFS_POINTER: &str = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 513028808\n";
const PAGE: &str = "<!DOCTYPE html>\n<html><body>Please sign in</body></html>";

/// The checkpoint, what the message must name, and the damage.
type Fault = (&'static str, [&'static str; 2], fn(&CheckpointCopy));

/// What shows in the configs and the headers, which every command reads.
const IN_HEADERS: &[Fault] = &[
    (TINY_LLAMA, [WEIGHTS, "truncated"], |copy| copy.edit(WEIGHTS, halve)),
    (TINY_LLAMA, [WEIGHTS, "truncated"], |copy| copy.write(WEIGHTS, "")),
    (TINY_LLAMA, [WEIGHTS, "git lfs pull"], |copy| copy.write(WEIGHTS, LFS_POINTER)),
    (TINY_LLAMA, [WEIGHTS, "HTML"], |copy| copy.write(WEIGHTS, PAGE)),
    (TINY_LLAMA, [WEIGHTS, "claims a header"], |copy| copy.edit(WEIGHTS, |bytes| bytes[..8].fill(0x7f))),
    (TINY_LLAMA, [WEIGHTS, "overlap"], |copy| {
        copy.edit_header(WEIGHTS, |header| header[NORM] = header["model.layers.0.input_layernorm.weight"].clone());
    }),
    (TINY_LLAMA, [WEIGHTS, "has the shape"], |copy| {
        copy.edit_header(WEIGHTS, |header| header[NORM]["shape"] = json!([1, header[NORM]["shape"][0]]));
    }),
    (TINY_LLAMA, [WEIGHTS, "no place"], |copy| copy.configure("num_hidden_layers", 1)),
    (TINY_LLAMA, [CONFIG, "not valid JSON"], |copy| copy.edit(CONFIG, halve)),
    (TINY_LLAMA, [CONFIG, "HTML"], |copy| copy.write(CONFIG, PAGE)),
    (TINY_LLAMA, [CONFIG, "num_attention_heads"], |copy| copy.configure("num_attention_heads", 0)),
    (TINY_LLAMA, [CONFIG, "num_hidden_layers"], |copy| copy.configure("num_hidden_layers", 1_000_000_000)),
    (TINY_LLAMA, [CONFIG, "rms_norm_eps"], |copy| copy.configure("rms_norm_eps", 1e300)),
    (TINY_SMOLVLM, ["preprocessor_config.json", "image_std"], |copy| {
        copy.edit_json("preprocessor_config.json", |settings| settings["image_std"][1] = json!(1e-40));
    }),
    (PACKED, ["q_proj.scales", "missing"], |copy| copy.remove_tensor("model.layers.0.self_attn.q_proj.scales")),
    (SHARDED, [SHARD, INDEX], |copy| copy.remove(SHARD)),
    (SHARDED, [SHARD, "truncated"], |copy| copy.edit(SHARD, halve)),
    (SHARDED, [INDEX, "outside"], |copy| {
        copy.edit_json(INDEX, |index| index["weight_map"][NORM] = json!("../model.safetensors"));
    }),
    (SHARDED, [INDEX, "another export"], |copy| {
        copy.write(INDEX, json!({"weight_map": {NORM: "model-00001-of-00008.safetensors"}}).to_string());
    }),
    (SHARDED, [INDEX, "another export"], |copy| {
        copy.edit_json(INDEX, |index| index["weight_map"]["language_model.norm.weight"] = json!(SHARD));
    }),
];

/// What `inspect` does not read.
const IN_OTHER_FILES: &[Fault] = &[
    (TINY_LLAMA, [TOKENIZER, "has no"], |copy| copy.remove(TOKENIZER)),
    (TINY_LLAMA, [TOKENIZER, "git lfs pull"], |copy| copy.write(TOKENIZER, LFS_POINTER)),
    (TINY_LLAMA, [TOKENIZER, "EOF"], |copy| copy.write(TOKENIZER, r#"{"version": "1.0", "#)),
    (TINY_LLAMA, ["generation_config.json", "not a JSON object"], |copy| copy.write("generation_config.json", "[]")),
    (TINY_LLAMA, [TEMPLATE, "syntax"], |copy| copy.write(TEMPLATE, "{% for message in")),
];

fn halve(bytes: &mut Vec<u8>) {
    bytes.truncate(bytes.len() / 2);
}

/// The command with 2 GiB of memory, and a limit on its processor time that only a hang reaches.
fn bounded(command: Command) -> Command {
    if !cfg!(target_os = "linux") {
        return command;
    }
    let mut shell = Command::new("sh");
    shell.current_dir(root()).env("HF_HUB_OFFLINE", "1");
    shell.args(["-c", "ulimit -d 2097152; ulimit -t 30; exec \"$@\"", "sh"]);
    shell.arg(command.get_program()).args(command.get_args());
    shell
}

fn assert_each_refused(faults: &[Fault], command: impl Fn(&str) -> Command) {
    for (model, culprits, damage) in faults {
        let copy = CheckpointCopy::of(model);
        damage(&copy);
        for culprit in culprits {
            bounded(command(copy.path())).assert_refused(culprit);
        }
    }
}

#[test]
fn run_refuses_each() {
    assert_each_refused(&[IN_HEADERS, IN_OTHER_FILES].concat(), ask);
}

#[test]
fn inspect_refuses_each() {
    assert_each_refused(IN_HEADERS, |model| {
        let mut command = program();
        command.args(["inspect", model]);
        command
    });
}

#[test]
fn quantize_refuses_each_and_writes_nothing() {
    let out = Out::empty();
    assert_each_refused(&[IN_HEADERS, IN_OTHER_FILES].concat(), |model| out.command(model, &["--quantize", "q4"]));
    out.assert_nothing_is_left();
}

#[test]
fn a_template_that_never_ends() {
    const LOOPS: &str = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}";
    const RECURSION: &str = "{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}";
    const DOUBLING: &str =
        "{% set it = namespace(text='a') %}{% for _ in range(64) %}{% set it.text = it.text ~ it.text %}{% endfor %}";
    for template in [LOOPS, RECURSION, DOUBLING] {
        let copy = CheckpointCopy::of(TINY_LLAMA);
        copy.write(TEMPLATE, template);
        bounded(ask(copy.path())).assert_refused(TEMPLATE);
    }
}

#[test]
fn a_broken_adapter() {
    const FILE: &str = "adapter_model.safetensors";
    const SETTINGS: &str = "adapter_config.json";
    const FACTOR: &str = "base_model.model.model.layers.0.self_attn.q_proj.lora_B.weight";
    let faults: &[Fault] = &[
        (ADAPTER, [FILE, "git lfs pull"], |copy| copy.write(FILE, LFS_POINTER)),
        (ADAPTER, [FILE, "HTML"], |copy| copy.write(FILE, PAGE)),
        (ADAPTER, [FILE, "not a number"], |copy| copy.overwrite(FILE, FACTOR, &f32::NAN.to_le_bytes())),
        (ADAPTER, [FILE, "is expected"], |copy| {
            copy.edit_header(FILE, |header| header[FACTOR]["shape"].as_array_mut().unwrap().push(json!(1)));
        }),
        (ADAPTER, [SETTINGS, "lora_alpha"], |copy| copy.edit_json(SETTINGS, |it| it["lora_alpha"] = json!(1e300))),
    ];
    assert_each_refused(faults, |adapter| {
        let mut command = ask(TINY_LLAMA);
        command.args(["--adapter", adapter]);
        command
    });
}

/// The damaged values come first in the file, and would be reported if they were read.
#[test]
fn the_last_shape_is_checked_before_the_first_weight_is_read() {
    let copy = CheckpointCopy::of(TINY_LLAMA);
    copy.overwrite(WEIGHTS, "model.embed_tokens.weight", &[0xff; 2]);
    copy.remove_tensor(NORM);
    ask(copy.path()).assert_refused(NORM);
}

#[test]
fn files_with_a_byte_order_mark_give_the_same_answer() {
    let answer = |model: &str| ask(model).args(["--max-new-tokens", "4", "--temperature", "0"]).token_ids();
    let copy = CheckpointCopy::of(SHARDED);
    for file in [CONFIG, INDEX, TOKENIZER, TEMPLATE, "tokenizer_config.json", "generation_config.json"] {
        copy.edit(file, |bytes| *bytes = ["\u{feff}".as_bytes(), &bytes[..]].concat());
    }
    assert_eq!(answer(copy.path()), answer(SHARDED));
}
