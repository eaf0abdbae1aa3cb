//! The configs of every family, as far as they are read before any weight is.

use std::collections::BTreeMap;
use std::fs;
use std::sync::LazyLock;

use ocellus::{Loader, block_on};
use ocellus_fuzz::{MemorySource, Parser, root, texts};
use serde_json::{Map, Value, json};

const FIXTURES: &str = "bart florence2 florence2-microsoft gemma4 llama ministral3-fp8 mistral3 mlx-llama-mixed-q8 \
    phi3-v phi4-mini phi4-multimodal phi4mm qwen2-vl smolvlm";

const CONFIGS: [&str; 3] = ["config.json", "preprocessor_config.json", "processor_config.json"];

/// An object with the name of a fixture, and the files that replace its own.
pub const MODEL: Parser = Parser {
    name: "model",
    seeds: || texts(&FIXTURES.split(' ').map(seed).collect::<Vec<_>>()),
    rounds: 300,
    property: an_inspection_adds_up,
};

static SOURCES: LazyLock<BTreeMap<&str, MemorySource>> = LazyLock::new(|| {
    let source = |name| files(name).iter().fold(MemorySource::default(), |all, (file, bytes)| all.with(file, bytes));
    FIXTURES.split(' ').map(|name| (name, source(name))).collect()
});

/// With those of the folders in it, which hold adapters.
fn files(fixture: &str) -> Vec<(String, Vec<u8>)> {
    let folder = root().join(format!("tests/fixtures/tiny-{fixture}"));
    let paths = walkdir::WalkDir::new(&folder).into_iter().map(|entry| entry.unwrap().into_path());
    let name = |path: &std::path::Path| path.strip_prefix(&folder).unwrap().to_string_lossy().replace('\\', "/");
    paths.filter(|path| path.is_file()).map(|path| (name(&path), fs::read(&path).unwrap())).collect()
}

fn seed(fixture: &str) -> Value {
    let configs = files(fixture).into_iter().filter(|(name, _)| CONFIGS.contains(&name.as_str()));
    let configs = configs.map(|(name, bytes)| (name, serde_json::from_slice::<Value>(&bytes).unwrap()));
    Value::Object(configs.chain([("fixture".into(), json!(fixture))]).collect::<Map<_, _>>())
}

fn an_inspection_adds_up(input: &[u8]) -> Option<()> {
    let input: Value = serde_json::from_slice(input).ok()?;
    let mut source = SOURCES.get(input["fixture"].as_str()?)?.clone();
    for file in CONFIGS.into_iter().filter(|file| !input[*file].is_null()) {
        source = source.with(file, input[file].to_string().as_bytes());
    }
    let inspection = block_on(Loader::new().inspect_from(Box::new(source), None)).ok()?;
    assert!((1..=inspection.max_context).contains(&inspection.context), "{inspection:?}");
    for memory in &inspection.memory {
        // The weights are the fixture's, whatever the configs claim. A type may be widened, and rows are padded.
        let weights = memory.weight_bytes + memory.tower_bytes;
        assert!((1..=16 * inspection.download_bytes).contains(&weights), "{inspection:?}");
        assert!(memory.total_bytes > weights, "{inspection:?}");
    }
    Some(())
}
