//! Every family's recorded cases through one loaded model, so that each meets what another left in the cache.

use fastrand::Rng;
use ocellus::{DeviceChoice, Message, Request, Stage};
use serde_json::{Value, json};

use crate::cases::{check, parts, prompt, request};
use crate::harness::{Context, assert_same_logprobs, load, merged, options, stream};
use crate::{DEVICES, list, recorded};

/// Each model's folder and cases.
fn families() -> Vec<(String, Vec<Value>)> {
    by_model(list(&recorded("families")))
}

pub fn by_model(cases: Vec<Value>) -> Vec<(String, Vec<Value>)> {
    let groups = cases.chunk_by(|one, next| one["model"] == next["model"]);
    groups.map(|cases| (cases[0]["model"].as_str().unwrap().to_owned(), cases.to_vec())).collect()
}

fn named<'a>(cases: &'a [Value], ending: &str) -> &'a Value {
    cases.iter().find(|case| case["name"].as_str().unwrap().ends_with(ending)).unwrap()
}

#[test]
fn every_case_equals_the_reference_after_any_other() {
    let multimodal = ["gemma4", "phi-multimodal"].into_iter().flat_map(|name| list::<Value>(&recorded(name)));
    let multimodal = by_model(multimodal.collect());
    for (seeds, (folder, mut cases)) in
        families().into_iter().map(|it| (3, it)).chain(multimodal.into_iter().map(|it| (1, it)))
    {
        let model = load(&folder, DeviceChoice::Cpu);
        for seed in 0..seeds {
            let _context = Context(format!("the test seed {seed}"));
            Rng::with_seed(seed).shuffle(&mut cases);
            // A case that follows itself shares the most.
            cases.iter().flat_map(|case| [case; 2]).for_each(|case| _ = check(&model, case));
        }
    }
}

#[test]
fn a_follow_up_reuses_the_first_turn_and_frames_make_a_video() {
    for (device, (folder, cases)) in
        DEVICES.into_iter().flat_map(|device| families().into_iter().map(move |it| (device, it)))
    {
        let (model, first, follow_up) = (load(&folder, device), named(&cases, "-first"), named(&cases, "-follow-up"));
        check(&model, first);
        let run = check(&model, follow_up);
        let config = crate::read_json(&crate::in_repository(&folder).join("config.json"));
        let switch = config["original_max_position_embeddings"].as_u64().filter(|_| config["rope_scaling"].is_object());
        if switch.is_some_and(|switch| prompt(follow_up).len() as u64 > switch) {
            assert_eq!(run.answer.reused_tokens, 0, "{folder}");
        } else {
            assert!(run.answer.reused_tokens + 1 >= prompt(first).len(), "{folder}: {}", run.answer.reused_tokens);
        }
        let images = |case| parts(case).filter(|part| part["type"] == "image").count();
        assert_eq!(run.steps(Stage::Encode), images(follow_up) - images(first), "{folder}");
        cases
            .iter()
            .filter(|case| parts(case).any(|part| part["frames"].is_array()))
            .for_each(|case| _ = check(&model, case));
    }
}

/// Each request goes back a little further than the last, until the ring has dropped what the next token would see.
#[test]
fn a_prefix_is_reused_only_while_the_window_still_holds_it() {
    for (folder, device) in ["mistral", "qwen2"].into_iter().flat_map(|name| DEVICES.map(|device| (name, device))) {
        let folder = format!("tests/fixtures/tiny-{folder}");
        let (model, fresh) = (load(&folder, device), load(&folder, DeviceChoice::Cpu));
        let mut reused = Vec::new();
        for (shared, beams) in [(400, 1), (350, 2), (300, 1), (250, 1), (249, 2), (20, 1)] {
            let text: String = (0..shared).map(|index| char::from(b"#$%&"[index * index / 7 % 4])).collect();
            let mut request = Request::new([Message::user().text(text + " Go on.")]);
            request.options =
                options(&json!({"max_new_tokens": 4, "num_beams": beams, "logprobs": true, "top_logprobs": 2}));
            fresh.forget();
            let [actual, expected] = [&model, &fresh].map(|model| stream(model, request.clone(), |_| false).answer);
            assert_same_logprobs(&actual.logprobs, &expected.logprobs);
            reused.push(actual.reused_tokens > 0);
        }
        assert_eq!(reused, [false, true, true, false, true, false], "{folder}");
    }
}

#[test]
fn samples_and_drafts_cross_the_rope_switch_as_a_longer_prompt_would() {
    let cases = &families().into_iter().find(|(folder, _)| folder.ends_with("phi3")).unwrap().1;
    let case = named(cases, "phi3-across-switch");
    for device in DEVICES {
        let model = load(case["model"].as_str().unwrap(), device);
        // With one token to draw from, each sample is the greedy answer.
        let samples = json!({"temperature": 1.0, "top_k": 1, "num_return_sequences": 3});
        let answer = stream(&model, request(case, samples), |_| false).answer;
        for sequence in answer.sequences.unwrap() {
            assert_eq!(sequence.token_ids, list::<u32>(&case["expected"]["token_ids"]));
        }
        // Cancelling while the answer is run again must not leave a cache that claims to hold it.
        let mut decoding = false;
        let cancelled = stream(&model, request(case, json!({})), |event| {
            let stage = crate::harness::stage_of(event);
            decoding |= stage == Some(Stage::Decode);
            decoding && stage == Some(Stage::Prefill)
        });
        assert!(cancelled.answer.token_ids.len() < list::<u32>(&case["expected"]["token_ids"]).len());
        check(&model, named(cases, "-follow-up"));
        check(
            &model,
            &merged(case, json!({"options": merged(&case["options"], json!({"prompt_lookup_num_tokens": 9}))})),
        );
    }
}
