//! Several sequences from one request: beams and samples.

use serde_json::json;

use crate::harness::{assert_same_logprobs, for_seeds, merged, several_sequences};

#[test]
fn samples_differ_from_each_other_and_repeat_with_their_seed() {
    for_seeds(10, 2, |subject, rng| {
        let count = rng.usize(2..7);
        let options =
            json!({"temperature": 5.0, "num_return_sequences": count, "min_new_tokens": 10, "max_new_tokens": 10});
        let samples = |seed: u64| subject.run(&merged(&options, json!({"seed": seed}))).outcomes();
        let seed = rng.u64(..u64::MAX);
        let mut all = samples(seed);
        assert_eq!(all, samples(seed));
        // The next seed must not give the same samples shifted by one.
        all.extend(samples(seed + 1));
        assert_eq!(all.len(), 2 * count);
        assert!((0..all.len()).all(|index| !all[..index].contains(&all[index])), "{all:?}");
    });
}

#[test]
fn each_sequence_has_the_logprobs_that_its_tokens_have_alone() {
    for_seeds(20, 3, |subject, rng| {
        let logprobs = json!({"logprobs": true, "top_logprobs": 2});
        // Stop tokens are favoured, so that sequences leave at different steps.
        let rules = json!({
            "max_new_tokens": 12,
            "repetition_penalty": rng.choice([1.0, 1.3]),
            "sequence_bias": [[[subject.stop_tokens[0]], rng.u8(..8) as f32]],
        });
        let options = merged(&merged(&several_sequences(rng), rules), logprobs.clone());
        let answer = subject.run(&options).answer;
        let alone = |ids: &[u32]| subject.run(&merged(&subject.script(ids), logprobs.clone())).answer.logprobs;
        assert_same_logprobs(&answer.logprobs, &alone(&answer.token_ids));

        let asked = options["num_return_sequences"].as_u64().unwrap() as usize;
        assert_eq!(answer.sequences.as_ref().map(Vec::len), Some(asked).filter(|&count| count > 1));
        let sequences = answer.sequences.unwrap_or_default();
        assert!(sequences.is_sorted_by(|a, b| a.score >= b.score), "{sequences:?}");
        for sequence in sequences {
            assert_same_logprobs(&sequence.logprobs, &alone(&sequence.token_ids));
        }
    });
}

#[test]
fn a_beams_score_is_its_logprob_over_a_power_of_its_length() {
    for_seeds(6, 1, |subject, rng| {
        let penalty = rng.f64() * 3.0 - 1.0;
        let beams = json!({"num_beams": 3, "num_return_sequences": 3, "length_penalty": penalty, "logprobs": true});
        let answer = subject.run(&merged(&beams, json!({"max_new_tokens": rng.usize(1..20)}))).answer;
        for beam in answer.sequences.unwrap() {
            let sum: f64 = beam.logprobs.unwrap().iter().map(|entry| f64::from(entry.chosen.logprob)).sum();
            let expected = sum / (beam.token_ids.len() as f64).powf(penalty);
            assert!((beam.score / expected - 1.0).abs() < 1e-3, "{} is not {expected}", beam.score);
        }
    });
}
