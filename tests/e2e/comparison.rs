//! What it means for an answer to agree with the reference.

use std::fmt::Debug;
use std::process::Command;

use serde::Deserialize;
use serde_json::Value;

use crate::cases::{Case, Sequence};
use crate::checkpoint_copy::CheckpointCopy;
use crate::command::{CPU, Expect};

const TEXT_TOLERANCE: f64 = 0.005;
const MEDIA_TOLERANCE: f64 = 0.05;

/// The parts of `run --json --logprobs` that the reference has too.
#[derive(Deserialize)]
struct Answer {
    prompt_token_ids: Vec<i64>,
    #[serde(flatten)]
    best: Found,
    #[serde(default)]
    sequences: Vec<Found>,
}

#[derive(Deserialize)]
struct Found {
    text: String,
    finish_reason: String,
    token_ids: Vec<u32>,
    logprobs: Vec<Step>,
    score: Option<f64>,
    parsed: Option<Value>,
}

#[derive(Deserialize)]
struct Step {
    token_id: u32,
    logprob: f64,
    top: [Candidate; 5],
}

#[derive(Deserialize)]
struct Candidate {
    token_id: u32,
    logprob: f64,
}

/// Runs `command`, which makes the request of `case`. Gives the largest logprob difference, or the first disagreement.
fn compare(case: &Case, command: &mut Command) -> Result<f64, String> {
    let answer: Answer = command.args(["--logprobs", "--top-logprobs", "5"]).json();
    let expected = &case.expected;
    let tolerance = if case.request.media.is_empty() { TEXT_TOLERANCE } else { MEDIA_TOLERANCE };
    same_ids("prompt ids", &answer.prompt_token_ids, &expected.prompt_token_ids)?;

    // Logprobs drift before tokens differ, so they say more about where a fault begins.
    let mut largest = 0.0_f64;
    for (index, (step, top)) in answer.best.logprobs.iter().zip(&expected.top).enumerate() {
        let difference = step_difference(step, top);
        if difference > tolerance {
            let found = step.top.each_ref().map(|candidate| (candidate.token_id, candidate.logprob));
            return Err(format!("logprobs are {difference:.4} off at step {index}: {found:?}, expected {top:?}"));
        }
        largest = largest.max(difference);
        if step.token_id != expected.best.token_ids[index] {
            break;
        }
    }

    largest = largest.max(sequence_difference(&answer.best, &expected.best, tolerance)?);
    if answer.sequences.len() != expected.sequences.len() {
        return Err(format!("{} sequences came, expected {}", answer.sequences.len(), expected.sequences.len()));
    }
    for (index, (found, expected)) in answer.sequences.iter().zip(&expected.sequences).enumerate() {
        let difference = sequence_difference(found, expected, tolerance);
        largest = largest.max(difference.map_err(|disagreement| format!("in sequence {index}, {disagreement}"))?);
    }
    Ok(largest)
}

/// The largest difference in the logprobs of the tokens themselves, and in the score.
fn sequence_difference(found: &Found, expected: &Sequence, tolerance: f64) -> Result<f64, String> {
    same_ids("tokens", &found.token_ids, &expected.token_ids)?;
    let scored: Vec<_> = found.logprobs.iter().map(|step| step.token_id).collect();
    same_ids("tokens in logprobs", &scored, &expected.token_ids)?;
    let (ending, wanted) = ((&found.text, &found.finish_reason), (&expected.text, &expected.finish_reason));
    if ending != wanted {
        return Err(format!("text and finish reason are {ending:?}, expected {wanted:?}"));
    }
    if found.parsed != expected.parsed {
        return Err(format!("parsed is {:?}, expected {:?}", found.parsed, expected.parsed));
    }

    let steps = found.logprobs.iter().zip(&expected.logprobs).enumerate();
    let logprobs = steps.map(|(index, (step, &wanted))| (format!("logprobs[{index}]"), step.logprob, wanted));
    let score = expected.score.map(|wanted| ("the score".to_owned(), found.score.unwrap_or(f64::INFINITY), wanted));
    logprobs.chain(score).try_fold(0.0_f64, |largest, (what, found, wanted)| match (found - wanted).abs() {
        difference if difference <= tolerance => Ok(largest.max(difference)),
        _ => Err(format!("{what} is {found}, expected {wanted}")),
    })
}

/// As [`compare`], but a disagreement fails the test.
#[track_caller]
pub fn assert_agrees(case: &Case, command: &mut Command) -> f64 {
    compare(case, command).unwrap_or_else(|disagreement| panic!("{}: {disagreement}", case.name))
}

/// Runs all the cases, so that a failure shows which of them share it.
pub fn assert_all_agree(cases: &[Case], device: &str, environment: &[(&str, &str)]) {
    let (mut largest, mut failures) = (0.0_f64, Vec::new());
    for case in cases {
        match compare(case, case.command(device).envs(environment.iter().copied())) {
            Ok(difference) => largest = largest.max(difference),
            Err(disagreement) => failures.push(format!("{}: {disagreement}", case.name)),
        }
    }
    println!("{} cases on {device} with {environment:?}: largest logprob difference {largest:.1e}", cases.len());
    assert!(failures.is_empty(), "{} of {} cases disagree:\n{}", failures.len(), cases.len(), failures.join("\n"));
}

/// Shows that a copy of the case's checkpoint agrees until `plant` changes it.
#[track_caller]
pub fn assert_fault_is_caught(set: &str, name: &str, plant: impl FnOnce(&CheckpointCopy)) {
    let mut case = Case::named(set, name);
    let copy = case.move_to_copy();
    assert_agrees(&case, &mut case.command(CPU));
    plant(&copy);
    let disagreement = compare(&case, &mut case.command(CPU)).expect_err("the fault went unnoticed");
    assert!(disagreement.starts_with("logprobs"), "{disagreement}");
}

fn same_ids<T: Debug + PartialEq>(what: &str, found: &[T], expected: &[T]) -> Result<(), String> {
    if found == expected {
        return Ok(());
    }
    let index = found.iter().zip(expected).take_while(|(a, b)| a == b).count();
    let [found, expected] = [found, expected].map(|ids| (ids.len(), &ids[index..ids.len().min(index + 8)]));
    Err(format!("{what} differ from index {index}: length and next ids are {found:?}, expected {expected:?}"))
}

/// The largest difference between two lists of the best five, by token id and by rank.
///
/// A token that one list lacks is compared with that list's fifth, so it passes only in a near-tie for that place.
fn step_difference(step: &Step, expected: &[(u32, f64); 5]) -> f64 {
    let found = step.top.each_ref().map(|candidate| (candidate.token_id, candidate.logprob));
    let against = |list: &[(u32, f64); 5], (id, logprob): (u32, f64)| {
        (list.iter().find(|entry| entry.0 == id).unwrap_or(&list[4]).1 - logprob).abs()
    };
    let by_id = (0..5).flat_map(|rank| [against(expected, found[rank]), against(&found, expected[rank])]);
    let by_rank = (0..5).map(|rank| (found[rank].1 - expected[rank].1).abs());
    by_id.chain(by_rank).fold(0.0, f64::max)
}
