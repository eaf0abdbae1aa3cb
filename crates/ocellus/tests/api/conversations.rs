//! A model keeps its last conversation. Whatever that was, the next answer equals the reference's fresh one.

use fastrand::Rng;
use ocellus::{FinishReason, Message, Model, Stage};
use serde_json::{Value, json};

use crate::cases::{check, parts, prompt, request};
use crate::harness::{Context, any_search, assert_same_logprobs, load, merged, refusal, stage_of, stream};
use crate::{DEVICES, TINY_LLAMA, TINY_SMOLVLM, list, recorded};

/// Of `tiny-smolvlm`: the placeholder, how many of them a tile has, and the token before a picture's last tile.
const IMAGE: u32 = 457;
const TILE: usize = 16;
const LAST_TILE: u32 = 419;

/// The recorded conversations, and single turns whose first tiles have equal tokens but are cut from the picture at
/// different sizes, or that take several parts to prefill.
fn cases(model: &str) -> Vec<Value> {
    const SINGLE_TURNS: [&str; 3] = ["vlm-split-landscape", "vlm-budget-three-a-side", "vlm-images-across-chunks"];
    let as_conversation = |case: Value| {
        let images = list::<String>(&case["images"]).into_iter().map(|path| json!({"type": "image", "path": path}));
        let content: Vec<Value> = images.chain([json!({"type": "text", "text": case["prompt"]})]).collect();
        let options = json!({"max_new_tokens": case["max_new_tokens"], "max_image_tokens": case["max_image_tokens"]});
        merged(&case, json!({"messages": [{"role": "user", "content": content}], "options": options}))
    };
    let single = list::<Value>(&recorded("tiny")).into_iter();
    let single = single.filter(|case| SINGLE_TURNS.iter().any(|name| case["name"] == *name)).map(as_conversation);
    let all = list::<Value>(&recorded("conversations")).into_iter().chain(single);
    let cases: Vec<Value> = all.filter(|case| case["model"] == model).collect();
    assert!(cases.len() >= 3);
    cases
}

/// What decides the pixels of each picture.
fn pictures(case: &Value) -> Vec<Value> {
    let sizes = ["max_image_tokens", "image_splitting"].map(|name| &case["options"][name]);
    parts(case).filter(|part| part["type"] == "image").map(|part| json!([part["path"], sizes])).collect()
}

