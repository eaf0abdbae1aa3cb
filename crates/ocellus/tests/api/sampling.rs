//! The device's sampler against the exact distribution that transformers' warpers give, and the host's against it.

use ocellus::block_on;
use ocellus_shaders::{Cursor, Device, Sampling, choose_tokens};
use serde_json::{Value, json};

use crate::harness::{for_seeds, merged};
use crate::{DEVICES, list, recorded};

const DRAWS: usize = 2000;

#[test]
fn draws_follow_the_reference_distribution() {
    let recorded = recorded("sampling");
    let logits = list::<f32>(&recorded["logits"]);
    for choice in DEVICES {
        let device = block_on(Device::open(choice)).unwrap();
        for case in list::<Value>(&recorded["cases"]) {
            let number = |name: &str| case[name].as_f64().unwrap() as f32;
            // Half of the variety comes from the seed and half from the step, so that a fault in either shows.
            let sampling = |draw| Sampling {
                temperature: number("temperature"),
                top_k: number("top_k") as u32,
                top_p: number("top_p"),
                seed: draw as u64 / 50,
            };
            let cursor = |draw| Cursor { index: draw as u32 % 50, ..Cursor::default() };
            let mut cursors = Cursor::upload(&device, &(0..DRAWS).map(cursor).collect::<Vec<_>>());
            let settings = Sampling::upload(&device, &(0..DRAWS).map(sampling).collect::<Vec<_>>());
            choose_tokens(
                &device,
                &device.floats(logits.repeat(DRAWS), [DRAWS, logits.len()]),
                &settings,
                &mut cursors,
            );

            let chosen = block_on(Cursor::read(&device, &cursors)).unwrap();
            for (token, probability) in list::<f64>(&case["probabilities"]).into_iter().enumerate() {
                let count = chosen.iter().filter(|cursor| cursor.token as usize == token).count() as f64;
                let mean = DRAWS as f64 * probability;
                // Four standard deviations and the odd draw of a rare token; a token that was cut gets none.
                let allowed = if probability > 0.0 { 4.0 * (mean * (1.0 - probability)).sqrt() + 2.0 } else { 0.0 };
                assert!(
                    (count - mean).abs() <= allowed,
                    "token {token} came {count} times, not {mean}, on {device:?} in {case}"
                );
            }
        }
    }
}

#[test]
fn a_seed_gives_the_same_tokens_on_the_device_and_on_the_host() {
    for_seeds(40, 5, |subject, rng| {
        let options = json!({
            "max_new_tokens": 24,
            "seed": rng.u64(..),
            "temperature": rng.choice([0.0, 0.7, 1.0, 3.0]),
            "top_k": rng.choice([0, 1, 5, 50]),
            "top_p": rng.choice([1.0, 0.9, 0.5]),
            "repetition_penalty": rng.choice([1.0, 0.8, 1.5]),
        });
        let on_device = subject.run(&options).answer.token_ids;
        // Each of these needs the host and changes nothing.
        let unused = (3..).find(|id| !on_device.contains(id)).unwrap();
        let idle = [json!({"min_p": 1e-30}), json!({"sequence_bias": [[[unused, unused], -1.0]]})];
        let on_host = subject.run(&merged(&options, rng.choice(idle).unwrap())).answer.token_ids;
        assert_eq!(on_host, on_device);
    });
}
