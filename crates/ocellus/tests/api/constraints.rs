//! Structured output: whatever ends with `Stop` matches, by the `regex` crate or by a validator written here.

use fastrand::Rng;
use ocellus::{DeviceChoice, FinishReason, block_on};
use regex::Regex;
use serde_json::{Value, json};

use crate::TINY_LLAMA;
use crate::harness::{Subject, any_search, for_seeds, merged, refusal, substring};

/// Any search, sometimes with a minimum length. It leans towards the tokens that close things, so most answers end.
fn search(subject: &Subject, rng: &mut Rng) -> Value {
    let closers = [subject.spell("\",]}"), subject.stop_tokens.clone()].concat();
    let biases: Vec<Value> = closers.iter().map(|id| json!([[id], rng.u8(..12) as f32])).collect();
    let lengths = json!({"max_new_tokens": 64, "min_new_tokens": rng.choice([0, 0, 3, 12]), "sequence_bias": biases});
    merged(&any_search(rng), lengths)
}

/// Runs each value of `option` with and without stop words from its own answer.
fn assert_stopped_answers_match(option: &str, values: &[Value], seeds: u64, matches: impl Fn(&Value, &str) -> bool) {
    let mut ends = vec![Vec::new(); values.len()];
    for_seeds(seeds, 1, |subject, rng| {
        for (value, ends) in values.iter().zip(&mut ends) {
            let options = merged(&search(subject, rng), json!({option: value}));
            let mut outcomes = subject.run(&options).outcomes();
            for outcome in outcomes.iter().filter(|outcome| outcome.finish_reason == FinishReason::Stop) {
                // Under a constraint a first space counts, which a decoder keeps only after other text.
                assert_eq!(
                    outcome.text,
                    subject.decode(&[subject.spell("!"), outcome.token_ids.clone()].concat())[1..]
                );
            }
            if let Some(word) = substring(rng, &outcomes[0].text).filter(|_| rng.bool()) {
                let words = json!({"stop_words": [word], "drop_stop_word": rng.bool()});
                outcomes.extend(subject.run(&merged(&options, words)).outcomes());
            }
            for outcome in outcomes {
                let stopped = outcome.finish_reason == FinishReason::Stop;
                assert!(!stopped || matches(value, &outcome.text), "{outcome:?} does not match {value}");
                ends.push(stopped);
            }
        }
    });
    for (value, ends) in values.iter().zip(ends) {
        let stops = ends.iter().filter(|&&stopped| stopped).count();
        assert!(stops * 3 > ends.len(), "only {stops} of {} answers to {value} stopped", ends.len());
    }
}

#[test]
fn a_stopped_answer_matches_its_regex() {
    let patterns = [
        r"[0-9]{3}-[0-9]{2}",
        r"[а-я]{2,6}",
        r"[é世🐈-🐕]{1,4}!",
        r"[^\x00-\x7f]{2}",
        r"\w{1,5} \d",
        r".{3}",
        r" (the|green|café)",
        r" {0,2}a ?",
        r"[a-z]{1,8}",
        r"^(yes|no)$",
        r"^a$|^b|c$",
        r"\^[$^]\$",
        r"a/b\/[/c]\\/",
        r"(?i)où|привет",
        "\"one\"\n\ttwo\\n",
        r"(ab)?",
        r"x*",
        r"<\|im_end\|>|</s>",
    ];
    assert_stopped_answers_match("regex", &patterns.map(Value::from), 12, |pattern, text| {
        Regex::new(&format!("^(?:{})$", pattern.as_str().unwrap())).unwrap().is_match(text)
    });
}

#[test]
fn a_stopped_answer_is_one_of_its_choices() {
    let lists = [
        json!(["the", "the green", "the green picture", "th"]),
        json!(["a.c", "(x|y)*", "[0-9]+", "^$", "\\d", "a/b"]),
        json!(["\"quoted\"", "it's", "back\\", "two\nlines", "\t"]),
        json!(["🐈", "🐕", "🐈‍⬛", "世界", "café", "cafe\u{301}"]),
        json!([" leading", "trailing ", " "]),
        json!(["", "some"]),
        json!(["only", "only"]),
    ];
    assert_stopped_answers_match("choices", &lists, 20, |choices, text| {
        choices.as_array().unwrap().contains(&text.into())
    });
}