fn common<T: PartialEq>(a: &[T], b: &[T]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

/// How many tokens of `next` are as in `last` and its answer, up to the first placeholder of a changed picture.
fn shared_prefix(last: &Value, next: &Value) -> usize {
    let (ids, answer) = (prompt(next), list::<u32>(&last["expected"]["token_ids"]));
    let ends = (0..ids.len()).filter(|&index| ids[index] == LAST_TILE).map(|index| index + 1 + TILE);
    let after_same_pictures = ends.take(common(&pictures(last), &pictures(next))).last().unwrap_or(0);
    let changed = (after_same_pictures..ids.len()).find(|&index| ids[index] == IMAGE).unwrap_or(ids.len());
    common(&[prompt(last), answer].concat(), &ids).min(changed)
}

fn tiles_in(ids: &[u32]) -> usize {
    ids.iter().filter(|&&id| id == IMAGE).count().div_ceil(TILE)
}

/// Each model with its cases on each device, and how many rounds the device gets.
fn for_models(rounds: [u64; 2], check: impl Fn(&Model, &[Value], &mut Rng)) {
    for folder in [TINY_LLAMA, TINY_SMOLVLM] {
        let cases = cases(folder);
        for (device, rounds) in DEVICES.into_iter().zip(rounds) {
            let model = load(folder, device);
            for seed in 0..rounds {
                let _context = Context(format!("the test seed {seed} and {model:?}"));
                check(&model, &cases, &mut Rng::with_seed(seed));
            }
        }
    }
}

#[test]
fn a_request_reuses_what_it_shares_with_the_last_and_nothing_else() {
    for_models([1, 1], |model, cases, _| {
        // The CPU takes every ordered pair. A GPU takes neighbours, which are each other's follow-ups and variants.
        let reach = if model.device().starts_with("CPU") { cases.len() } else { 1 };
        let pairs = (0..cases.len()).flat_map(|a| (0..cases.len()).map(move |b| (a, b)));
        for (last, next) in pairs.filter(|(a, b)| a.abs_diff(*b) <= reach).map(|(a, b)| (&cases[a], &cases[b])) {
            let _context = Context(format!("{} after {}", next["name"], last["name"]));
            check(model, last);
            let (run, shared) = (check(model, next), shared_prefix(last, next));
            // The last token of a prompt is always run, and the last of an answer never was.
            let reused = run.answer.reused_tokens;
            assert!((shared.saturating_sub(1)..=shared).contains(&reused), "{reused} reused of {shared} shared");
            assert_eq!(run.steps(Stage::Encode), tiles_in(&prompt(next)[shared..]));
        }
    });
}

#[test]
fn a_model_that_forgot_reuses_nothing() {
    for_models([2, 1], |model, cases, rng| {
        let case = rng.choice(cases).unwrap();
        check(model, case);
        model.forget();
        let run = check(model, case);
        assert_eq!((run.answer.reused_tokens, run.steps(Stage::Encode)), (0, tiles_in(&prompt(case))));
    });
}

#[test]
fn any_search_leaves_a_conversation_that_is_right() {
    for_models([25, 4], |model, cases, rng| {
        let (last, search) = (rng.choice(cases).unwrap(), any_search(rng));
        let _context = Context(format!("{search} on {}", last["name"]));
        stream(model, request(last, search), |_| false);
        check(model, rng.choice(cases).unwrap());
    });
}

#[test]
fn a_follow_up_to_any_search_equals_a_fresh_run() {
    for_models([30, 4], |model, cases, rng| {
        // These signs are tokenised again as they were generated, so the follow-up reaches what the search cached.
        let regex = if model.takes(ocellus::Input::Image) { " [#$%&]{8}" } else { "[#$%&]{8}" };
        let (last, search) = (rng.choice(cases).unwrap(), merged(&any_search(rng), json!({"regex": regex})));
        let _context = Context(format!("{search} on {}", last["name"]));
        let answer = stream(model, request(last, search.clone()), |_| false).answer;

        let mut follow_up = request(last, json!({"logprobs": true, "top_logprobs": 2}));
        follow_up.messages.extend([Message::assistant().text(answer.text.trim()), Message::user().text("Go on.")]);
        let continued = stream(model, follow_up.clone(), |_| false).answer;
        let of_the_answer = if search["num_return_sequences"].is_null() { 8 } else { 0 };
        assert!(continued.reused_tokens >= prompt(last).len() + of_the_answer, "{}", continued.reused_tokens);
        model.forget();
        assert_same_logprobs(&continued.logprobs, &stream(model, follow_up, |_| false).answer.logprobs);
    });
}

#[test]
fn a_request_cancelled_in_any_stage_leaves_a_conversation_that_is_right() {
    for_models([12, 2], |model, cases, rng| {
        for stage in [Stage::Encode, Stage::Prefill, Stage::Decode] {
            let (cancelled, mut left) = (rng.choice(cases).unwrap(), rng.usize(..3));
            let _context = Context(format!("{} cancelled at step {left} of {stage:?}", cancelled["name"]));
            let mut asked = false;
            let run = stream(model, request(cancelled, any_search(rng)), |event| {
                if stage_of(event) == Some(stage) {
                    asked |= left == 0;
                    left = left.saturating_sub(1);
                }
                asked
            });
            if asked && stage != Stage::Decode {
                assert_eq!((run.answer.finish_reason, run.answer.token_ids.len()), (FinishReason::Cancelled, 0));
            }
            check(model, if rng.bool() { cancelled } else { rng.choice(cases).unwrap() });
        }
    });
}

#[test]
fn a_conversation_too_long_is_refused_with_both_numbers() {
    for_models([1, 0], |model, cases, _| {
        let with_padding = |count: usize| {
            let mut request = request(&cases[0], json!({"max_new_tokens": 1}));
            // Each of these characters is a token.
            request.messages.extend([Message::assistant().text("#".repeat(count)), Message::user().text("Go on.")]);
            request
        };
        let tokens = stream(model, with_padding(1), |_| false).answer.prompt_token_ids.len() + 1500;
        let error = refusal(model, with_padding(1501)).unwrap();
        let message = error.to_string();
        assert_eq!(error.code(), "prompt_too_long");
        assert!(message.contains(&tokens.to_string()) && message.contains("1024"), "{message}");
        check(model, &cases[1]);
    });
}
