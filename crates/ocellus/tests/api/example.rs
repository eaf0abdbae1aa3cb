//! `examples/ask.rs`, which `cargo test` builds beside the test binaries.

use std::env::consts::EXE_SUFFIX;
use std::process::Command;

use serde_json::Value;

use crate::{in_repository, list, recorded};

#[test]
fn the_example_prints_the_reference_answer() {
    let asks_the_same = |case: &Value| {
        case["prompt"] == "What is in this picture?"
            && list::<String>(&case["images"]).len() == 1
            && ["system", "max_image_tokens", "no_image_splitting"].iter().all(|option| case[option].is_null())
    };
    let case = list::<Value>(&recorded("tiny")).into_iter().find(asks_the_same).unwrap();
    let example = std::env::current_exe().unwrap().with_file_name(format!("../examples/ask{EXE_SUFFIX}"));
    let arguments = [&case["images"][0], &case["model"]].map(|path| in_repository(path.as_str().unwrap()));
    let output = Command::new(example).args(arguments).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    // The example sets no length, so it goes on past the recorded tokens, whose last may be half a character.
    let expected = case["expected"]["text"].as_str().unwrap().trim_end_matches('\u{fffd}');
    assert!(!expected.is_empty() && output.stdout.starts_with(expected.as_bytes()), "{output:?}");
}
