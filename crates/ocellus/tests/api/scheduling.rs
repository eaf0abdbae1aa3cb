//! Requests that are decoded together get the answers that they get alone.

use std::collections::HashMap;

use fastrand::Rng;
use ocellus::{DeviceChoice, Error, Event, FinishReason, Model, Request, Stage, Ticket, block_on};
use serde_json::{Value, json};

use crate::cases::{compare, request};
use crate::families::by_model;
use crate::harness::{Context, Run, Subject, any_search, for_seeds, load, merged, stage_of};
use crate::{TINY_LLAMA, list, recorded};

/// The outcome of each request, and the requests in the order of their decode steps.
struct Together {
    runs: Vec<Result<Run, Error>>,
    steps: Vec<usize>,
}

/// Adds each request once so many events have come, or when nothing else is left. `cancel` picks by request and event.
fn together(model: &Model, requests: Vec<(usize, Request)>, cancel: impl Fn(usize, &Event) -> bool) -> Together {
    let (mut scheduler, mut waiting) = (model.scheduler(), requests.into_iter().enumerate().peekable());
    let mut open = HashMap::<Ticket, (usize, Vec<Event>)>::new();
    let (mut ended, mut steps) = (Vec::new(), Vec::new());
    for seen in 0.. {
        while let Some((index, (_, request))) = waiting.next_if(|(_, (at, _))| *at <= seen || scheduler.is_empty()) {
            open.insert(scheduler.add(request), (index, Vec::new()));
        }
        assert_eq!(scheduler.len(), open.len());
        match block_on(scheduler.next_event()) {
            None => break,
            Some((ticket, Ok(Event::Done(answer)))) => {
                let (index, events) = open.remove(&ticket).unwrap();
                let run = Run { events, answer: *answer };
                assert_eq!(run.pieces().concat(), run.answer.text);
                ended.push((index, Ok(run)));
            }
            Some((ticket, Err(error))) => ended.push((open.remove(&ticket).unwrap().0, Err(error))),
            Some((ticket, Ok(event))) => {
                let (index, events) = open.get_mut(&ticket).unwrap();
                steps.extend((stage_of(&event) == Some(Stage::Decode)).then_some(*index));
                if cancel(*index, &event) {
                    scheduler.cancel(ticket);
                }
                events.push(event);
            }
        }
    }
    ended.sort_by_key(|(index, _)| *index);
    Together { runs: ended.into_iter().map(|(_, run)| run).collect(), steps }
}

fn check_together(folder: &str, device: DeviceChoice, cases: &[Value]) {
    let _context = Context(format!("{folder} on {device}"));
    let logprobs = json!({"logprobs": true, "top_logprobs": 5});
    let requests = cases.iter().enumerate().map(|(index, case)| (index / 3 * 20, request(case, logprobs.clone())));
    let runs = together(&load(folder, device), requests.collect(), |_, _| false).runs;
    assert_eq!(runs.len(), cases.len());
    runs.iter().zip(cases).for_each(|(run, case)| compare(run.as_ref().unwrap(), case));
}

/// They have windows, rope switches, adapters that differ by request, sources, beams, and rows that the host looks up.
fn models() -> Vec<(String, Vec<Value>)> {
    let names = ["families", "gemma4", "phi-multimodal", "florence2", "bart"];
    by_model(names.into_iter().flat_map(|name| list::<Value>(&recorded(name))).collect())
}

#[test]
fn every_familys_cases_equal_the_reference_together() {
    for (folder, mut cases) in models() {
        Rng::with_seed(0).shuffle(&mut cases);
        check_together(&folder, DeviceChoice::Cpu, &cases);
    }
}

#[test]
fn they_do_in_recorded_steps_too() {
    let chosen = |folder: &str| ["tiny-phi3", "tiny-gemma4", "tiny-bart"].iter().any(|name| folder.ends_with(name));
    let models: Vec<_> = models().into_iter().filter(|(folder, _)| chosen(folder)).collect();
    assert_eq!(models.len(), 3);
    for (folder, mut cases) in models {
        cases.retain(|case| crate::cases::parts(case).all(|part| part["type"] == "text"));
        assert!(cases.len() > 1);
        check_together(&folder, DeviceChoice::NATIVE_GPU, &cases);
    }
}

#[test]
fn requests_with_any_options_join_and_leave_at_any_time() {
    for_seeds(8, 1, |subject, rng| {
        let mut options = |_| {
            // The long ones outgrow their first cache.
            let length = if rng.u8(..6) == 0 { 290 } else { rng.usize(1..30) };
            let penalty = rng.choice([1.0, 1.3]);
            let rest = json!({"max_new_tokens": length, "min_new_tokens": rng.choice([0, length])});
            merged(&merged(&any_search(rng), rest), json!({"repetition_penalty": penalty}))
        };
        let options: Vec<Value> = (0..5).map(&mut options).collect();
        let requests = options.iter().enumerate().map(|(index, it)| (index * rng.usize(..12), subject.request(it)));
        let runs = together(&subject.model, requests.collect(), |_, _| false).runs;
        assert_eq!(runs.len(), options.len());
        for (run, options) in runs.into_iter().zip(&options) {
            assert_eq!(run.unwrap().outcomes(), subject.run(options).outcomes());
        }
    });
}

#[test]
fn answers_advance_in_turn_and_one_that_fails_or_is_cancelled_leaves_the_rest() {
    let subject = Subject::load(TINY_LLAMA, DeviceChoice::Cpu);
    let long = json!({"min_new_tokens": 40, "max_new_tokens": 40});
    let bad = json!({"suppress_tokens": [1_000_000], "max_length": 1});
    let requests = [&long, &bad, &long, &long].map(|options| (0, subject.request(options)));
    let cancel =
        |index, event: &Event| index == 2 && matches!(event, Event::Progress { stage: Stage::Decode, done: 5, .. });
    let Together { runs, steps } = together(&subject.model, requests.into(), cancel);

    let [Ok(first), Err(_), Ok(cancelled), Ok(last)] = &runs[..] else { panic!("only the second must fail") };
    let alone = subject.run(&long).best();
    assert_eq!([&first.best(), &last.best()], [&alone; 2]);
    assert_eq!(cancelled.answer.finish_reason, FinishReason::Cancelled);
    assert_eq!(cancelled.answer.token_ids, alone.token_ids[..5]);
    assert!(steps.windows(2).filter(|pair| pair == &[0, 3]).count() >= 25, "{steps:?}");
}

#[test]
fn logprobs_are_streamed_before_their_text() {
    let subject = Subject::load(TINY_LLAMA, DeviceChoice::Cpu);
    let options = merged(&subject.script(&subject.spell("abc")), json!({"logprobs": true}));
    let run = subject.run(&options);
    let told = run.events.iter().filter_map(|event| match event {
        Event::Logprobs(entries) => Some(entries.iter().map(|entry| entry.chosen.token.to_uppercase()).collect()),
        Event::Text(text) => Some(text.clone()),
        _ => None,
    });
    assert_eq!(told.collect::<String>(), "AaBbCc");
}
