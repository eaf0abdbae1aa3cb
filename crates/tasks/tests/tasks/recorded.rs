//! Prompts, regions and parsed answers against transformers.

use std::collections::HashSet;

use ocellus_tasks::{ParseSettings, Question, Task, TaskError};
use serde_json::{Value, from_value, json};

fn cases(name: &str) -> Vec<Value> {
    let all: Value =
        serde_json::from_str(include_str!("../../../../tests/fixtures/answers/florence-tasks.json")).unwrap();
    let cases = all[name].as_array().unwrap().clone();
    assert!(!cases.is_empty());
    cases
}

fn size(case: &Value) -> (usize, usize) {
    from_value(case["size"].clone()).unwrap()
}

#[test]
fn answers_parse_as_in_transformers() {
    let mut seen = HashSet::new();
    for case in cases("answers") {
        let task = Task::ALL.into_iter().find(|task| case["parsed"].get(task.tag()).is_some()).unwrap();
        let settings = case.get("config").map_or_else(ParseSettings::default, |config| {
            ParseSettings::of_processor(&json!({ "post_processor_config": config })).unwrap()
        });
        let parsed = task.parse(case["answer"].as_str().unwrap(), size(&case), &settings);
        // Comparing text compares the order of the keys too.
        assert_eq!(serde_json::to_string(&parsed).unwrap(), case["parsed"].to_string(), "{}", case["answer"]);
        assert_eq!(task.gives_text(), case["parsed"][task.tag()].is_string());
        seen.insert(task);
    }
    assert_eq!(seen.len(), Task::ALL.len());
}

#[test]
fn prompts_become_the_sentences_of_transformers() {
    let mut seen = HashSet::new();
    for case in cases("prompts") {
        match Question::read(case["prompt"].as_str().unwrap(), None, (640, 480)) {
            Ok(question) => {
                assert_eq!(case["text"], question.text);
                seen.extend(question.task);
            }
            Err(error) => assert!(case["text"].is_null() && matches!(error, TaskError::UnwantedInput { .. }), "{case}"),
        }
    }
    assert_eq!(seen.len(), Task::ALL.len());
}

#[test]
fn regions_fall_in_the_bins_of_transformers() {
    for case in cases("regions") {
        let region = from_value(case["region"].clone()).unwrap();
        assert_eq!(case["text"], Question::read("<REGION_TO_OCR>", region, size(&case)).unwrap().text, "{case}");
    }
}
