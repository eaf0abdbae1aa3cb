//! The text and bytes of arbitrary tokens, against the `tokenizers` crate. Every run also checks its pieces' sum.

use ocellus::{DeviceChoice, FinishReason, Stage};
use serde_json::json;

use crate::harness::{Run, Subject, any_search, for_seeds, lookup, merged, stage_of, stream};

fn assert_decoded(subject: &Subject, run: &Run) {
    for outcome in run.outcomes() {
        assert_eq!(outcome.text, subject.decode(&outcome.token_ids), "{outcome:?}");
    }
}

#[test]
fn the_text_is_the_decoding_of_arbitrary_tokens() {
    let mut broken_ends = 0;
    for_seeds(200, 5, |subject, rng| {
        let drafts = if rng.bool() { lookup(rng) } else { json!({}) };
        let run = subject.run(&merged(&subject.arbitrary_answer(rng), drafts));
        assert_decoded(subject, &run);
        broken_ends += usize::from(run.answer.text.ends_with(char::REPLACEMENT_CHARACTER));
    });
    assert!(broken_ends > 40, "only {broken_ends} answers ended inside a character");
}

#[test]
fn the_text_is_the_decoding_of_the_tokens_in_every_search() {
    for_seeds(70, 7, |subject, rng| {
        let run = subject.run(&merged(&any_search(rng), json!({"max_new_tokens": rng.usize(1..30)})));
        assert_decoded(subject, &run);
    });
}

#[test]
fn whole_tokens_are_streamed_one_by_one() {
    for subject in Subject::both(DeviceChoice::Cpu) {
        let script = subject.script(&subject.encode("The green café"));
        assert_eq!(subject.run(&script).pieces(), ["The", " green", " café"]);
        // Samples that agree need not wait for the end either.
        let samples = merged(&script, json!({"temperature": 1.0, "num_return_sequences": 3}));
        assert_eq!(subject.run(&samples).pieces(), ["The", " green", " café"]);
    }
}

#[test]
fn logprobs_hold_each_tokens_real_bytes() {
    for subject in Subject::both(DeviceChoice::Cpu) {
        let bytes_of = |ids: &[u32]| -> Vec<Vec<u8>> {
            let answer = subject.run(&merged(&subject.script(ids), json!({"logprobs": true}))).answer;
            answer.logprobs.unwrap().into_iter().map(|entry| entry.chosen.bytes).collect()
        };
        let every_byte: Vec<u8> = (0..=u8::MAX).collect();
        assert_eq!(bytes_of(&subject.spell(&every_byte)), every_byte.chunks(1).collect::<Vec<_>>());
        // The byte-level tokenizer has tokens that begin and end inside these characters.
        let text = " Où est le café? Привет, привет, 世界! 🐈\n\n   à côté";
        assert_eq!(bytes_of(&subject.encode(text)).concat(), text.as_bytes());
    }
}

#[test]
fn a_stream_cancelled_at_any_event_ends_with_what_there_is() {
    let mut cut_short = 0;
    for_seeds(70, 5, |subject, rng| {
        let options = merged(&any_search(rng), json!({"max_new_tokens": 20}));
        let whole = subject.run(&options);
        let (at, mut seen) = (rng.usize(..whole.events.len()), 0);
        let run = stream(&subject.model, subject.request(&options), |_| {
            seen += 1;
            seen > at
        });
        assert_decoded(subject, &run);

        let later_steps = run.events.iter().skip(at + 1).filter(|event| stage_of(event) == Some(Stage::Decode)).count();
        assert!(later_steps <= 1, "{later_steps} steps followed the cancellation at event {at}");
        if options["num_beams"].is_null() && options["num_return_sequences"].is_null() {
            assert!(whole.answer.token_ids.starts_with(&run.answer.token_ids));
            if run.answer.token_ids != whole.answer.token_ids {
                assert_eq!(run.answer.finish_reason, FinishReason::Cancelled);
                cut_short += 1;
            }
        }
        assert_eq!(subject.run(&options).outcomes(), whole.outcomes());
    });
    assert!(cut_short > 50, "only {cut_short} answers were cut short");
}

#[test]
fn an_answer_out_of_time_ends_with_what_there_is() {
    for_seeds(14, 1, |subject, rng| {
        // No token is made in a nanosecond, so the limit has passed when it is first looked at.
        let run = subject.run(&merged(&any_search(rng), json!({"max_time": 1e-9, "min_new_tokens": 30})));
        assert_decoded(subject, &run);
        assert_eq!((run.answer.finish_reason, run.steps(Stage::Decode)), (FinishReason::Time, 1));
    });
}
