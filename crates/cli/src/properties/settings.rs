//! Other runtimes' configs, options, schemas and regular expressions.

/// The module is private, and needs nothing else of its crate.
#[path = "../../../ocellus/src/constraint/regex.rs"]
mod narrowing;

use ocellus::{Config, Options, parse_json};
use ocellus_fuzz::{Parser, texts};
use regex::RegexBuilder;
use serde_json::{Map, Value, json};

pub const CONFIG: Parser =
    Parser { name: "config", seeds: configs, rounds: 2000, property: a_config_is_the_same_however_it_was_saved };

pub const OPTIONS: Parser = Parser {
    name: "options",
    seeds: || {
        texts(&[
            json!({"temperature": 0.7, "top_p": 0.9, "top_k": 50, "seed": 1, "max_tokens": 9, "max_new_tokens": 9}),
            json!({"num_beams": 4, "n": 2, "early_stopping": "never", "stop": "x", "stop_strings": ["y"]}),
            json!({"sequence_bias": [[[7, 9], -2.5]], "bad_words_ids": [[1]], "region": [0, 0, 5, 5], "top_h": false}),
        ])
    },
    rounds: 3000,
    property: options_are_in_range_in_any_order,
};

pub const SCHEMA: Parser =
    Parser { name: "schema", seeds: schemas, rounds: 150, property: a_note_in_a_schema_changes_nothing };

/// A pattern, a line break, and a text.
pub const REGEX: Parser = Parser {
    name: "regex",
    seeds: || texts(&["\\d{2,3}-[\\d.]+\n123-4.5", "(?i)a[^\\d]|(b\\D)*?c\nA7b-c", "(?x) [a-z--\\d] \\d? # note\nq7"]),
    rounds: 150,
    property: a_prepared_regex_matches_the_same_ascii,
};

pub const DEEP_JSON: Parser =
    Parser { name: "deep-json", seeds: schemas, rounds: 1000, property: depth_changes_no_value };

fn configs() -> Vec<Vec<u8>> {
    let decoder = json!({"head_size": 10, "hidden_size": 60, "num_attention_heads": 6});
    texts(&[
        json!({"model": "a/b", "system": "Be brief", "stream": true, "top_k": -1, "lora_rank": 8, "eos_token_id": 1}),
        json!({
            "model": {"type": "llama", "vocab_size": 419, "eos_token_id": [1], "decoder": decoder},
            "search": {"temperature": 1.0, "top_p": 0.0, "max_length": 1024, "random_seed": -1},
        }),
        json!({
            "pipeline_class": "Qwen2VlPipeline",
            "image_encoder": {"vision_encoder": {"hidden_size": 36, "ffn_hidden_size": 108}},
            "text_decoder": {"num_layers": 2, "mrope_section": [2, 3, 5], "normalization": "RMSNorm"},
            "tokenizer": {"from_pretrained": "a/b"},
            "generation_config": {"do_sample": true, "temperature": 0.01, "dola_layers": null},
            "max_pixels": 3136, "image_path": ["a.png"], "prompts": "Describe it",
        }),
    ])
}

fn schemas() -> Vec<Vec<u8>> {
    let share = json!({"type": "number", "exclusiveMinimum": 0, "maximum": 0.5});
    let node = json!({"anyOf": [{"enum": ["a\"]", 1]}, {"type": "array", "items": {"$ref": "#/$defs/node"}}]});
    texts(&[
        json!({"type": "object", "properties": {"share": share}, "required": ["share"], "minProperties": 1}),
        json!({"$defs": {"node": node}, "$ref": "#/$defs/node"}),
        json!({"type": "array", "maxItems": 3, "items": {"type": "string", "pattern": "^a+$", "maxLength": 4}}),
    ])
}

fn a_config_is_the_same_however_it_was_saved(input: &[u8]) -> Option<()> {
    let text = String::from_utf8_lossy(input);
    let json: Value = serde_json::from_str(&text).unwrap_or_default();
    let config = Config::parse(&text).ok().filter(|_| json.is_object())?;
    let resaved = Config::parse(&format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"))).unwrap();
    assert_eq!(format!("{resaved:?}"), format!("{config:?}"));
    let checkpoint = json!({"hidden_size": 60, "num_attention_heads": 3, "vision_config": {"embed_dim": 36}});
    for other in [checkpoint, json] {
        assert!(config.differences(&other).iter().all(|difference| !difference.is_empty()));
    }
    Some(())
}

fn options_are_in_range_in_any_order(input: &[u8]) -> Option<()> {
    let fields: Map<String, Value> = serde_json::from_slice(input).ok()?;
    let read = |fields: &Map<String, Value>| {
        let mut options = Options::from_json(fields).ok().filter(|options| options.validate().is_ok())?;
        options.stop_words.iter_mut().for_each(|words| words.sort());
        Some(options)
    };
    let (options, reversed) = (read(&fields), read(&fields.clone().into_iter().rev().collect()));
    assert_eq!(format!("{reversed:?}"), format!("{options:?}"));
    let options = options?;
    assert!(options.temperature.is_none_or(|temperature| temperature.is_finite() && temperature >= 0.0));
    assert!(options.top_p.is_none_or(|share| (0.0..=1.0).contains(&share)));
    assert!(![options.max_new_tokens, options.num_beams, options.num_return_sequences].contains(&Some(0)));
    assert!(options.stop_words.iter().flatten().all(|word| !word.is_empty()));
    Some(())
}

fn compiles(name: &str, pattern: &Value) -> bool {
    let mut options = Options::default();
    options.set(name, pattern).and_then(|()| options.validate()).is_ok()
}

fn a_note_in_a_schema_changes_nothing(input: &[u8]) -> Option<()> {
    let mut schema = serde_json::from_slice::<Value>(input).ok().filter(|schema| !schema.is_null())?;
    compiles("json_schema", &schema).then_some(())?;
    let keywords = schema.as_object_mut().expect("only an object is a schema");
    assert!(!keywords.contains_key("x-guidance"));
    keywords.entry("description").or_insert("a note".into());
    assert!(compiles("json_schema", &schema));
    Some(())
}

fn a_prepared_regex_matches_the_same_ascii(input: &[u8]) -> Option<()> {
    let input = String::from_utf8_lossy(input);
    let (pattern, text) = input.split_once('\n')?;
    compiles("regex", &pattern.into()).then_some(())?;
    let prepared = narrowing::prepare(pattern).unwrap();
    let build = |pattern: &str| RegexBuilder::new(pattern).size_limit(1 << 18).build().ok();
    let (before, after) = (build(pattern)?, build(&prepared)?);
    assert!(before.is_match(text) || !after.is_match(text), "{prepared:?} lets more through");
    if text.is_ascii() {
        let [before, after] = [before, after].map(|regex| regex.find(text).map(|found| found.range()));
        assert_eq!(after, before, "it became {prepared:?}");
    }
    Some(())
}

/// Past serde_json's limit of 128 levels, another parser takes over.
fn depth_changes_no_value(input: &[u8]) -> Option<()> {
    const LEVELS: usize = 130;
    let wrapped = |levels: usize| [&b"[".repeat(levels)[..], input, &b"]".repeat(levels)].concat();
    let deep = parse_json::<Value>(&wrapped(LEVELS)).ok();
    let shallow = serde_json::from_slice::<Value>(&wrapped(1)).ok()?;
    assert_eq!(deep, Some((1..LEVELS).fold(shallow, |inner, _| Value::Array(vec![inner]))));
    Some(())
}
