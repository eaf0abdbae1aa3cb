//! `--regex` and `--json-schema` on a random model, which follows no format unless it is made to.

use serde_json::{Value, json};

use crate::command::{CPU, Expect, GPU, TINY_LLAMA, TINY_SMOLVLM, ask, ocellus};
use crate::json_file::JsonFile;

const SEARCHES: [&str; 3] =
    ["--no-do-sample", "--temperature 1.5 --seed 1 --num-return-sequences 3", "--num-beams 3 --num-return-sequences 2"];

/// The text of every sequence of every kind of search, on both devices. Each must end in an EOS.
fn answers(constraint: [&str; 2]) -> Vec<String> {
    let mut texts = Vec::new();
    for (model, eos, device) in [(TINY_LLAMA, 2, CPU), (TINY_SMOLVLM, 458, GPU)] {
        for search in SEARCHES {
            let mut command = ocellus("run", model, device);
            command.args(["Hello", "--max-new-tokens", "200"]).args(constraint).args(search.split(' '));
            let answer: Value = command.json();
            for sequence in answer["sequences"].as_array().map_or(std::slice::from_ref(&answer), Vec::as_slice) {
                assert_eq!(sequence["finish_reason"], "stop", "{command:?}: {sequence}");
                assert_eq!(sequence["token_ids"].as_array().unwrap().last(), Some(&json!(eos)), "{command:?}");
                texts.push(sequence["text"].as_str().unwrap().to_owned());
            }
        }
    }
    texts
}

#[test]
fn an_answer_matches_its_regex() {
    for text in answers(["--regex", "[0-9]{3}-[а-я]{2,5}🐈"]) {
        let (digits, letters) = text.strip_suffix('🐈').and_then(|rest| rest.split_once('-')).expect(&text);
        assert!(digits.len() == 3 && digits.chars().all(|digit| digit.is_ascii_digit()), "{text}");
        assert!((2..=5).contains(&letters.chars().count()), "{text}");
        assert!(letters.chars().all(|letter| ('а'..='я').contains(&letter)), "{text}");
    }
}

/// The tiny Llama is fond of spaces, and would write them for ever where JSON allows them.
#[test]
fn an_answer_fits_its_schema() {
    let schema = JsonFile::new(json!({
        "$defs": {"colour": {"enum": ["red", "grün"]}},
        "type": "object",
        "properties": {"colour": {"$ref": "#/$defs/colour"}, "legs": {"type": "integer", "minimum": 2, "maximum": 8}},
        "required": ["colour", "legs"],
        "additionalProperties": false,
    }));
    for text in answers(schema.as_schema()) {
        let value: Value = serde_json::from_str(&text).expect(&text);
        assert_eq!(value.as_object().unwrap().len(), 2, "{text}");
        assert!(value["colour"] == "red" || value["colour"] == "grün", "{text}");
        assert!(value["legs"].as_u64().is_some_and(|legs| (2..=8).contains(&legs)), "{text}");
    }
}

#[test]
fn an_answer_cut_short_does_not_claim_to_match() {
    let answer: Value = ask(TINY_LLAMA).args(["--regex", "[0-9]{30}", "--max-new-tokens", "5"]).json();
    assert_eq!(answer["finish_reason"], "length");
}

#[test]
fn an_invalid_or_costly_regex_is_refused() {
    for pattern in ["(unclosed", "[z-a]", r"(a)\1", "(.?){3000}(.{1,50}){3000}"] {
        ask(TINY_LLAMA).args(["--stream", "--max-new-tokens", "4", "--regex", pattern]).assert_refused("regex");
    }
}

#[test]
fn an_invalid_or_costly_schema_is_refused() {
    let endless_choice = json!({"anyOf": (0..8).map(|n| json!({"required": [format!("p{n}")]})).collect::<Value>()});
    let schemas = [
        json!({"type": "colour"}),
        json!({"$ref": "#/$defs/absent"}),
        json!({"type": "integer", "minimum": 5, "maximum": 2}),
        json!({"type": "string", "pattern": "(unclosed"}),
        json!({"type": "object", "allOf": vec![endless_choice; 12]}),
    ];
    for schema in schemas {
        let file = JsonFile::new(schema);
        ask(TINY_LLAMA).args(["--stream", "--max-new-tokens", "4"]).args(file.as_schema()).assert_refused("schema");
    }
}

#[test]
fn a_schema_file_that_is_missing_or_not_json_is_named() {
    let broken = JsonFile::new("{\"type\": ");
    for path in ["no-such-schema.json", broken.path()] {
        ask(TINY_LLAMA).args(["--json-schema", path]).assert_refused(path);
    }
}

#[test]
fn two_constraints_are_refused() {
    ask(TINY_LLAMA).args(["--regex", "a+", "--choices", "b"]).assert_refused("choices");
}
