//! `--limit` in each command. Every case is refused under one value, and answered under a higher one.

use std::fs;
use std::io::Write;
use std::net::TcpStream;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use ocellus::{Image, Limits};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::batch::{partly_failing, records};
use crate::command::{CAT, CPU, Expect, TINY_GEMMA4, TINY_LLAMA, TINY_QWEN2_VL, ask, input, ocellus, program, root};
use crate::dialogue::{greeting, with};
use crate::json_file::JsonFile;
use crate::log::Log;
use crate::server::{COMPLETIONS, Server};

struct Case {
    name: &'static str,
    /// The value that refuses it, and one that lets it through.
    values: [u64; 2],
    model: &'static str,
    /// The kinds and the paths.
    media: Vec<(&'static str, String)>,
    settings: Value,
}

/// Beams and schemas are past their defaults. The schema is past serde_json's own limit on nesting too.
fn cases(folder: &TempDir) -> Vec<Case> {
    let picture = folder.path().join("grey.bmp");
    fs::write(&picture, Image::from_rgb(1100, 1000, vec![128; 3_300_000]).unwrap().encode("bmp").unwrap()).unwrap();
    let large = || vec![("image", picture.to_str().unwrap().to_owned())];
    let fixture = |kind, path: &str| vec![(kind, format!("tests/fixtures/{path}"))];
    let schema = (0..200).fold(json!({}), |items, _| Value::from_iter([("type", json!("array")), ("items", items)]));
    let case = |name, values, model, media, settings| Case { name, values, model, media, settings };
    let defaults = Limits::default();
    vec![
        case("megapixels", [1, 2], TINY_QWEN2_VL, large(), json!({})),
        case("file_megabytes", [3, 5], TINY_QWEN2_VL, large(), json!({})),
        case("decoded_megabytes", [3, 4], TINY_QWEN2_VL, large(), json!({})),
        case("audio_seconds", [2, 3], TINY_GEMMA4, fixture("audio", "sounds/medium.wav"), json!({})),
        case("video_seconds", [1, 10], TINY_QWEN2_VL, fixture("video", "videos/pan.mp4"), json!({})),
        case("media_count", [1, 2], TINY_QWEN2_VL, vec![("image", CAT.to_owned()); 2], json!({})),
        case("schema_depth", [defaults.schema_depth, 256], TINY_LLAMA, vec![], json!({"json_schema": schema})),
        case("beams", [defaults.beams, 100], TINY_LLAMA, vec![], json!({"num_beams": 100})),
        case("context", [8, 100], TINY_LLAMA, vec![], json!({})),
    ]
}

impl Case {
    fn flag(&self, value: u64) -> String {
        format!("--limit={}={value}", self.name)
    }

    fn remedy(&self) -> String {
        format!("--limit {}=", self.name)
    }

    fn command(&self, subcommand: &str, value: u64, folder: &TempDir) -> Command {
        let mut command = ocellus(subcommand, self.model, CPU);
        command.args([self.flag(value).as_str(), "--max-new-tokens", "2"]).stdin(input("Hello"));
        command.args(self.media.iter().map(|(kind, path)| format!("--{kind}={path}")));
        command.args(self.settings.get("num_beams").map(|count| format!("--num-beams={count}")));
        if let Some(schema) = self.settings.get("json_schema") {
            let file = folder.path().join("schema.json");
            fs::write(&file, schema.to_string()).unwrap();
            command.arg("--json-schema").arg(file);
        }
        command
    }

