//! A processor's settings, and the added tokens.

use std::path::Path;

use ocellus_tasks::{ParseSettings, added_tokens, is_location};
use serde_json::json;

use crate::message;

/// The published files are not in the repository. `OCELLUS_SHARED` names the folder that has them.
#[test]
fn the_default_is_what_is_published() {
    let Some(shared) = std::env::var_os("OCELLUS_SHARED") else { return };
    for size in ["base", "large"] {
        let path = format!("checkpoints/florence-community--Florence-2-{size}/processor_config.json");
        let config = serde_json::from_slice(&std::fs::read(Path::new(&shared).join(path)).unwrap()).unwrap();
        assert_eq!(ParseSettings::of_processor(&config), Ok(ParseSettings::default()));
    }
}

#[test]
fn a_processor_without_settings_gets_the_default() {
    for config in [json!({}), json!({ "post_processor_config": null })] {
        assert_eq!(ParseSettings::of_processor(&config), Ok(ParseSettings::default()));
    }
}

#[test]
fn settings_that_cannot_be_followed_are_refused_by_name() {
    let read = |tasks| ParseSettings::of_processor(&json!({ "post_processor_config": tasks }));
    for (name, tasks) in [
        ("post_processor_config", json!([])),
        ("ocr", json!({ "ocr": 1 })),
        ("PATTERN", json!({ "ocr": { "PATTERN": "(.*)" } })),
        ("AREA_THRESHOLD", json!({ "ocr": { "AREA_THRESHOLD": "small" } })),
        ("banned_grounding_tokens", json!({ "phrase_grounding": { "banned_grounding_tokens": ["it", 1] } })),
    ] {
        let error = read(tasks).unwrap_err();
        assert!(message(&error).contains(&format!("`{name}`")) && !error.is_about_region(), "{error}");
    }
    read(json!({ "ocr": { "PATTERN": format!("(.+?){}", r"<loc_(\d+)>".repeat(8)) } })).unwrap();
}

#[test]
fn the_added_tokens_get_the_published_ids() {
    let tokens: Vec<_> = added_tokens().collect();
    assert_eq!(tokens.len(), 1024);
    for (id, token) in [(50265, "<od>"), (50269, "<loc_0>"), (51268, "<loc_999>"), (51269, "<cap>"), (51288, "<and>")] {
        assert_eq!(tokens[id - 50265], token);
    }
    assert_eq!(tokens.iter().filter(|token| is_location(token)).count(), 1000);
    for token in ["<loc_1000>", "<loc_01>", "<loc_+1>", "<loc_>", "<loc_1> ", "<LOC_1>"] {
        assert!(!is_location(token), "{token}");
    }
}
