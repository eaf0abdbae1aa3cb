//! Configs, schemas, batches and piped text as people save them, and with the keys that they misspell.

use std::fs;

use serde_json::{Value, json};

use crate::batch::{column, jsonl, records};
use crate::command::{CPU, Expect, TINY_LLAMA, ask, input, ocellus};
use crate::dialogue::{greeting, with};
use crate::json_file::JsonFile;
use crate::server::Server;

/// With CRLF and a byte-order mark, as UTF-8 and as UTF-16 of both orders.
fn as_on_windows(text: &str) -> [Vec<u8>; 3] {
    let text = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = |bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<u8>>();
    [text.as_bytes().to_vec(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]
}

#[test]
fn configs_and_schemas() {
    let files = [
        ("--config", json!({"choices": ["\u{e9}t\u{e9}"]}), "\u{e9}t\u{e9}\n"),
        ("--json-schema", json!({"const": "\u{e9}"}), "\"\u{e9}\"\n"),
    ];
    for (flag, content, answer) in files {
        for bytes in as_on_windows(&format!("\n{content:#}\n\n")) {
            let file = JsonFile::new("");
            fs::write(file.path(), bytes).unwrap();
            assert_eq!(ask(TINY_LLAMA).args([flag, file.path(), "--max-new-tokens", "20"]).stdout_text(), answer);
        }
    }
}

#[test]
fn a_piped_prompt() {
    let prompt = "Caf\u{e9}\n\nor tea?";
    let run = || {
        let mut command = ocellus("run", TINY_LLAMA, CPU);
        command.args(["--max-new-tokens", "1"]);
        command
    };
    let typed: Value = run().arg(prompt).json();
    for bytes in as_on_windows(&format!("{prompt}\n")) {
        assert_eq!(run().stdin(input(bytes)).json::<Value>()["prompt_token_ids"], typed["prompt_token_ids"]);
    }
    run().stdin(input("H\0i\0")).assert_refused("UTF-8");
}

#[test]
fn the_script_of_a_chat() {
    for bytes in as_on_windows("/set choices yes\n\nHello\n") {
        assert_eq!(ocellus("chat", TINY_LLAMA, CPU).stdin(input(bytes)).stdout_text(), "yes\n");
    }
}

#[test]
fn batch_files_that_were_joined() {
    let [file, ..] = as_on_windows(&jsonl(&[with(greeting(), json!({"choices": ["yes"], "max_tokens": 9}))]));
    let output = ocellus("batch", TINY_LLAMA, CPU).arg("-").stdin(input(file.repeat(2))).stdout_text();
    assert_eq!(column(&records(&output), "text"), json!(["yes", "yes"]));
}

#[test]
fn a_broken_array_is_refused_with_its_line() {
    let array = format!("[\n{0}\n{0}\n]", greeting());
    ocellus("batch", TINY_LLAMA, CPU).arg("-").stdin(input(array)).assert_refused("line 3");
}

#[test]
fn misspelt_keys_of_configs_and_schemas() {
    let configs = [
        (json!({"temprature": 1}), "temperature"),
        (json!({"sytem": "Be brief."}), "system"),
        (json!({"search": {"numBeams": 2}}), "num_beams"),
        (json!({"json_schema": {"requierd": ["a"]}}), "required"),
    ];
    for (config, right) in configs {
        ask(TINY_LLAMA).args(JsonFile::new(config).as_config()).assert_refused(&format!("did you mean {right}?"));
    }
    let schema = JsonFile::new(json!({"type": "array", "items": {"enmu": [1]}}));
    ask(TINY_LLAMA).args(schema.as_schema()).assert_refused("did you mean enum?");
    ocellus("chat", TINY_LLAMA, CPU).stdin(input("/set sead 1")).assert_refused("did you mean seed?");
}

#[test]
fn misspelt_keys_of_a_batch() {
    let batch = |row: Value| {
        let mut command = ocellus("batch", TINY_LLAMA, CPU);
        command.arg("-").stdin(input(jsonl(&[row])));
        command
    };
    let notes = batch(with(greeting(), json!({"temprature": 0, "image": "cat.png", "split": "test"}))).notes();
    assert!(notes.contains("did you mean temperature?") && notes.contains("did you mean images?"), "{notes}");
    assert_eq!(notes.matches("did you mean").count(), 2, "{notes}");
    batch(json!({"mesages": greeting()["messages"]})).assert_refused("did you mean messages");
}

#[test]
fn misspelt_keys_of_a_request_to_the_server() {
    let server = Server::start(TINY_LLAMA, &[]);
    for (wrong, right) in [("temprature", "temperature"), ("responseFormat", "response_format"), ("steam", "stream")] {
        let error = server.post(&with(greeting(), json!({wrong: 1}))).assert_refused(400, "invalid_option");
        assert_eq!(error["param"], wrong);
        assert!(error["message"].as_str().unwrap().ends_with(&format!("did you mean {right}?")), "{error}");
    }
}

#[test]
fn misspelt_keys_inside_a_request() {
    let server = Server::start(TINY_LLAMA, &[]);
    let saying = |part: Value| json!({"messages": [{"role": "user", "content": [part]}]});
    let cases = [
        (json!({"messages": [{"role": "assistant", "contnet": "Hi"}]}), "content"),
        (json!({"messages": [{"rol": "user", "content": "Hi"}]}), "role"),
        (saying(json!({"type": "text", "txet": "Hi"})), "text"),
        (saying(json!({"tpye": "text", "text": "Hi"})), "type"),
        (saying(json!({"type": "image_url", "image_url": {"uri": "a.png"}})), "url"),
        (json!({"response_format": {"type": "json_schema", "json_schema": {"shema": {}}}}), "schema"),
        (json!({"chat_template_kwargs": {"enable_thinkng": true}}), "enable_thinking"),
    ];
    for (fields, right) in cases {
        let error = server.post(&with(greeting(), fields)).assert_refused(400, "invalid_request");
        assert!(error["message"].as_str().unwrap().ends_with(&format!("did you mean {right}?")), "{error}");
    }
}

#[test]
fn utf16_without_its_mark_is_named() {
    let [_, little, big] = as_on_windows(&jsonl(&[greeting()]));
    for bytes in [&little[2..], &big[2..]] {
        let file = JsonFile::new("");
        fs::write(file.path(), bytes).unwrap();
        ask(TINY_LLAMA).args(file.as_config()).assert_refused("UTF-16");
        ocellus("batch", TINY_LLAMA, CPU).arg(file.path()).assert_refused("UTF-16");
        for subcommand in ["run", "chat"] {
            ocellus(subcommand, TINY_LLAMA, CPU).stdin(input(bytes)).assert_refused("UTF-16");
        }
    }
}

#[test]
fn requests_of_several_lines_each_are_refused_with_the_way_out() {
    let rows = format!("\n{0:#}\n{0:#}\n", greeting());
    for culprit in ["line 2 is not JSON", "jq -c"] {
        ocellus("batch", TINY_LLAMA, CPU).arg("-").stdin(input(&rows)).assert_refused(culprit);
    }
}
