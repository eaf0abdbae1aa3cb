//! Whether a request ended as it should.

use std::fmt;

use anyhow::{Result, ensure};
use serde::Deserialize;

use super::requests::{Ask, Expected, Requests};

/// What a client got.
#[derive(Debug, Deserialize)]
#[serde(tag = "end", rename_all = "lowercase")]
pub enum Outcome {
    /// The texts are those of every sequence, best first.
    Answered {
        texts: Vec<String>,
        finish_reason: String,
        prompt_tokens: usize,
    },
    /// What was streamed before the client gave up, and the answer that a page gets after that.
    Cancelled {
        streamed: String,
        concluded: Option<String>,
    },
    Refused {
        code: String,
        message: String,
    },
}

pub fn check(requests: &Requests, ask: &Ask, outcome: &Outcome) -> Result<()> {
    let request = &requests.0[ask.request];
    let is_right = match (&request.expected, outcome) {
        (
            Expected::Answer { texts, finish_reason, prompt_tokens },
            Outcome::Answered { texts: found, finish_reason: reason, prompt_tokens: tokens },
        ) => (texts, finish_reason, prompt_tokens) == (found, reason, tokens),
        (Expected::Answer { texts, .. }, Outcome::Cancelled { streamed, concluded }) => {
            // The best beam so far need not be the best in the end, and an answer may be cut inside a character.
            let concluded = concluded.as_deref().filter(|_| !request.has_beams()).unwrap_or_default();
            let starts = [streamed.as_str(), concluded.trim_end_matches(char::REPLACEMENT_CHARACTER)];
            ask.cancel.is_some() && starts.into_iter().all(|start| texts[0].starts_with(start))
        }
        (Expected::Refusal(expected), Outcome::Refused { code, message }) => code == expected && !message.is_empty(),
        _ => false,
    };
    ensure!(is_right, "{}, as {ask:?}, ended in {outcome:?}; expected {:?}", request.name, request.expected);
    Ok(())
}

/// How many requests ended in each way.
#[derive(Default)]
pub struct Tally {
    answered: usize,
    cancelled: usize,
    refused: usize,
}

impl Tally {
    pub fn add(&mut self, outcomes: &[Outcome]) {
        for outcome in outcomes {
            match outcome {
                Outcome::Answered { .. } => self.answered += 1,
                Outcome::Cancelled { .. } => self.cancelled += 1,
                Outcome::Refused { .. } => self.refused += 1,
            }
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} answered, {} cancelled and {} refused", self.answered, self.cancelled, self.refused)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::requests::{Cancel, Request};
    use super::*;

    fn passes(expected: Expected, cancel: Option<Cancel>, outcome: Outcome) -> bool {
        let request = Request { name: "a case".into(), messages: json!([]), options: json!({}), expected };
        let ask = Ask { cancel, ..Ask::plain(0) };
        check(&Requests(vec![request]), &ask, &outcome).is_ok()
    }

    #[test]
    fn only_the_right_answer_its_start_or_the_right_code_passes() {
        let right = || Expected::Answer { texts: vec!["café".into()], finish_reason: "stop".into(), prompt_tokens: 3 };
        let answer = |text: &str, tokens: usize| Outcome::Answered {
            texts: vec![text.into()],
            finish_reason: "stop".into(),
            prompt_tokens: tokens,
        };
        assert!(passes(right(), None, answer("café", 3)));
        assert!(!passes(right(), None, answer("caf", 3)));
        assert!(!passes(right(), None, answer("café", 4)));

        let cut =
            |streamed: &str, all: &str| Outcome::Cancelled { streamed: streamed.into(), concluded: Some(all.into()) };
        let cancel = Some(Cancel::Pieces(1));
        assert!(passes(right(), cancel, cut("ca", "caf\u{fffd}")));
        assert!(!passes(right(), cancel, cut("co", "")));
        assert!(!passes(right(), cancel, cut("ca", "cat")));
        assert!(!passes(right(), None, cut("ca", "caf")));

        let refusal = |code: &str| Outcome::Refused { code: code.into(), message: "no".into() };
        assert!(passes(Expected::Refusal("invalid_image"), None, refusal("invalid_image")));
        assert!(!passes(Expected::Refusal("invalid_image"), None, refusal("internal")));
        assert!(!passes(right(), cancel, refusal("internal")));
    }
}