    fn request(&self) -> Value {
        let part = |(kind, path): &(&str, String)| {
            let data = BASE64_STANDARD.encode(fs::read(root().join(path)).unwrap());
            json!({"type": kind, "url": format!("data:application/octet-stream;base64,{data}")})
        };
        let content: Value = self.media.iter().map(part).chain([json!({"type": "text", "text": "Hello"})]).collect();
        with(json!({"messages": [{"role": "user", "content": content}], "max_tokens": 2}), self.settings.clone())
    }
}

fn batch(model: &str, flag: &str, row: &Value) -> Command {
    let mut command = ocellus("batch", model, CPU);
    command.args(["-", flag]).stdin(input(row.to_string()));
    command
}

#[test]
fn run_and_chat_keep_each_limit() {
    let folder = tempfile::tempdir().unwrap();
    for case in cases(&folder) {
        let [low, high] = case.values;
        for subcommand in ["run", "chat"] {
            case.command(subcommand, low, &folder).assert_refused(&case.remedy());
            case.command(subcommand, high, &folder).stdout_text();
        }
    }
}

#[test]
fn a_batch_keeps_each_limit() {
    let folder = tempfile::tempdir().unwrap();
    for case in cases(&folder) {
        let row = case.request();
        let [low, high] = case.values.map(|value| case.flag(value));
        let (refused, log) = partly_failing(&mut batch(case.model, &low, &row));
        assert!(refused[0]["error"]["code"] == "limit_exceeded" && log.contains(&case.remedy()), "{log}");
        let answered = records(&batch(case.model, &high, &row).stdout_text());
        assert!(answered[0]["text"].is_string(), "{answered:?}");
    }
}

#[test]
fn the_server_keeps_each_limit() {
    let folder = tempfile::tempdir().unwrap();
    for case in cases(&folder) {
        let [low, high] = case.values.map(|value| Server::start(case.model, &[case.flag(value).as_str()]));
        let error = low.post(&case.request()).assert_refused(400, "limit_exceeded");
        assert!(error["message"].as_str().unwrap().contains(&case.remedy()), "{error}");
        high.post(&case.request()).ok();
    }
}

#[test]
fn a_client_cannot_raise_a_limit() {
    let server = Server::start(TINY_LLAMA, &["--limit", "beams=2"]);
    for raise in [json!({"limits": {"beams": 3}}), json!({"limit": "beams=3"}), json!({"beams": 3})] {
        server.post(&with(with(greeting(), json!({"num_beams": 3})), raise)).assert_refused(400, "invalid_option");
    }
    server.post(&with(greeting(), json!({"n": 3}))).assert_refused(400, "limit_exceeded");
}

#[test]
fn the_size_of_a_body_a_row_and_a_piped_prompt() {
    let (low, high) = ("--limit=request_megabytes=1", "--limit=request_megabytes=2");
    let padded = with(greeting(), json!({"user": "a".repeat(1_500_000)}));
    Server::start(TINY_LLAMA, &[low]).post(&padded).assert_refused(413, "limit_exceeded");
    Server::start(TINY_LLAMA, &[high]).post(&padded).ok();
    assert_eq!(partly_failing(&mut batch(TINY_LLAMA, low, &padded)).0[0]["error"]["code"], "limit_exceeded");
    assert!(records(&batch(TINY_LLAMA, high, &padded).stdout_text())[0]["text"].is_string());
    for (flag, culprit) in [(low, "request_megabytes"), (high, "context of 1024")] {
        ask(TINY_LLAMA).args(["-", flag]).stdin(input("7".repeat(1_500_000))).assert_refused(culprit);
    }
}

#[test]
fn a_body_is_refused_by_its_stated_length_or_as_it_comes() {
    let server = Server::start(TINY_LLAMA, &["--limit", "request_megabytes=1"]);
    let chunk = format!("{:x}\r\n{}\r\n", 600_000, " ".repeat(600_000));
    let chunked = format!("transfer-encoding: chunked\r\n\r\n{chunk}{chunk}0\r\n\r\n");
    for rest in ["content-length: 5000000000\r\n\r\n", chunked.as_str()] {
        let mut connection = TcpStream::connect(&server.address).unwrap();
        write!(connection, "POST {COMPLETIONS} HTTP/1.1\r\nhost: localhost\r\n{rest}").unwrap();
        let status = Log::follow(connection).until("\r\n");
        assert!(status.starts_with("HTTP/1.1 413"), "{status}");
    }
}

#[test]
fn too_many_media_are_refused_before_any_is_read() {
    let absent = ["--image", "absent.png", "--image", "absent.png", "--limit", "media_count=1"];
    ask("absent/model").args(absent).assert_refused("media_count");
    let mut chat = ocellus("chat", TINY_QWEN2_VL, CPU);
    chat.args(["--image", CAT, "--limit", "media_count=1"]).stdin(input("/image absent.png"));
    chat.assert_refused("media_count");
    let broken = json!({"type": "image_url", "image_url": {"url": "data:image/png;base64,!"}});
    let request = json!({"messages": [{"role": "user", "content": vec![broken; 1001]}]});
    Server::start(TINY_QWEN2_VL, &[]).post(&request).assert_refused(400, "limit_exceeded");
}

#[test]
fn the_images_of_a_config_keep_the_limits() {
    let folder = tempfile::tempdir().unwrap();
    for case in cases(&folder).iter().filter(|case| ["file_megabytes", "decoded_megabytes"].contains(&case.name)) {
        // The second is not reached.
        let images = json!([case.media[0].1, "absent.png"]);
        let config = JsonFile::new(json!({"pipeline_class": "Qwen2VlPipeline", "image_path": images}));
        ask(case.model).args(config.as_config()).arg(case.flag(case.values[0])).assert_refused(&case.remedy());
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_recording_from_a_named_pipe_is_bounded_as_a_file() {
    let sound = fs::read(root().join(crate::command::SOUND)).unwrap();
    let piped = |megabytes: u64| {
        let ((reader, mut writer), sound) = (std::io::pipe().unwrap(), sound.clone());
        std::thread::spawn(move || writer.write_all(&sound));
        let mut command = ask(TINY_GEMMA4);
        command.args(["--audio=/dev/stdin", "--max-new-tokens=2"]).stdin(reader);
        command.arg(format!("--limit=file_megabytes={megabytes}"));
        command
    };
    piped(0).assert_refused("file_megabytes");
    piped(1).stdout_text();
}

#[test]
fn no_flag_is_lost_among_several() {
    let (strict, other) = ("--limit=beams=1", "--limit=context=100");
    for flags in [[strict, other], [other, strict]] {
        ask(TINY_LLAMA).args(flags).arg("--num-beams=2").assert_refused("limit beams of 1");
    }
    program().args([strict, "run", "Hello", "--model", TINY_LLAMA, other]).assert_refused("--limit");
}

#[test]
fn a_flag_that_sets_no_limit_is_refused() {
    let cases = [
        ("beam=3", "did you mean beams"),
        ("beams", "beams=128"),
        ("beams=-1", "whole number"),
        ("context=0", "at least 1"),
        ("schema-depth=1000", "at most 512"),
    ];
    for (setting, culprit) in cases {
        ask(TINY_LLAMA).args(["--limit", setting]).assert_refused(culprit);
    }
}
