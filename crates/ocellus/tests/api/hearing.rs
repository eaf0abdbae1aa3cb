//! What no recorded answer shows of the models that hear: thoughts, and recordings that are not heard to their end.

use ocellus::{Audio, DeviceChoice, Error, Event, FinishReason, Message, ModelError, Request};
use serde_json::json;

use crate::harness::{Subject, load, options, refusal, stream};

const GEMMA: &str = "tests/fixtures/tiny-gemma4";

#[test]
fn a_thought_is_told_from_the_reply() {
    let subject = Subject::load(GEMMA, DeviceChoice::Cpu);
    let (thought, reply) = (subject.encode("hm"), subject.encode("red"));
    let tokens = crate::read_json(&crate::in_repository(GEMMA).join("tokenizer.json"));
    let end = tokens["added_tokens"].as_array().unwrap().iter().find(|token| token["content"] == "<channel|>").unwrap();
    for (between, expected) in [(vec![end["id"].as_u64().unwrap() as u32], Some("hm")), (vec![], None)] {
        let ids = [&thought[..], &between, &reply].concat();
        let mut settings = subject.script(&ids);
        (settings["max_new_tokens"], settings["do_sample"]) = (ids.len().into(), false.into());
        let answer = subject.run(&settings).answer;
        assert_eq!((answer.text.as_str(), answer.thought.as_deref()), ("hmred", expected));
    }
}

#[test]
fn windows_of_one_token_heed_the_time_and_a_cancellation() {
    let model = load(GEMMA, DeviceChoice::Cpu);
    let audio = Audio::from_samples(&vec![0.1; 160_000], 16_000, 1).unwrap();
    for (seconds, reason) in [(Some(0.0), FinishReason::Time), (None, FinishReason::Cancelled)] {
        let mut request = Request::new([Message::user().audio(audio.clone()).text("Transcribe.")]);
        request.options = options(&json!({"audio_window": 2, "max_new_tokens": 1, "max_time": seconds}));
        let mut noted = false;
        let run = stream(&model, request, |event| {
            noted |= matches!(event, Event::Note(note) if note.contains("not heard"));
            seconds.is_none()
        });
        assert_eq!((run.answer.finish_reason, run.answer.windows.unwrap().len(), noted), (reason, 1, true));
    }
}

#[test]
fn a_recording_that_overflows_the_context_is_told_a_length_that_fits() {
    let model = load("tests/fixtures/tiny-phi4mm", DeviceChoice::Cpu);
    let ask = |seconds: f64| {
        let audio = Audio::from_samples(&vec![0.1; (seconds * 16_000.0) as usize], 16_000, 1).unwrap();
        refusal(&model, Request::new([Message::user().audio(audio).text("Transcribe.")]))
    };
    // The first alone would just fit.
    for seconds in [81.8, 600.0] {
        let Some(Error::Model(ModelError::AudioTooLong { limit, .. })) = ask(seconds) else {
            panic!("{seconds} seconds")
        };
        assert!(limit > 60.0 && ask(limit).is_none(), "{limit}");
    }
}
