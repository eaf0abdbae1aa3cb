//! Safetensors files and their index, sound and broken.

use std::fs::File;
use std::io::{Seek, SeekFrom, Write};

use futures_lite::future::block_on;
use ocellus_checkpoint::Dtype;
use serde_json::json;

use crate::folders::folder;
use crate::{assert_fails, safetensors};

const WEIGHTS: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";
const HEADER: &str = r#"{"__metadata__":{"format":"pt"},
    "b":{"dtype":"BF16","shape":[2,3],"data_offsets":[4,16]},
    "a":{"dtype":"F32","shape":[],"data_offsets":[0,4]},
    "empty":{"dtype":"F16","shape":[0,7],"data_offsets":[4,4]},
    "ids":{"dtype":"I64","shape":[1],"data_offsets":[16,24]}}  "#;

fn sound_file() -> Vec<u8> {
    safetensors(HEADER, &(0..24).collect::<Vec<u8>>())
}

fn shard(name: &str, value: u8) -> Vec<u8> {
    safetensors(&json!({name: {"dtype": "F16", "shape": [1], "data_offsets": [0, 2]}}).to_string(), &[value; 2])
}

#[test]
fn tensors_are_listed_and_read_by_range() {
    let (_dir, checkpoint) = folder(&[(WEIGHTS, &sound_file())]);
    let tensors = block_on(checkpoint.tensors()).unwrap();
    let dtypes: Vec<_> = tensors.values().map(|tensor| tensor.dtype.clone()).collect();
    assert_eq!(dtypes, [Dtype::F32, Dtype::Bf16, Dtype::F16, Dtype::Other("I64".into())]);
    let b = &tensors["b"];
    assert_eq!((&b.shape[..], b.offset, b.bytes), (&[2, 3][..], 8 + HEADER.len() as u64 + 4, 12));
    assert_eq!(block_on(checkpoint.read(b, 9, 3)).unwrap(), [13, 14, 15]);
    assert_eq!(block_on(checkpoint.read(&tensors["empty"], 0, 0)).unwrap(), b"");
    for (offset, len) in [(9, 4), (13, 0), (u64::MAX, 2)] {
        assert_fails(block_on(checkpoint.read(b, offset, len)), "out_of_range", &[WEIGHTS]);
    }
}

#[test]
fn offsets_pass_four_gibibytes() {
    let far = 5u64 << 30;
    let header = json!({"far": {"dtype": "F32", "shape": [1], "data_offsets": [far, far + 4]}}).to_string();
    let (dir, checkpoint) = folder(&[(WEIGHTS, &safetensors(&header, &[]))]);
    let mut file = File::options().write(true).open(dir.path().join(WEIGHTS)).unwrap();
    file.seek(SeekFrom::End(far as i64)).unwrap();
    file.write_all(b"here").unwrap();
    let tensors = block_on(checkpoint.tensors()).unwrap();
    assert_eq!(block_on(checkpoint.read(&tensors["far"], 0, 4)).unwrap(), b"here");
}

