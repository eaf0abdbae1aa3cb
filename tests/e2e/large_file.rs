//! Tensors past 4 GiB in a sparse file, where a 32-bit offset would read zeros.

use std::process::Command;

use serde_json::Value;

use crate::cases::Case;
use crate::command::{CPU, Expect};
use crate::comparison::assert_agrees;

/// The binary with arguments for a subcommand that takes no device.
fn command(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ocellus"));
    command.args(arguments).env("HF_HUB_OFFLINE", "1");
    command
}

/// This case reads in all three ways: while loading, when a tower is first needed, and by row at each step. Both its
/// decoder and its tower have matrices that can be quantised.
#[test]
fn tensors_past_four_gibibytes_are_run_quantised_and_inspected() {
    let mut case = Case::named("gemma4", "gemma4-e4b-audio");
    let copy = case.move_to_copy();
    let logprobs = |model: &str, precision: &str| {
        let case = Case { model: model.into(), ..Case::named("gemma4", "gemma4-e4b-audio") };
        case.command(CPU).args(["--quantize", precision, "--logprobs"]).json::<Value>()["logprobs"].take()
    };
    let inspection = || command(&["inspect", copy.path()]).json::<Value>()["memory"].take();
    let (quantised, inspected) = (logprobs(copy.path(), "q4"), inspection());
    assert_ne!(quantised, logprobs(copy.path(), "none"), "nothing was quantised");

    copy.put_hole_before_tensors(1 << 32);
    assert_agrees(&case, &mut case.command(CPU));
    assert_eq!(logprobs(copy.path(), "q4"), quantised);
    assert_eq!(inspection(), inspected);

    let written = tempfile::tempdir().unwrap();
    let written = written.path().to_str().unwrap();
    command(&["quantize", copy.path(), written, "--quantize", "q4"]).stdout_text();
    assert_eq!(logprobs(written, "none"), quantised);
}
