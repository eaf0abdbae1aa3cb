//! Safetensors files, their index, and text files.

use std::collections::BTreeMap;

use futures_lite::future::block_on;
use ocellus_checkpoint::{Checkpoint, TensorInfo};
use ocellus_fuzz::{MemorySource, Parser, accepted, saved_forms, texts};
use serde_json::{Value, json};

const WEIGHTS: &str = "model.safetensors";

pub const FILE: Parser = Parser {
    name: "safetensors",
    seeds: || vec![weights(header().to_string().as_bytes()), b"version https://git-lfs.example/spec/v1\n".to_vec()],
    rounds: 5000,
    property: tensors_are_where_the_header_says,
};

/// The length before the header is kept right, which few changes to a whole file would do.
pub const HEADER: Parser = Parser {
    name: "header",
    seeds: || texts(&[header()]),
    rounds: 5000,
    property: |header| tensors_are_where_the_header_says(&weights(header)),
};

pub const INDEX: Parser = Parser {
    name: "index",
    seeds: || texts(&[json!({"metadata": {"total_size": 128}, "weight_map": {"a": "1.st", "b": "in/2.st"}})]),
    rounds: 3000,
    property: tensors_are_where_the_index_says,
};

pub const TEXT: Parser = Parser {
    name: "text",
    seeds: || [texts(&["{\"é\": \"猫🐈\"}", "<!DOCTYPE html><html>"]), saved_forms("{{ 🐈 }}\n").into()].concat(),
    rounds: 3000,
    property: text_is_the_same_however_it_was_saved,
};

fn header() -> Value {
    json!({
        "__metadata__": {"format": "pt"},
        "matrix": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]},
        "vector": {"dtype": "BF16", "shape": [12], "data_offsets": [24, 48]},
        "empty": {"dtype": "F16", "shape": [0, 5], "data_offsets": [48, 48]},
        "scalar": {"dtype": "I64", "shape": [], "data_offsets": [48, 56]},
        "packed": {"dtype": "F8_E4M3", "shape": [8], "data_offsets": [56, 64]},
    })
}

/// A file with 64 bytes of data.
fn weights(header: &[u8]) -> Vec<u8> {
    (header.len() as u64).to_le_bytes().into_iter().chain(header.iter().copied()).chain(0..64).collect()
}

fn checkpoint(file: &str, bytes: &[u8]) -> Checkpoint {
    Checkpoint::new(Box::new(MemorySource::default().with(file, bytes)))
}

fn tensors(checkpoint: &Checkpoint) -> Option<BTreeMap<String, TensorInfo>> {
    let outcome = block_on(checkpoint.tensors());
    assert!(outcome.as_ref().err().is_none_or(|error| error.to_string().contains("the model")), "{outcome:?}");
    accepted(outcome)
}

fn tensors_are_where_the_header_says(file: &[u8]) -> Option<()> {
    let whole = checkpoint(WEIGHTS, file);
    let found = tensors(&whole)?;
    let data_start = 8 + u64::from_le_bytes(*file.first_chunk().unwrap()) as usize;
    let header: Value = serde_json::from_slice(&file[8..data_start]).unwrap_or_default();
    let mut is_used = vec![false; file.len()];
    for (name, tensor) in &found {
        let (start, end) = (tensor.offset as usize, (tensor.offset + tensor.bytes) as usize);
        assert!(start >= data_start && !is_used[start..end].contains(&true), "{name} overlaps something");
        is_used[start..end].fill(true);
        assert_eq!(block_on(whole.read(tensor, 0, end - start)).unwrap(), file[start..end]);
        assert!(block_on(whole.read(tensor, 1, end - start)).is_err());
        let elements: u128 = tensor.shape.iter().map(|&size| size as u128).product();
        assert!(tensor.dtype.bits().is_none_or(|bits| elements * u128::from(bits) == u128::from(tensor.bytes) * 8));
        if let Some(offsets) = header[name].get("data_offsets") {
            assert_eq!(*offsets, json!([start - data_start, end - data_start]));
        }
    }
    if let Some(last) = is_used.iter().rposition(|&used| used) {
        assert!(tensors(&checkpoint(WEIGHTS, &file[..last])).is_none(), "a file without its last byte was taken");
    }
    Some(())
}

fn tensors_are_where_the_index_says(index: &[u8]) -> Option<()> {
    let shard = |name: &str| {
        weights(json!({name: {"dtype": "F32", "shape": [16], "data_offsets": [0, 64]}}).to_string().as_bytes())
    };
    let shards = MemorySource::default().with("1.st", &shard("a")).with("in/2.st", &shard("b"));
    let found = tensors(&Checkpoint::new(Box::new(shards.with("model.safetensors.index.json", index))))?;
    assert!(!found.is_empty());
    let index: Value = serde_json::from_slice(index).unwrap_or_default();
    for (name, file) in index["weight_map"].as_object().into_iter().flatten() {
        assert_eq!(*file, found[name].file);
    }
    Some(())
}

fn text_is_the_same_however_it_was_saved(file: &[u8]) -> Option<()> {
    let read = |bytes: &[u8]| accepted(block_on(checkpoint("chat_template.jinja", bytes).text("chat_template.jinja")));
    let found = read(file)?.unwrap();
    // Zeros and marks would leave the encoding in doubt.
    let text = str::from_utf8(file).ok().filter(|text| !text.contains(['\0', '\u{feff}']))?;
    assert_eq!(found.replace(['\r', '\n'], ""), text.replace(['\r', '\n'], ""));
    for saved in saved_forms(text) {
        assert_eq!(read(&saved).flatten().as_ref(), Some(&found));
    }
    Some(())
}
