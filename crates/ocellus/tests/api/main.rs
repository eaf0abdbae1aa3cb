//! The Rust API and the blocks under it, on the tiny checkpoints. The command's tests cover the answers themselves.

mod absurd_configs;
mod blocks;
mod cases;
mod configs;
mod constraints;
mod conversations;
mod encoder_decoders;
mod example;
mod families;
mod full_size;
mod generation;
mod harness;
mod hearing;
mod limits;
mod lookup;
mod options;
mod published;
mod reloading;
mod sampling;
mod scheduling;
mod sequences;
mod stop_words;
mod streaming;
mod submissions;
mod towers;

use std::path::{Path, PathBuf};

use ocellus::{Audio, DeviceChoice, Image};
use serde_json::Value;

const DEVICES: [DeviceChoice; 2] = [DeviceChoice::Cpu, DeviceChoice::NATIVE_GPU];

fn in_repository(path: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "../..", path].iter().collect()
}

/// What the reference recorded in `tests/fixtures/answers/{name}.json`.
fn recorded(name: &str) -> Value {
    read_json(&in_repository(&format!("tests/fixtures/answers/{name}.json")))
}

fn read(file: &Path) -> String {
    std::fs::read_to_string(file).unwrap_or_else(|error| panic!("{}: {error}", file.display()))
}

fn read_json(file: &Path) -> Value {
    serde_json::from_str(&read(file)).unwrap()
}

fn read_image(path: &Value) -> Image {
    Image::decode(&std::fs::read(in_repository(path.as_str().unwrap())).unwrap()).unwrap()
}

fn read_audio(path: &Value) -> Audio {
    Audio::open(in_repository(path.as_str().unwrap())).unwrap()
}

/// The cases of `tiny-llama` that are a bare prompt.
fn text_cases() -> Vec<Value> {
    let is_bare = |case: &Value| case["model"] == TINY_LLAMA && case["system"].is_null();
    let cases: Vec<Value> = list::<Value>(&recorded("tiny")).into_iter().filter(is_bare).collect();
    assert!(cases.len() >= 3);
    cases
}

const TINY_LLAMA: &str = "tests/fixtures/tiny-llama";
const TINY_LLAMA_F16: &str = "tests/fixtures/tiny-llama-f16";
const TINY_SMOLVLM: &str = "tests/fixtures/tiny-smolvlm";

fn list<T: serde::de::DeserializeOwned>(value: &Value) -> Vec<T> {
    serde_json::from_value(value.clone()).unwrap()
}