/// Validates the keywords that these tests use.
fn is_valid(root: &Value, schema: &Value, value: &Value) -> bool {
    let length = value.as_str().map(|text| text.chars().count()).or(value.as_array().map(Vec::len));
    let length = length.map(|length| length as u64);
    schema.as_object().unwrap().iter().all(|(keyword, rule)| match keyword.as_str() {
        "$defs" => true,
        "$ref" => is_valid(root, root.pointer(&rule.as_str().unwrap()[1..]).unwrap(), value),
        "anyOf" => rule.as_array().unwrap().iter().any(|schema| is_valid(root, schema, value)),
        "enum" => rule.as_array().unwrap().contains(value),
        "type" => match value {
            Value::Null => rule == "null",
            Value::Bool(_) => rule == "boolean",
            Value::Number(number) => rule == "number" || rule == "integer" && number.as_f64().unwrap().fract() == 0.0,
            Value::String(_) => rule == "string",
            Value::Array(_) => rule == "array",
            Value::Object(_) => rule == "object",
        },
        "minimum" => value.as_f64() >= rule.as_f64(),
        "maximum" => value.as_f64() <= rule.as_f64(),
        "minLength" | "minItems" => length >= rule.as_u64(),
        "maxLength" | "maxItems" => length <= rule.as_u64(),
        "pattern" => value.as_str().is_some_and(|text| Regex::new(rule.as_str().unwrap()).unwrap().is_match(text)),
        "items" => value.as_array().is_some_and(|items| items.iter().all(|item| is_valid(root, rule, item))),
        "required" => rule.as_array().unwrap().iter().all(|name| value.get(name.as_str().unwrap()).is_some()),
        "properties" => (rule.as_object().unwrap().iter())
            .all(|(name, schema)| value.get(name).is_none_or(|field| is_valid(root, schema, field))),
        "additionalProperties" => {
            value.as_object().is_some_and(|fields| fields.keys().all(|name| schema["properties"].get(name).is_some()))
        }
        other => panic!("the validator lacks {other}"),
    })
}

fn conforms(schema: &Value, text: &str) -> bool {
    serde_json::from_str(text).is_ok_and(|value| is_valid(schema, schema, &value))
}

