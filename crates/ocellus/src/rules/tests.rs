//! Each rule, and their order, against transformers' own processors on recorded logits.

use serde::Deserialize;

use crate::Options;
use crate::plan::{Layers, Plan, Sizes};

#[derive(Deserialize)]
struct Recorded {
    logits: Vec<f32>,
    cases: Vec<Case>,
}

#[derive(Deserialize)]
struct Case {
    name: String,
    options: Options,
    prompt: Vec<u32>,
    generated: Vec<u32>,
    scores: Vec<Option<f64>>,
}

#[test]
fn every_rule_gives_the_reference_scores() {
    let Recorded { logits, cases } =
        serde_json::from_str(include_str!("../../../../tests/fixtures/answers/rules.json")).unwrap();
    assert!(cases.len() > 20);
    for Case { name, options, prompt, generated, scores } in cases {
        let layers = Layers { request: &options, config: &Options::default(), checkpoint: &Options::default() };
        let cache = ocellus_models::CacheLimit { rows: 1 << 20, ring: usize::MAX };
        let sizes = Sizes { prompt: prompt.len(), context: 1000, cache, vocabulary: logits.len(), step: 64 };
        let rules = Plan::new(layers, sizes).unwrap().rules;
        let mut found = vec![None; logits.len()];
        for (token, score) in rules.candidates(&[prompt, generated].concat(), logits.clone(), None) {
            found[token as usize] = Some(score);
        }
        assert_eq!(found.len(), scores.len());
        for (token, (found, expected)) in found.into_iter().zip(scores).enumerate() {
            let agree = match (found, expected) {
                (Some(found), Some(expected)) => (found - expected).abs() <= 1e-5 * (1.0 + expected.abs()),
                _ => found == expected,
            };
            assert!(agree, "{name}: token {token} has {found:?}, not {expected:?}");
        }
    }
}
