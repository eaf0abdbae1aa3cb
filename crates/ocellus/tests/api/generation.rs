//! A model as a program uses it: streaming, cancelling and sharing.

use ocellus::{DeviceChoice, Event, FinishReason, Loader, Message, Request, block_on};
use serde_json::Value;

use crate::harness::{load, stream};
use crate::{DEVICES, TINY_LLAMA, in_repository, list, text_cases};

fn request(case: &Value) -> Request {
    let mut request = Request::new([Message::user().text(case["prompt"].as_str().unwrap())]);
    request.options.max_new_tokens = case["max_new_tokens"].as_u64().map(|count| count as usize);
    request
}

fn expected_tokens(case: &Value) -> Vec<u32> {
    list(&case["expected"]["token_ids"])
}

fn longest_case() -> Value {
    text_cases().into_iter().max_by_key(|case| expected_tokens(case).len()).unwrap()
}

#[test]
fn overlapping_requests_each_stream_their_own_answer() {
    for model in DEVICES.map(|device| load(TINY_LLAMA, device)) {
        std::thread::scope(|scope| {
            for case in text_cases() {
                let model = model.clone();
                scope.spawn(move || {
                    let answer = stream(&model, request(&case), |_| false).answer;
                    assert_eq!(answer.token_ids, expected_tokens(&case), "{} on {model:?}", case["name"]);
                    assert_eq!(answer.text, case["expected"]["text"]);
                });
            }
        });
    }
}

#[test]
fn a_cancelled_or_dropped_generation_leaves_the_model_usable() {
    let case = longest_case();
    let expected = expected_tokens(&case);
    for model in DEVICES.map(|device| load(TINY_LLAMA, device)) {
        let answer = stream(&model, request(&case), |event| matches!(event, Event::Progress { .. })).answer;
        assert_eq!((answer.finish_reason, answer.token_ids.len()), (FinishReason::Cancelled, 0));

        let answer = stream(&model, request(&case), |event| matches!(event, Event::Text(_))).answer;
        assert_eq!(answer.finish_reason, FinishReason::Cancelled);
        assert!((1..expected.len()).contains(&answer.token_ids.len()) && expected.starts_with(&answer.token_ids));

        let mut dropped = model.generate(request(&case));
        for _ in 0..5 {
            block_on(dropped.next_event()).unwrap().unwrap();
        }
        drop(dropped);
        assert_eq!(block_on(model.generate(request(&case)).answer()).unwrap().token_ids, expected);
    }
}

#[test]
fn a_control_token_split_over_two_parts_stays_text() {
    let model = load(TINY_LLAMA, DeviceChoice::Cpu);
    let cases = text_cases();
    let case = cases.iter().find(|case| case["prompt"].as_str().unwrap().contains("<|")).unwrap();
    let prompt = case["prompt"].as_str().unwrap();
    let (before, after) = prompt.split_at(prompt.find("<|").unwrap() + 3);
    let mut split = request(case);
    split.messages = vec![Message::user().text(before).text(after)];
    let answer = block_on(model.generate(split).answer()).unwrap();
    assert_eq!(answer.prompt_token_ids, list::<i64>(&case["expected"]["prompt_token_ids"]));
}

#[test]
fn an_empty_request_is_refused() {
    let model = load(TINY_LLAMA, DeviceChoice::Cpu);
    for request in [Request::new([]), Request::new([Message::user()])] {
        assert_eq!(block_on(model.generate(request).answer()).unwrap_err().code(), "invalid_request");
    }
}

/// Servers move these between threads.
#[test]
fn loading_and_generating_can_move_to_another_thread() {
    let case = longest_case();
    let (request, folder) = (request(&case), in_repository(TINY_LLAMA));
    let work = async move {
        Loader::new().device(DeviceChoice::Cpu).load(folder.to_str().unwrap()).await?.generate(request).answer().await
    };
    let answer = std::thread::spawn(|| block_on(work)).join().unwrap().unwrap();
    assert_eq!(answer.token_ids, expected_tokens(&case));
}
