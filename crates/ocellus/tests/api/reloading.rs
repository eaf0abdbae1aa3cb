//! Rounds of load and drop. `cargo xtask soak` orders them on standard input, and reads the memory between them.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;
use std::{env, io};

use futures_lite::future;
use ocellus::{DeviceChoice, Event, LoadProgress, Loader, block_on};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::harness::load;
use crate::{cases, in_repository, list, recorded};

/// What a model is doing when it is dropped.
#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Ending {
    Idle,
    Answering,
    Loading,
}

fn play(case: &Value, ending: Ending) {
    let folder = case["model"].as_str().unwrap();
    if ending == Ending::Loading {
        return give_up_loading(folder);
    }
    let model = load(folder, DeviceChoice::NATIVE_GPU);
    cases::check(&model, case);
    if ending == Ending::Answering {
        let mut generation = model.generate(cases::request(case, json!({})));
        // The generation has the last handle, and is dropped with a step queued ahead.
        drop(model);
        while !matches!(block_on(generation.next_event()).unwrap().unwrap(), Event::Text(_)) {}
    }
}

/// Drops a load at its first wait after some weights have gone to the device.
fn give_up_loading(folder: &str) {
    let has_begun = Arc::new(AtomicBool::new(false));
    let noted = has_begun.clone();
    let loader = Loader::new().device(DeviceChoice::NATIVE_GPU).on_progress(move |progress| {
        noted.fetch_or(matches!(progress, LoadProgress::Weights { done, .. } if done > 0), Ordering::Relaxed);
    });
    let giving_up = poll_fn(|_| if has_begun.load(Ordering::Relaxed) { Poll::Ready(()) } else { Poll::Pending });
    let folder = in_repository(folder);
    block_on(future::or(giving_up, async { drop(loader.load(folder.to_str().unwrap()).await.unwrap()) }));
}

#[test]
#[ignore = "cargo xtask soak runs it"]
fn a_model_can_be_dropped_at_any_point_and_loaded_again() {
    let cases = list::<Value>(&recorded("phi-multimodal"));
    let named = |name: &str| cases.iter().find(|case| case["name"] == name).unwrap();
    if env::var_os("OCELLUS_SOAK").is_none() {
        for ending in [Ending::Loading, Ending::Answering, Ending::Idle] {
            play(named("phi4mm-short-audio"), ending);
        }
        return;
    }
    for order in io::stdin().lines() {
        let (name, ending): (String, Ending) = serde_json::from_str(&order.unwrap()).unwrap();
        play(named(&name), ending);
        println!("reply: null");
    }
}