#[test]
fn broken_weights_are_refused_by_cause() {
    let entry = |shape: &str, offsets: &str| format!(r#"{{"dtype":"F16","shape":{shape},"data_offsets":{offsets}}}"#);
    let one = |shape, offsets| safetensors(&format!(r#"{{"a\n":{}}}"#, entry(shape, offsets)), &[0; 8]);
    let two = |name| {
        safetensors(&format!(r#"{{"a":{},"{name}":{}}}"#, entry("[2]", "[0,4]"), entry("[2]", "[2,6]")), &[0; 8])
    };
    let cases = [
        (Vec::new(), "truncated"),
        (sound_file()[..20].to_vec(), "truncated"),
        (sound_file().split_last().unwrap().1.to_vec(), "truncated"),
        (vec![0xff; 64], "not a safetensors file"),
        (vec![0; 64], "malformed"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n".to_vec(), "git lfs pull"),
        (b"<HTML><body>Sign in</body></HTML>".to_vec(), "HTML"),
        (safetensors("[]", &[]), "malformed"),
        (one("[-1]", "[0,2]"), "malformed"),
        (one("[3]", "[0,4]"), "3 elements"),
        (one("[2]", "[4,0]"), "ends before"),
        (one("[2]", "[0,18446744073709551615]"), "truncated"),
        (one("[0,4294967295,4294967295,4294967295]", "[0,0]"), "impossibly large"),
        (two("b"), "overlap"),
        (two("a"), "twice"),
    ];
    for (content, cause) in cases {
        let (_dir, checkpoint) = folder(&[(WEIGHTS, &content)]);
        assert_fails(block_on(checkpoint.tensors()), "invalid_checkpoint", &[WEIGHTS, cause]);
    }
    let (_dir, checkpoint) = folder(&[("pytorch_model.bin", b"")]);
    assert_fails(block_on(checkpoint.tensors()), "missing_file", &["safetensors", "convert"]);
}

#[test]
fn the_index_and_the_headers_are_read_once() {
    let index = json!({"weight_map": {"a": "1"}}).to_string();
    let (dir, checkpoint) = folder(&[(INDEX, index.as_bytes()), ("1", &shard("a", 1))]);
    let first = block_on(checkpoint.tensors()).unwrap();
    for file in [INDEX, "1"] {
        std::fs::remove_file(dir.path().join(file)).unwrap();
    }
    assert_eq!(block_on(checkpoint.tensors()).unwrap(), first);
}

#[test]
fn the_index_is_followed_and_checked_against_its_shards() {
    let tensors_of = |weight_map| {
        let index = json!({"metadata": {}, "weight_map": weight_map}).to_string();
        let (_dir, checkpoint) =
            folder(&[(INDEX, index.as_bytes()), ("1", &shard("a", 1)), ("2", &shard("b", 2)), ("3", &shard("a", 3))]);
        let tensors = block_on(checkpoint.tensors())?;
        tensors.values().map(|tensor| block_on(checkpoint.read(tensor, 0, 2))).collect::<Result<Vec<_>, _>>()
    };
    assert_eq!(tensors_of(json!({"a": "1", "b": "2"})).unwrap(), [[1, 1], [2, 2]]);
    assert_fails(tensors_of(json!({"a": "1", "b": "gone"})), "missing_file", &["gone", INDEX, "another export"]);
    assert_fails(tensors_of(json!({"renamed": "1"})), "invalid_checkpoint", &["renamed", INDEX, "another export"]);
    for (weight_map, cause) in [
        (json!({"a": "2", "b": "1"}), "lacks \"a\""),
        (json!({"a": "1", "c": "1"}), "lacks \"c\""),
        (json!({"a": "1", "c": "3"}), "so does 1"),
        (json!({"a": "../1"}), "outside"),
        (json!({"a": "/1"}), "outside"),
        (json!({"a": 1}), "wrong structure"),
        (json!({}), "no tensors"),
    ] {
        assert_fails(tensors_of(weight_map), "invalid_checkpoint", &[cause]);
    }
}

#[test]
fn a_single_file_wins_over_an_index_that_was_left_beside_it() {
    let index = json!({"weight_map": {"a": "gone"}}).to_string();
    let (_dir, checkpoint) = folder(&[(INDEX, index.as_bytes()), ("model.safetensors", &shard("b", 2))]);
    assert_eq!(block_on(checkpoint.tensors()).unwrap().into_keys().collect::<Vec<_>>(), ["b"]);
}

#[test]
fn a_mutated_file_is_refused_or_wholly_readable() {
    let mut state = 1u64;
    let mut below = |limit: usize| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize % limit
    };
    let (mut accepted, mut refused) = (0, 0);
    for _ in 0..2000 {
        let mut content = sound_file();
        for _ in 0..=below(2) {
            let (at, alphabet) = (below(content.len()), b"0123456789,-e\"[]{}\0\xff");
            content[at] = alphabet[below(alphabet.len())];
        }
        let (_dir, checkpoint) = folder(&[(WEIGHTS, &content)]);
        match block_on(checkpoint.tensors()) {
            Ok(tensors) => {
                accepted += 1;
                for tensor in tensors.values() {
                    let bytes = block_on(checkpoint.read(tensor, 0, tensor.bytes as usize)).unwrap();
                    assert_eq!(bytes, content[tensor.offset as usize..][..bytes.len()]);
                }
            }
            error => {
                refused += 1;
                assert_fails(error, "invalid_checkpoint", &[WEIGHTS]);
            }
        }
    }
    assert!(accepted > 50 && refused > 50, "{accepted} accepted, {refused} refused");
}
