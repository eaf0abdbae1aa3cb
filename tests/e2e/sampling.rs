//! Seeds, and the flags that narrow sampling.

use serde_json::Value;

use crate::cases::Case;
use crate::command::{CPU, Expect, GPU};
use crate::comparison::assert_agrees;

fn assert_seeded(device: &str) {
    let case = Case::named("tiny", "llama-plain");
    let tokens = |seed| {
        let flags = ["--temperature", "1.2", "--top-k", "40", "--top-p", "0.95", "--seed", seed];
        case.command(device).args(flags).json::<Value>()["token_ids"].take()
    };
    let first = tokens("7");
    assert_eq!(tokens("7"), first);
    assert_ne!(tokens("8"), first);
}

/// The logprobs must match too, since they are those before any temperature or mask.
fn assert_one_candidate_is_greedy(device: &str) {
    let case = Case::named("tiny", "llama-plain");
    for filter in [["--top-k", "1"], ["--top-p", "0.001"]] {
        assert_agrees(&case, case.command(device).args(["--temperature", "1.5", "--seed", "1"]).args(filter));
    }
}

#[test]
fn a_seed_repeats_and_another_differs_on_the_cpu() {
    assert_seeded(CPU);
}

#[test]
fn a_seed_repeats_and_another_differs_on_the_gpu() {
    assert_seeded(GPU);
}

#[test]
fn sampling_from_one_candidate_is_greedy_on_the_cpu() {
    assert_one_candidate_is_greedy(CPU);
}

#[test]
fn sampling_from_one_candidate_is_greedy_on_the_gpu() {
    assert_one_candidate_is_greedy(GPU);
}
