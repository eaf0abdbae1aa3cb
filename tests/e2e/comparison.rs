//! What it means for an answer to agree with the reference.

use std::process::Command;

use serde::Deserialize;

use crate::cases::Case;
use crate::command::Expect;

const TEXT_TOLERANCE: f64 = 0.005;
const MEDIA_TOLERANCE: f64 = 0.05;

/// The parts of `run --json --logprobs` that the reference has too.
#[derive(Deserialize)]
struct Answer {
    text: String,
    finish_reason: String,
    prompt_token_ids: Vec<u32>,
    token_ids: Vec<u32>,
    logprobs: Vec<Step>,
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
pub fn compare(case: &Case, command: &mut Command) -> Result<f64, String> {
    let answer: Answer = command.args(["--logprobs", "--top-logprobs", "5"]).json();
    let expected = &case.expected;
    let tolerance = if case.images.is_empty() { TEXT_TOLERANCE } else { MEDIA_TOLERANCE };
    same_ids("prompt ids", &answer.prompt_token_ids, &expected.prompt_token_ids)?;

    // Logprobs drift before tokens differ, so they say more about where a fault begins.
    let mut largest = 0.0_f64;
    for (index, (step, top)) in answer.logprobs.iter().zip(&expected.top).enumerate() {
        let difference = step_difference(step, top);
        if difference > tolerance {
            let found = step.top.each_ref().map(|candidate| (candidate.token_id, candidate.logprob));
            return Err(format!("logprobs are {difference:.4} off at step {index}: {found:?}, expected {top:?}"));
        }
        largest = largest.max(difference);
        if step.token_id != top[0].0 {
            break;
        }
    }

    same_ids("tokens", &answer.token_ids, &expected.token_ids)?;
    let scored: Vec<_> = answer.logprobs.iter().map(|step| step.token_id).collect();
    same_ids("tokens in logprobs", &scored, &expected.token_ids)?;
    let (found, wanted) = ((&answer.text, &answer.finish_reason), (&expected.text, &expected.finish_reason));
    if found == wanted {
        Ok(largest)
    } else {
        Err(format!("text and finish reason are {found:?}, expected {wanted:?}"))
    }
}

/// As [`compare`], but a disagreement fails the test.
#[track_caller]
pub fn assert_agrees(case: &Case, command: &mut Command) -> f64 {
    compare(case, command).unwrap_or_else(|disagreement| panic!("{}: {disagreement}", case.name))
}

fn same_ids(what: &str, found: &[u32], expected: &[u32]) -> Result<(), String> {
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
    by_id.chain(by_rank).fold(against(expected, (step.token_id, step.logprob)), f64::max)
}
