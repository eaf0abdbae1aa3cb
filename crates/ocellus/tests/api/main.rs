//! The Rust API and the blocks under it, on the tiny checkpoints. The command's tests cover the answers themselves.

mod blocks;
mod example;
mod generation;
mod sampling;

use std::path::PathBuf;

use ocellus::DeviceChoice;
use serde_json::Value;

const DEVICES: [DeviceChoice; 2] = [DeviceChoice::Cpu, DeviceChoice::NATIVE_GPU];

fn in_repository(path: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "../..", path].iter().collect()
}

/// What the reference recorded in `tests/fixtures/answers/{name}.json`.
fn recorded(name: &str) -> Value {
    serde_json::from_slice(&std::fs::read(in_repository(&format!("tests/fixtures/answers/{name}.json"))).unwrap())
        .unwrap()
}

/// The cases of `tiny-llama` that are a bare prompt.
fn text_cases() -> Vec<Value> {
    let is_bare = |case: &Value| case["model"] == TINY_LLAMA && case["system"].is_null();
    let cases: Vec<Value> = list::<Value>(&recorded("tiny")).into_iter().filter(is_bare).collect();
    assert!(cases.len() >= 3);
    cases
}

const TINY_LLAMA: &str = "tests/fixtures/tiny-llama";

fn list<T: serde::de::DeserializeOwned>(value: &Value) -> Vec<T> {
    serde_json::from_value(value.clone()).unwrap()
}
