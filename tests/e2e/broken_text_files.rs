//! Chat templates that never end, and tokenizers that cannot be used.

use serde_json::{Value, json};

use crate::checkpoint_copy::CheckpointCopy;
use crate::command::{Expect, TINY_LLAMA, ask};

fn assert_template_refused(template: &str) {
    let copy = CheckpointCopy::of(TINY_LLAMA);
    copy.write("chat_template.jinja", template);
    ask(copy.path()).assert_refused("in chat_template.jinja, ");
}

/// Starts with `n.x` as `first`, makes it `next` so many `times`, and then writes `last`.
fn repeated(first: &str, next: &str, times: usize, last: &str) -> String {
    let start = ["{% set n = namespace(x=", first, ") %}{% for i in range(", &times.to_string(), ") %}"].concat();
    [start.as_str(), "{% set n.x = ", next, " %}{% endfor %}{{ ", last, " }}"].concat()
}

#[test]
fn a_blank_template() {
    ["", " \n"].into_iter().for_each(assert_template_refused);
}

#[test]
fn a_template_that_never_ends() {
    assert_template_refused("{% for i in range(99999) %}{% for j in range(99999) %}{% endfor %}{% endfor %}");
    assert_template_refused("{% for i in range(10 ** 12) %}{% endfor %}");
    assert_template_refused("{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}");
}

#[test]
fn a_template_that_builds_a_huge_text() {
    assert_template_refused("{% set k = 10 ** 7 %}{{ 'a' * k }}");
    assert_template_refused("{% set k = 10 ** 12 %}{{ 'a' * k }}");
    assert_template_refused(&repeated("'a'", "n.x ~ n.x", 64, "n.x"));
    // Four megabytes, which the fuel would pay for.
    assert_template_refused(&repeated("'a'", "n.x + n.x", 22, "1"));
    assert_template_refused(&repeated("[1]", "[n.x, n.x]", 30, "n.x | tojson"));
}

#[test]
fn a_template_that_would_exhaust_the_stack() {
    assert_template_refused(&repeated("[]", "[n.x]", 99_999, "n.x | tojson"));
    assert_template_refused(&repeated("[]", "n", 1, "n"));
    assert_template_refused(&["{{ x", &" + x".repeat(99_999), " }}"].concat());
    assert_template_refused(&["{% if x %}", &"{% elif x %}".repeat(49_999), "{% endif %}"].concat());
}

#[test]
fn a_constant_that_is_too_large_to_work_out_while_compiling() {
    for count in ["10**8", "9999 * 9999", "(1 // 0.00000001)"] {
        let copy = CheckpointCopy::of(TINY_LLAMA);
        copy.write("chat_template.jinja", format!("{{{{ [1] * {count} ~ '' }}}}"));
        ask(copy.path()).assert_refused("multiplies by far too much");
    }
}

#[test]
fn a_value_that_is_small_to_hold_and_endless_to_walk() {
    assert_template_refused(&repeated("[[1], [1]]", "[[n.x[0], n.x[0]], [n.x[1], n.x[1]]]", 60, "n.x[0] == n.x[1]"));
    assert_template_refused(&repeated("[1]", "n.x + n.x", 60, "1"));
    assert_template_refused("{% set k = 99999 %}{% set a = [[1] * k] * k %}{{ a == [[1] * k] * k }}");
    for walk in ["n ~ ''", "n | string", "n in 'a'", "messages[0][n]", "'{}'.format(n)", "n is lt(n)"] {
        assert_template_refused(&repeated("1", "n", 1, walk));
    }
}

#[test]
fn an_endless_template_is_refused_before_the_weights_are_read() {
    let copy = CheckpointCopy::of(TINY_LLAMA);
    copy.edit_json("tokenizer_config.json", |file| file["chat_template"] = "{% set k = 10 ** 7 %}{{ 'a' * k }}".into());
    copy.write("model.safetensors", "");
    ask(copy.path()).assert_refused("in tokenizer_config.json, it does not end");
}

#[test]
fn a_template_cannot_write_escape_sequences_into_an_error() {
    let copy = CheckpointCopy::of(TINY_LLAMA);
    copy.write("chat_template.jinja", "{{ raise_exception('a\x1b[2J\u{9b}b') }}");
    ask(copy.path()).assert_refused("a\u{fffd}[2J\u{fffd}b");
}

/// A panic that the binary catches would still end a browser's worker.
#[track_caller]
fn assert_refused_without_a_panic(copy: &CheckpointCopy) {
    let output = ask(copy.path()).output().unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.code() == Some(1) && log.contains("tokenizer.json") && !log.contains("panicked"), "{log}");
}

#[test]
fn a_tokenizer_that_is_cut_short_or_is_none() {
    let contents = [
        "",
        "[]",
        "{}",
        r#"{"version": "1.0", "decoder": {"type": "Byte"#,
        "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 2104556\n",
        "<!doctype html><title>Sign in</title>",
    ];
    for content in contents {
        let copy = CheckpointCopy::of(TINY_LLAMA);
        copy.write("tokenizer.json", content);
        assert_refused_without_a_panic(&copy);
    }
}

#[test]
fn a_tokenizer_with_a_part_that_cannot_be_run() {
    let framing =
        |piece: Value| json!({"type": "TemplateProcessing", "single": [piece], "pair": [], "special_tokens": {}});
    let parts = [
        ("model", json!({"type": "BPE", "vocab": {"a": 0}, "merges": [["a", "a"]]})),
        ("model", json!({"type": "BPE", "vocab": {"a": 0}, "merges": ["a a"], "continuing_subword_prefix": "##"})),
        (
            "normalizer",
            json!({"type": "Sequence", "normalizers": [{"type": "Precompiled", "precompiled_charsmap": ""}]}),
        ),
        ("normalizer", json!({"type": "Prepend", "prepend": ""})),
        ("normalizer", json!({"type": "Replace", "pattern": {"String": ""}, "content": "a"})),
        ("normalizer", json!({"type": "Replace", "pattern": {"Regex": "^"}, "content": "a"})),
        ("pre_tokenizer", json!({"type": "FixedLength", "length": 0})),
        ("post_processor", framing(json!({"SpecialToken": {"id": "<s>", "type_id": 0}}))),
        ("post_processor", framing(json!({"Sequence": {"id": "B", "type_id": 0}}))),
        ("decoder", json!({"type": "Strip", "content": " ", "start": 0, "stop": 1})),
    ];
    for (name, part) in parts {
        let copy = CheckpointCopy::of(TINY_LLAMA);
        copy.edit_json("tokenizer.json", |file| file[name] = part);
        assert_refused_without_a_panic(&copy);
    }
}