/// An object with exactly these fields.
fn object(properties: Value) -> Value {
    let required: Vec<&String> = properties.as_object().unwrap().keys().collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

#[test]
fn a_stopped_answer_conforms_to_its_schema() {
    let point = object(json!({"x": {"type": "integer", "minimum": 0, "maximum": 99}}));
    let schemas = [
        json!({"type": "string", "minLength": 2, "maxLength": 5}),
        json!({"type": "string", "pattern": "^[а-я]{1,3}/[0-9]$"}),
        json!({"type": "integer", "minimum": -12, "maximum": 345}),
        json!({"enum": ["🐈", "a\"b\\", "", 1, 12, null, [true]]}),
        json!({"type": "array", "items": {"type": "number", "minimum": -1.5, "maximum": 2.25}, "minItems": 1, "maxItems": 2}),
        object(json!({"é 世": {"type": "boolean"}, "s": {"type": "string", "maxLength": 3}})),
        merged(&object(json!({"a": {"type": "null"}, "b": {"enum": [1]}})), json!({"required": ["b"]})),
        merged(
            &object(json!({"p": {"$ref": "#/$defs/p"}, "q": {"$ref": "#/$defs/p"}})),
            json!({"$defs": {"p": point}}),
        ),
        object(json!({"n": {"anyOf": [{"type": "null"}, {"$ref": "#"}]}})),
        json!({"type": "array", "items": {"$ref": "#"}, "maxItems": 2}),
    ];
    assert_stopped_answers_match("json_schema", &schemas, 12, conforms);
}

#[test]
fn an_integer_that_a_double_cannot_hold_is_exact_or_refused() {
    let (subject, odd) = (Subject::load(TINY_LLAMA, DeviceChoice::Cpu), (1_u64 << 53) + 1);
    for schema in
        [json!({"const": odd}), json!({"enum": [odd]}), json!({"type": "integer", "minimum": odd, "maximum": odd})]
    {
        let options = json!({"json_schema": schema, "max_new_tokens": 40});
        match refusal(&subject.model, subject.request(&options)) {
            Some(error) => assert_eq!(error.code(), "invalid_option"),
            None => assert_eq!(subject.run(&options).answer.text, odd.to_string()),
        }
    }
}

#[test]
fn a_number_stays_within_its_bounds() {
    for_seeds(40, 0, |subject, rng| {
        let whole = f64::from(rng.i32(-2..=2)) * if rng.bool() { 1.0 } else { 50.0 };
        let other = whole + rng.choice([-1.5, -1.0, -0.5, -0.001, 0.001, 0.5, 1.0, 1.5]).unwrap();
        let (low, high, open) = (whole.min(other), whole.max(other), [rng.u8(..4) > 0, rng.u8(..4) > 0]);
        let (least, most) = (["minimum", "exclusiveMinimum"], ["maximum", "exclusiveMaximum"]);
        let schema = json!({"type": "number", least[usize::from(open[0])]: low, most[usize::from(open[1])]: high});
        // Ending at the first chance gives the shortest numbers, which lie on the bounds if any do.
        let options = json!({
            "json_schema": schema, "sequence_bias": [[[subject.stop_tokens[0]], 500.0]], "max_new_tokens": 14,
            "temperature": 9.0, "top_k": 0, "num_return_sequences": 8, "seed": rng.u32(..),
        });
        for outcome in subject.run(&options).outcomes() {
            let number: f64 = outcome.text.trim().parse().unwrap();
            let inside =
                (low < number || (low == number && !open[0])) && (number < high || (number == high && !open[1]));
            assert!(inside && outcome.finish_reason == FinishReason::Stop, "{schema}: {outcome:?}");
        }
    });
}

#[test]
fn a_schema_that_would_not_be_enforced_or_would_overflow_the_stack_is_refused() {
    let subject = Subject::load(TINY_LLAMA, DeviceChoice::Cpu);
    let refused = |schema: Value| refusal(&subject.model, subject.request(&json!({"json_schema": schema}))).is_some();
    let chain = |links: usize| {
        let link =
            |at: usize| (at.to_string(), json!({"type": "array", "items": {"$ref": format!("#/$defs/{}", at + 1)}}));
        let links: serde_json::Map<_, _> = (0..links).map(link).chain([(links.to_string(), json!({}))]).collect();
        json!({"$defs": links, "$ref": "#/$defs/0"})
    };
    assert!(refused(chain(20_000)) && !refused(chain(60)));
    let two = |required: &[&str]| json!({"type": "object", "minProperties": 2, "required": required});
    assert!(refused(two(&["a"])) && !refused(two(&["a", "b"])));
    assert!(refused(json!({"uniqueItems": true})) && !refused(json!({"uniqueItems": false})));
    assert!(refused(json!({"x-guidance": {"lenient": true}})));
}

#[test]
fn json_does_not_stall_in_whitespace() {
    let schema = object(json!({"a": {"type": "array", "items": {"type": "boolean"}, "minItems": 2, "maxItems": 2}}));
    for_seeds(10, 1, |subject, rng| {
        let is_blank = |id: &u32| {
            let text = subject.decode(&[*id, *id]);
            !text.is_empty() && text.trim().is_empty()
        };
        let biases: Vec<Value> = subject.vocabulary().filter(is_blank).map(|id| json!([[id], 200.0])).collect();
        assert!(biases.len() >= 4);
        let options = json!({"json_schema": schema, "sequence_bias": biases, "max_new_tokens": 300});
        for outcome in subject.run(&merged(&any_search(rng), options)).outcomes() {
            assert!(outcome.finish_reason == FinishReason::Stop && conforms(&schema, &outcome.text), "{outcome:?}");
        }
    });
}

#[test]
fn a_stop_word_ends_the_answer_only_where_the_text_matches() {
    for subject in Subject::both(DeviceChoice::Cpu) {
        for (drop, text) in [(false, "1;2;3;"), (true, "1;2")] {
            let options = json!({
                "regex": "1;2(;3;(4;5)?)?",
                "sequence_bias": [[subject.spell(";"), 100.0], [subject.spell("4"), 100.0]],
                "stop_words": [";"],
                "drop_stop_word": drop,
            });
            let answer = subject.run(&options).answer;
            assert_eq!((answer.text.as_str(), answer.finish_reason), (text, FinishReason::Stop));
        }
    }
}

#[test]
fn a_minimum_length_holds_until_only_the_end_is_allowed() {
    let subject = Subject::load(TINY_LLAMA, DeviceChoice::Cpu);
    let eager = json!({"sequence_bias": [[subject.stop_tokens, 100.0]]});
    for minimum in [json!({"min_new_tokens": 6}), json!({"min_length": subject.prompt_token_ids.len() + 6})] {
        for (regex, text) in [("7{1,20}", "777777"), ("7{1,3}", "777")] {
            let answer = subject.run(&merged(&merged(&eager, json!({"regex": regex})), minimum.clone())).answer;
            assert_eq!((answer.text.as_str(), answer.finish_reason), (text, FinishReason::Stop));
        }
    }
}

#[test]
fn beams_are_fewer_when_the_constraint_allows_fewer() {
    let subject = Subject::load(TINY_LLAMA, DeviceChoice::Cpu);
    let run = subject.run(&json!({"choices": ["0", "12"], "num_beams": 4, "num_return_sequences": 4}));
    let mut texts: Vec<String> = run.outcomes().into_iter().map(|outcome| outcome.text).collect();
    texts.sort();
    assert_eq!(texts, ["0", "12"]);
}

#[test]
fn rules_that_leave_no_token_are_an_error() {
    for_seeds(14, 1, |subject, rng| {
        let everything: Vec<u32> = subject.vocabulary().collect();
        for rules in
            [json!({"regex": "12", "suppress_tokens": subject.spell("2")}), json!({"suppress_tokens": everything})]
        {
            let request = subject.request(&merged(&any_search(rng), rules));
            assert_eq!(block_on(subject.model.generate(request).answer()).unwrap_err().code(), "no_token_allowed");
        }
    });
}

fn assert_refused(cases: impl IntoIterator<Item = Value>) {
    let subjects: Vec<Subject> = Subject::both(DeviceChoice::Cpu).collect();
    let is_refused = |options: &Value| {
        let code = |subject: &Subject| refusal(&subject.model, subject.request(options)).map(|error| error.code());
        subjects.iter().all(|subject| code(subject) == Some("invalid_option"))
    };
    let accepted = cases.into_iter().filter(|options| !is_refused(options));
    let accepted: Vec<String> = accepted.map(|options| format!("{:.200}", options.to_string())).collect();
    assert!(accepted.is_empty(), "not refused as invalid options:\n{}", accepted.join("\n"));
}

#[test]
fn invalid_patterns_are_refused_before_any_event() {
    let regexes = ["(a", "a)(b", "[z-a]", "a{3,1}", "*", "a\\", r"(a)\1", "(?=a)a", r"\p{Nothing}", r"(?-u)\xff"];
    let schemas = [
        json!({"type": "colour"}),
        json!({"$ref": "#/$defs/missing"}),
        json!({"type": "string", "pattern": "("}),
        json!({"type": "array", "uniqueItems": true}),
        json!(7),
    ];
    assert_refused(regexes.map(|regex| json!({"regex": regex})));
    assert_refused(schemas.map(|schema| json!({"json_schema": schema})));
    assert_refused([
        json!({"regex": "a", "choices": ["a"]}),
        json!({"regex": "1", "json_schema": {"type": "integer"}}),
    ]);
}

#[test]
fn patterns_that_nothing_matches_are_refused_before_any_event() {
    assert_refused([
        json!({"regex": r"[^\s\S]"}),
        json!({"regex": r"ab[^\s\S]"}),
        json!({"regex": "a^b"}),
        json!({"choices": []}),
        json!({"json_schema": false}),
        json!({"json_schema": {"enum": []}}),
        json!({"json_schema": {"type": "integer", "minimum": 5, "maximum": 3}}),
        json!({"json_schema": {"type": "string", "pattern": "^abc$", "maxLength": 2}}),
        json!({"json_schema": object(json!({"a": false}))}),
        json!({"json_schema": {"$ref": "#"}}),
    ]);
}

/// Each character that follows can belong to any of thousands of places in this.
const AMBIGUOUS: &str = r"((\w{1,100}\s?){1,100}){1,100}!";

#[test]
fn costly_patterns_are_refused_before_any_event() {
    let either = |index| json!({"anyOf": [{"required": [format!("a{index}")]}, {"required": [format!("b{index}")]}]});
    assert_refused([
        json!({"regex": format!("{}a{}", "(".repeat(5000), ")*".repeat(5000))}),
        json!({"regex": AMBIGUOUS}),
        json!({"json_schema": {"type": "string", "allOf": [{"pattern": "a.{30}$"}, {"pattern": "b.{30}$"}]}}),
        json!({"json_schema": {"type": "object", "allOf": (0..14).map(either).collect::<Vec<_>>()}}),
    ]);
}

#[test]
fn a_costly_pattern_after_fixed_text_is_refused_before_any_event() {
    assert_refused([json!({"regex": format!("1{{200}}{AMBIGUOUS}")})]);
}
