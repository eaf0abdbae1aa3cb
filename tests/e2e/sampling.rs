//! Seeds, several samples, and the flags that narrow sampling.

use std::collections::HashSet;

use serde_json::Value;

use crate::cases::Case;
use crate::command::{CPU, Expect, GPU};
use crate::comparison::assert_agrees;

/// Samplers that stay on the device, samplers that read the logits back, several samples, and beam sampling.
const SAMPLERS: [&str; 7] = [
    "--top-k 40 --top-p 0.95",
    "--repetition-penalty 1.2",
    "--min-p 0.02 --typical-p 0.95",
    "--epsilon-cutoff 0.002 --eta-cutoff 0.002 --presence-penalty 0.5",
    "--regex [a-z]{30}",
    "--num-return-sequences 3",
    "--num-beams 3 --num-return-sequences 2",
];

fn sample(device: &str, flags: &str, seed: &str) -> Value {
    let mut command = Case::named("tiny", "llama-plain").command(device);
    command.args(["--temperature", "1.2", "--seed", seed]).args(flags.split(' ')).json()
}

fn assert_seeded(device: &str) {
    for flags in SAMPLERS {
        let [first, again, other] = ["7", "7", "8"].map(|seed| sample(device, flags, seed));
        for field in ["token_ids", "sequences"] {
            assert_eq!(again[field], first[field], "{flags}");
        }
        assert_ne!(other["token_ids"], first["token_ids"], "{flags}");
    }
}

/// The logprobs must match too, since they are those before any temperature or mask.
fn assert_one_candidate_is_greedy(device: &str) {
    let filters = [["--top-k", "1"], ["--top-p", "0.001"], ["--min-p", "1"], ["--epsilon-cutoff", "0.999"]];
    for case in [Case::named("tiny", "llama-plain"), Case::named("controls", "repetition")] {
        for filter in filters {
            assert_agrees(&case, case.command(device).args(["--temperature", "1.5", "--seed", "1"]).args(filter));
        }
    }
}

fn assert_several_sequences_differ(device: &str) {
    for flags in ["--logprobs --num-return-sequences 4", "--logprobs --num-return-sequences 4 --num-beams 4"] {
        let answer = sample(device, flags, "3");
        let sequences = answer["sequences"].as_array().unwrap();
        let distinct: HashSet<_> = sequences.iter().map(|sequence| &sequence["token_ids"]).collect();
        assert_eq!([sequences.len(), distinct.len()], [4, 4], "{flags}");
        for field in ["text", "token_ids", "finish_reason", "logprobs"] {
            assert_eq!(answer[field], sequences[0][field], "{flags}");
        }
        for sequence in sequences {
            let scored = sequence["logprobs"].as_array().unwrap().iter().map(|step| step["token_id"].clone());
            assert_eq!(Value::from_iter(scored), sequence["token_ids"], "{flags}");
        }
        let scores: Vec<_> = sequences.iter().map(|sequence| sequence["score"].as_f64().unwrap()).collect();
        assert!(scores.is_sorted_by(|earlier, later| earlier >= later), "{flags}: {scores:?}");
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

#[test]
fn several_sequences_differ_and_the_best_leads_on_the_cpu() {
    assert_several_sequences_differ(CPU);
}

#[test]
fn several_sequences_differ_and_the_best_leads_on_the_gpu() {
    assert_several_sequences_differ(GPU);
}
