//! Florence-2 and BART through one loaded model, so that each request meets what another left behind.

use fastrand::Rng;
use ocellus::{DeviceChoice, Message, Request, Role, Stage};
use serde_json::{Value, json};

use crate::cases::{check, request};
use crate::families::by_model;
use crate::harness::{Context, load, refusal, stage_of, stream};
use crate::{DEVICES, list, read_image, recorded};

fn cases() -> Vec<Value> {
    ["florence2", "bart"].into_iter().flat_map(|name| list::<Value>(&recorded(name))).collect()
}

fn named(name: &str) -> Value {
    cases().into_iter().find(|case| case["name"] == name).unwrap_or_else(|| panic!("no case is named {name}"))
}

fn folder(case: &Value) -> &str {
    case["model"].as_str().unwrap()
}

#[test]
fn every_case_equals_the_reference_after_any_other() {
    for (folder, mut cases) in by_model(cases()) {
        let model = load(&folder, DeviceChoice::Cpu);
        for seed in 0..2 {
            let _context = Context(format!("the test seed {seed}"));
            Rng::with_seed(seed).shuffle(&mut cases);
            cases.iter().flat_map(|case| [case; 2]).for_each(|case| _ = check(&model, case));
        }
    }
}

#[test]
fn the_towers_output_is_reused_for_the_same_picture_only() {
    let steps = [("od-greedy", false), ("od", true), ("caption", true), ("turned", false), ("od-greedy", false)];
    let steps = steps.map(|(name, reuses)| (named(&format!("florence2-{name}")), reuses));
    for device in DEVICES {
        let model = load(folder(&steps[0].0), device);
        for (case, reuses) in &steps {
            let run = check(&model, case);
            let found = (run.answer.reused_tokens > 0, run.steps(Stage::Encode) == 0);
            assert_eq!(found, (*reuses, *reuses), "{} on {device:?}", case["name"]);
        }
    }
}

#[test]
fn a_request_cancelled_at_any_stage_leaves_the_next_one_right() {
    let (first, other) = (named("florence2-od"), named("florence2-turned"));
    for stage in [Stage::Upload, Stage::Encode, Stage::Prefill, Stage::Decode] {
        let _context = Context(format!("{stage:?}"));
        let model = load(folder(&first), DeviceChoice::Cpu);
        for (cancelled, next) in [(&first, &first), (&other, &first), (&other, &other)] {
            stream(&model, request(cancelled, json!({})), |event| stage_of(event) == Some(stage));
            check(&model, next);
        }
    }
}

#[test]
fn requests_about_different_sources_can_overlap() {
    for (folder, cases) in by_model(cases()) {
        let model = load(&folder, DeviceChoice::Cpu);
        std::thread::scope(|scope| cases.iter().step_by(3).for_each(|case| _ = scope.spawn(|| check(&model, case))));
    }
}

#[test]
fn samples_share_the_source() {
    for case in ["florence2-od-greedy", "bart-greedy"].map(named) {
        // With one token to draw from, each sample is the greedy answer.
        let samples = json!({"temperature": 1.0, "top_k": 1, "num_return_sequences": 3});
        let run = stream(&load(folder(&case), DeviceChoice::Cpu), request(&case, samples), |_| false);
        let sampled: Vec<Vec<u32>> = run.outcomes().into_iter().map(|outcome| outcome.token_ids).collect();
        assert_eq!(sampled, vec![list::<u32>(&case["expected"]["token_ids"]); 3]);
    }
}

#[test]
fn anything_but_one_user_turn_is_refused_and_the_model_still_answers() {
    let cat = read_image(&json!("examples/cat.png"));
    let turns =
        [("florence2-od", Message::user().image(cat).text("<OD>")), ("bart-defaults", Message::user().text("Hi"))];
    for (name, turn) in turns {
        let case = named(name);
        let model = load(folder(&case), DeviceChoice::Cpu);
        let said = |role| Message::new(role).text("Go on.");
        let conversations = [
            (vec![turn.clone(), said(Role::Assistant), said(Role::User)], "turn"),
            (vec![turn.clone(), said(Role::User)], "turn"),
            (vec![said(Role::System), turn], "system"),
        ];
        for (messages, culprit) in conversations {
            let error = refusal(&model, Request::new(messages)).unwrap();
            assert!(error.code() == "invalid_request" && error.to_string().contains(culprit), "{name}: {error}");
        }
        check(&model, &case);
    }
}
