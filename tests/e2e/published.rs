//! The published settings of Qwen, Mistral, Phi, Gemma and Florence-2 checkpoints, unmodified. With no weights beside them,
//! loading must get as far as asking for those.
//!
//! They live outside the repository, so these tests run only when `OCELLUS_SHARED` names the folder that holds their
//! `checkpoints`.

use std::fs;

use crate::checkpoint_copy::CheckpointCopy;
use crate::command::{CAT, Expect, ask, shared};

pub const WEIGHTS: &str = "model.safetensors";
const QWEN2_VL_7B: &str = "Qwen--Qwen2-VL-7B-Instruct";

/// A tiny checkpoint without its weights, and with the published files in place of its own.
pub fn published_over_tiny(release: &str, family: &str) -> Option<CheckpointCopy> {
    let folder = shared(&format!("checkpoints/{release}"))?;
    let copy = CheckpointCopy::of(&format!("tests/fixtures/tiny-{family}"));
    copy.remove(WEIGHTS);
    for entry in fs::read_dir(&folder).unwrap_or_else(|error| panic!("{folder}: {error}")) {
        let entry = entry.unwrap();
        copy.write(entry.file_name().to_str().unwrap(), fs::read(entry.path()).unwrap());
    }
    Some(copy)
}

#[test]
fn every_release_lacks_only_its_weights() {
    let releases = [
        ("Qwen--Qwen2-VL-2B-Instruct", "qwen2-vl"),
        (QWEN2_VL_7B, "qwen2-vl"),
        ("mistralai--Mistral-7B-v0.1", "mistral"),
        ("mistralai--Mistral-7B-Instruct-v0.2", "mistral"),
        ("mistralai--Mistral-Nemo-Instruct-2407", "mistral"),
        ("mistralai--Mistral-Small-3.1-24B-Instruct-2503", "mistral3"),
        ("mistralai--Ministral-3-3B-Instruct-2512", "ministral3-fp8"),
        ("mistralai--Ministral-3-3B-Instruct-2512-BF16", "mistral3"),
        ("mistralai--Ministral-3-8B-Instruct-2512", "mistral3"),
        ("microsoft--Phi-3-mini-128k-instruct", "phi3"),
        ("microsoft--Phi-4-mini-instruct", "phi4-mini"),
        ("microsoft--phi-4", "phi4"),
        ("google--gemma-4-E2B-it", "gemma4"),
        ("google--gemma-4-E4B-it", "gemma4"),
        ("florence-community--Florence-2-base", "florence2"),
        ("florence-community--Florence-2-large", "florence2"),
        ("microsoft--Florence-2-base", "florence2-microsoft"),
        ("microsoft--Florence-2-large", "florence2-microsoft"),
        ("microsoft--Florence-2-large-ft", "florence2-microsoft"),
    ];
    for (release, family) in releases {
        let Some(copy) = published_over_tiny(release, family) else { return };
        println!("{release}");
        ask(copy.path()).assert_refused(WEIGHTS);
    }
}

#[test]
fn the_awq_release_is_refused_by_name() {
    let Some(copy) = published_over_tiny("Qwen--Qwen2-VL-2B-Instruct-AWQ", "qwen2-vl") else { return };
    ask(copy.path()).assert_refused("awq");
}

#[test]
fn the_mindspeed_file_is_accepted_with_the_7b() {
    let Some(config) = shared("configs/qwen2vl-mindspeed.json") else { return };
    let copy = published_over_tiny(QWEN2_VL_7B, "qwen2-vl").unwrap();
    ask(copy.path()).args(["--config", &config, "--image", CAT]).assert_refused(WEIGHTS);
}
