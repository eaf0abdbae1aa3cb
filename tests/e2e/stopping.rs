//! The limits that end an answer when no length does.

use serde_json::Value;

use crate::command::{CPU, Expect, GPU, TINY_LLAMA, ocellus};

const CONTEXT: usize = 1024;

/// The length of prompt and answer together, and the finish reason, with the only EOS suppressed.
fn endless(prompt: &str, device: &str, flags: &[&str]) -> (usize, Value) {
    let mut answer: Value =
        ocellus("run", TINY_LLAMA, device).args([prompt, "--suppress-tokens", "2"]).args(flags).json();
    let lengths = ["prompt_token_ids", "token_ids"].map(|field| answer[field].as_array().unwrap().len());
    (lengths.iter().sum(), answer["finish_reason"].take())
}

#[test]
fn the_context_ends_an_answer_with_no_limit_or_a_larger_one() {
    let long = "7".repeat(940);
    let settings: [&[&str]; 4] =
        [&[], &["--max-new-tokens", "5000"], &["--num-beams", "2"], &["--prompt-lookup-num-tokens", "8"]];
    for device in [CPU, GPU] {
        for flags in settings {
            assert_eq!(endless(&long, device, flags), (CONTEXT, "length".into()), "{flags:?} on {device}");
        }
    }
}

#[test]
fn max_time_ends_an_answer() {
    for device in [CPU, GPU] {
        for beams in ["1", "3"] {
            let (length, reason) = endless("Hello", device, &["--max-time", "0.001", "--num-beams", beams]);
            assert!(reason == "time" && length < CONTEXT, "{beams} beams on {device}: {reason} at {length}");
        }
    }
}

#[test]
fn max_time_that_is_not_reached_changes_nothing() {
    assert_eq!(endless("Hello", CPU, &["--max-time", "3600", "--max-length", "50"]), (50, "length".into()));
}

#[cfg(unix)]
#[test]
fn ctrl_c_prints_the_answer_so_far() {
    use std::io::{BufRead, BufReader};
    use std::process::Stdio;

    // Far more work than can be done before the signal arrives.
    let mut command = ocellus("run", TINY_LLAMA, GPU);
    command.args(["Hello", "--suppress-tokens", "2", "--num-beams", "64", "--json"]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(child.stderr.take().unwrap()).lines();
    assert!(log.any(|line| line.unwrap().starts_with("Running")));
    // SAFETY: the id is that of a child which has not been waited for.
    assert_eq!(unsafe { libc::kill(child.id() as i32, libc::SIGINT) }, 0);
    let output = child.wait_with_output().unwrap();
    let answer: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((output.status.code(), answer["finish_reason"].as_str()), (Some(130), Some("cancelled")));
}
