//! `--adapter` with the folders that peft saves, against peft.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::cases::Case;
use crate::checkpoint_copy::CheckpointCopy;
use crate::command::{CPU, Expect, GPU, HARDWARE_KERNELS, SOFTWARE_KERNELS, TINY_LLAMA, TINY_QWEN2_VL, ask};
use crate::comparison::{assert_agrees, assert_all_agree};
use crate::hub::User;
use crate::mock_hub::{MODEL_ID, MockHub};

const OVER_PLAIN: &str = "adapters";
const OVER_PACKED: &str = "mlx-adapters";
const CONFIG: &str = "adapter_config.json";
const WEIGHTS: &str = "adapter_model.safetensors";

fn folder(name: &str) -> String {
    format!("tests/fixtures/adapters/{name}")
}

fn ask_with(model: &str, adapter: &str) -> Command {
    let mut command = ask(model);
    command.args(["--adapter", adapter]);
    command
}

#[track_caller]
fn assert_refused_after(culprit: &str, damage: impl FnOnce(&CheckpointCopy)) {
    let copy = CheckpointCopy::of(&folder("llama-all-linear"));
    damage(&copy);
    ask_with(TINY_LLAMA, copy.path()).assert_refused(culprit);
}

#[test]
fn every_case_over_plain_weights_on_the_cpu() {
    assert_all_agree(&Case::all(OVER_PLAIN), CPU, &[]);
}

#[test]
fn every_case_over_packed_weights_on_the_cpu() {
    assert_all_agree(&Case::all(OVER_PACKED), CPU, &[]);
}

#[test]
#[ignore = "takes long on a software GPU"]
fn some_cases_on_the_gpu_with_software_kernels() {
    let cases =
        [Case::named(OVER_PLAIN, "qwen2-patterns-text"), Case::named(OVER_PACKED, "wide-smolvlm-all-linear-images")];
    assert_all_agree(&cases, GPU, &[SOFTWARE_KERNELS]);
}

#[test]
fn one_case_on_the_gpu_with_hardware_kernels() {
    assert_all_agree(&[Case::named(OVER_PACKED, "wide-llama-all-linear-text")], GPU, &[HARDWARE_KERNELS]);
}

#[test]
fn an_adapter_from_the_hub_serves_again_with_the_hub_gone() {
    let mut case = Case::named(OVER_PLAIN, "llama-all-linear-text");
    let hub = MockHub::serve(case.take("adapter").as_str().unwrap(), "main");
    let mut user = User::of(&hub, case);
    user.case.model = TINY_LLAMA.to_owned();
    assert_agrees(&user.case, user.command().args(["--adapter", MODEL_ID]));
    drop(hub);
    assert_agrees(&user.case, user.command().args(["--adapter", MODEL_ID]));
}

#[test]
fn a_pulled_adapter_is_whole_and_asks_the_hub_nothing_more() {
    let mut case = Case::named(OVER_PLAIN, "llama-all-linear-text");
    // Some trainers push the model's config beside the adapter.
    let copy = CheckpointCopy::of(case.take("adapter").as_str().unwrap());
    copy.write("config.json", fs::read(crate::command::root().join(TINY_LLAMA).join("config.json")).unwrap());
    let hub = MockHub::serve(copy.path(), "main");
    let mut user = User::of(&hub, case);
    user.case.model = TINY_LLAMA.to_owned();
    user.subcommand(&["pull", MODEL_ID]).stdout_text();
    assert!(!user.subcommand(&["list"]).stdout_text().contains("partial"));
    let requests = hub.requests();
    assert_agrees(&user.case, user.command().args(["--adapter", MODEL_ID]));
    assert_eq!(hub.requests(), requests);
}

#[test]
fn an_adapter_and_a_model_are_not_taken_for_each_other() {
    ask(&folder("llama-all-linear")).assert_refused("--adapter");
    ask_with(TINY_LLAMA, TINY_LLAMA).assert_refused("peft");
}

/// Each changes the arithmetic or further weights, so ignoring it would give a wrong answer without a word.
#[test]
fn other_kinds_of_adapter_are_refused_by_name() {
    let kinds = [
        ("llama-dora", "dora"),
        ("llama-modules-to-save", "modules_to_save"),
        ("llama-embeddings", "embed_tokens"),
        ("llama-ia3", "IA3"),
        ("llama-loha", "LOHA"),
    ];
    for (name, culprit) in kinds {
        // The path of a copy does not hold the culprit's name.
        let copy = CheckpointCopy::of(&folder(name));
        ask_with(TINY_LLAMA, copy.path()).assert_refused(culprit);
    }
}

#[test]
fn an_adapter_for_another_model_is_refused_with_a_layer_that_does_not_fit() {
    let mismatches = [
        (TINY_LLAMA, "qwen2-patterns"),
        (TINY_LLAMA, "wide-llama-all-linear"),
        (TINY_LLAMA, "phi3-fused"),
        (TINY_LLAMA, "qwen2-vl-swift"),
        (TINY_QWEN2_VL, "smolvlm-all-linear"),
    ];
    for (model, name) in mismatches {
        ask_with(model, &folder(name)).assert_refused("_proj");
    }
}

/// The rest of it fits, so a loader that only looks for the model's own layers would not notice.
#[test]
fn a_layer_that_the_model_lacks_is_named() {
    assert_refused_after("layers.7", |copy| {
        // Only a file of this name can have its tensors edited.
        let [weights, editable] = [WEIGHTS, "model.safetensors"].map(|file| Path::new(copy.path()).join(file));
        fs::rename(&weights, &editable).unwrap();
        for factor in ["A", "B"] {
            let name = |layer: u8| format!("base_model.model.model.layers.{layer}.mlp.up_proj.lora_{factor}.weight");
            copy.duplicate_tensor(&name(2), &name(7));
        }
        fs::rename(editable, weights).unwrap();
    });
}

#[test]
fn a_missing_or_damaged_file_is_named() {
    ask_with(TINY_LLAMA, "./no/such-adapter").assert_refused("such-adapter");
    for file in [CONFIG, WEIGHTS] {
        assert_refused_after(file, |copy| copy.remove(file));
        assert_refused_after(file, |copy| copy.edit(file, |bytes| bytes.truncate(bytes.len() - 100)));
    }
}

#[test]
fn a_rank_that_the_tensors_do_not_have_is_refused() {
    assert_refused_after("rank", |copy| copy.edit_json(CONFIG, |config| config["r"] = 8.into()));
}
