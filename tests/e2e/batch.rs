//! `ocellus batch`: the forms of its input, and the rows that it cannot answer.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::cases::Case;
use crate::command::{CAT, CPU, Expect, TINY_GEMMA4, TINY_LLAMA, TINY_SMOLVLM, input, ocellus, root};
use crate::dialogue::{Dialogue, greeting, with};
use crate::file_server::{FileServer, direct};

pub fn jsonl(rows: &[Value]) -> String {
    rows.iter().map(|row| row.to_string() + "\n").collect()
}

pub fn records(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn column(records: &[Value], field: &str) -> Value {
    records.iter().map(|record| record[field].clone()).collect()
}

fn piped(model: &str, content: impl AsRef<[u8]>) -> Command {
    let mut command = ocellus("batch", model, CPU);
    direct(&mut command).arg("-").stdin(input(content));
    command
}

/// The records and the log of a batch in which some rows fail.
#[track_caller]
pub fn partly_failing(command: &mut Command) -> (Vec<Value>, String) {
    let output = command.output().unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1), "{log}");
    (records(&String::from_utf8(output.stdout).unwrap()), log)
}

#[test]
fn rows_equal_the_reference_in_the_order_of_the_input() {
    let cases = Dialogue::of_llama();
    let rows: Vec<Value> = cases.iter().map(Dialogue::row).collect();
    for parallel in ["1", "4"] {
        let answers = records(&piped(TINY_LLAMA, jsonl(&rows)).args(["--parallel", parallel]).stdout_text());
        assert_eq!(answers.len(), cases.len());
        for (index, (answer, case)) in answers.iter().zip(&cases).enumerate() {
            assert_eq!((&answer["line"], &answer["text"]), (&json!(index + 1), &json!(case.text())));
            assert_eq!(answer["finish_reason"], case.expected()["finish_reason"]);
            assert_eq!([answer["prompt_tokens"].clone(), answer["completion_tokens"].clone()], case.counts());
        }
    }
}

#[test]
fn a_file_may_be_saved_in_any_usual_way() {
    let case = Dialogue::named("tiny", "llama-non-ascii");
    let rows = [case.row(), case.row()];
    let windows = format!("\u{feff}{}", jsonl(&rows).replace('\n', "\r\n\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let array = serde_json::to_vec_pretty(&rows).unwrap();
    let plain = records(&piped(TINY_LLAMA, jsonl(&rows)).stdout_text());
    for content in [windows.into_bytes(), utf16, array] {
        let answers = records(&piped(TINY_LLAMA, content).stdout_text());
        assert_eq!(column(&answers, "text"), json!([case.text(), case.text()]));
        assert_eq!(column(&answers, "key"), column(&plain, "key"));
    }
}

#[test]
fn a_rows_own_fields_come_back_and_flags_fill_in_for_its_settings() {
    let case = Dialogue::named("tiny", "llama-system");
    let asked = json!({"messages": [case.row()["messages"][1]]});
    let rows = [
        with(asked.clone(), json!({"id": 7, "split": "test"})),
        json!({"custom_id": "a", "method": "POST", "url": "/v1/chat/completions", "body": case.row()}),
        with(asked, json!({"max_tokens": 1, "logprobs": true})),
    ];
    let mut command = piped(TINY_LLAMA, jsonl(&rows));
    let output = command.args(["--system", "Answer in one sentence.", "--max-new-tokens", "12"]).output().unwrap();
    let answers = records(&String::from_utf8(output.stdout).unwrap());
    assert_eq!(column(&answers[..2], "text"), json!([case.text(), case.text()]));
    assert_eq!((&answers[0]["id"], &answers[1]["custom_id"]), (&json!(7), &json!("a")));
    assert_eq!(column(&answers, "data"), json!([{"split": "test"}, null, null]));
    assert_eq!(answers[2]["logprobs"].as_array().unwrap().len(), 1);
    assert!(String::from_utf8(output.stderr).unwrap().contains("line 1: \"split\" is not a setting"));
}

#[test]
fn ms_swifts_tags_place_its_media() {
    let (case, files) = (Dialogue::named("gemma4", "gemma4-mixed"), FileServer::start());
    let [short, medium] = ["short", "medium"].map(|name| format!("tests/fixtures/sounds/{name}.wav"));
    let (video, image) = (files.url("tests/fixtures/videos/pan.mp4"), "tests/fixtures/images/126x70.png");
    let row = json!({
        "messages": [
            {"role": "user", "content": "<audio><video><image><audio>Name 2 colours."},
            {"role": "assistant", "content": "Red and green."},
        ],
        "images": [{"bytes": null, "path": image}], "audios": [short, medium], "videos": video,
    });
    let answers = records(&piped(TINY_GEMMA4, jsonl(&[with(case.row(), row), case.request()])).stdout_text());
    assert_eq!(column(&answers, "text"), json!([case.text(), case.text()]));
    assert_eq!(column(&answers, "files"), json!([[short, video, image, medium], null]));
    assert_eq!(column(&answers, "labels"), json!(["Red and green.", null]));
}

#[test]
fn a_small_picture_may_be_base64_and_a_name_that_fits_two_files_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("examples")).unwrap();
    fs::copy(root().join(CAT), folder.path().join(CAT)).unwrap();
    let dot = "R0lGODlhAQABAIAAAAAAAP///ywAAAAAAQABAAACAkQBADs=";
    let rows = [dot, CAT].map(|image| with(greeting(), json!({"images": [image], "image_splitting": false})));
    fs::write(folder.path().join("in.jsonl"), jsonl(&rows)).unwrap();
    let (answers, log) = partly_failing(ocellus("batch", TINY_SMOLVLM, CPU).arg(folder.path().join("in.jsonl")));
    assert!(answers[0]["text"].is_string() && log.contains("is both in the working folder"), "{log}");
}

#[test]
fn tags_work_across_turns_and_may_be_left_out_and_paths_may_start_beside_the_file() {
    let folder = tempfile::tempdir().unwrap();
    fs::copy(root().join(CAT), folder.path().join("beside.png")).unwrap();
    let [first, later] = ["first", "follow-up-with-image"].map(|name| Dialogue::named("conversations", name));
    let images = ["beside.png", "tests/fixtures/images/portrait.png", "tests/fixtures/images/noise.png"];
    let mut rows = [with(first.row(), json!({"images": [images[0]]})), with(later.row(), json!({"images": images}))];
    rows[0]["messages"][0]["content"] = "What is in this picture?".into();
    rows[1]["messages"][0]["content"] = "<image>What is in this picture?".into();
    rows[1]["messages"][4]["content"] = "Take this one<image> and this one.<image>".into();
    // With no list of images, the tag is text.
    let typed = Case::named("tiny", "vlm-control-tokens");
    let mut literal = first.row();
    literal["messages"][0]["content"][1]["text"] = typed.request.prompt.into();

    let file = folder.path().join("rows.jsonl");
    fs::write(&file, jsonl(&rows) + &jsonl(&[literal])).unwrap();
    let answers = records(&ocellus("batch", TINY_SMOLVLM, CPU).arg(file).stdout_text());
    assert_eq!(column(&answers, "text"), json!([first.text(), later.text(), typed.expected.best.text]));
}

#[test]
fn a_bad_row_is_reported_and_the_rest_are_answered() {
    let good = Dialogue::named("conversations", "first");
    let saying = |text: &str, more: Value| with(json!({"messages": [{"role": "user", "content": text}]}), more);
    let rows = [
        saying("<image>", json!({"id": "lost", "images": ["absent.png"]})),
        saying("<image><image>", json!({"images": [CAT]})),
        saying("Hello", json!({"top_p": 2})),
        saying(&"7".repeat(9000), json!({})),
        saying("Hello", json!({"audios": ["tests/fixtures/sounds/short.wav"]})),
        saying(&"7".repeat(5 << 20), json!({})),
        json!({"id": "bare"}),
        good.row(),
    ];
    let content = [b"{\"messages\": [\n\xff\n".as_slice(), jsonl(&rows).as_bytes()].concat();
    let (answers, log) = partly_failing(&mut piped(TINY_SMOLVLM, content));
    let codes: Vec<&str> = answers.iter().filter_map(|answer| answer["error"]["code"].as_str()).collect();
    let expected = "invalid_json invalid_json invalid_image invalid_request invalid_option prompt_too_long \
        unsupported_input prompt_too_long invalid_request";
    assert_eq!(codes.join(" "), expected);
    assert_eq!((&answers[2]["id"], &answers[2]["files"]), (&json!("lost"), &json!(["absent.png"])));
    assert_eq!(answers[9]["text"], good.text());
    assert!(log.contains("failed: line 3: cannot read the image absent.png") && log.contains("9 of 10 rows"), "{log}");
    assert!(log.contains("failed: line 8: the prompt has more tokens than the model's context of 1024"), "{log}");
}

#[test]
fn a_folder_tree_gives_a_row_for_each_of_its_media() {
    let folder = tempfile::tempdir().unwrap();
    let names = ["gemma4-audio-short", "gemma4-video-num-frames"];
    let [audio, video] = names.map(|name| Case::named("gemma4", name));
    let extension = video.request.media[0].path.rsplit('.').next().unwrap();
    let clip = format!("b/deep/clip.{extension}");
    let files = [("a.WAV", &audio), ("b/a copy.wav", &audio), (clip.as_str(), &video), (".hidden/a.wav", &audio)];
    for (name, case) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::copy(root().join(&case.request.media[0].path), path).unwrap();
    }
    fs::write(folder.path().join("broken.png"), "not a picture").unwrap();
    fs::write(folder.path().join("notes.txt"), "not media").unwrap();

    let mut command = ocellus("batch", TINY_GEMMA4, CPU);
    command.arg(folder.path()).args(["--prompt", &audio.request.prompt]);
    let (answers, log) = partly_failing(command.args(crate::command::flags(&video.request.options)));
    assert_eq!(column(&answers, "file"), json!(["a.WAV", "b/a copy.wav", clip, "broken.png"]));
    let [heard, seen] = [audio, video].map(|case| case.expected.best.text);
    assert_eq!(column(&answers, "text"), json!([heard, heard, seen, null]));
    assert!(log.contains("passing over notes.txt") && log.contains("failed: broken.png"), "{log}");

    ocellus("batch", TINY_LLAMA, CPU).arg(folder.path()).args(["--prompt", "Hello"]).assert_refused("takes no audio");
    let answers = records(&command.args(["--inputs", "audio"]).stdout_text());
    assert_eq!(column(&answers, "file"), json!(["a.WAV", "b/a copy.wav"]));
}

#[test]
fn an_input_of_the_wrong_kind_is_refused_before_the_model_loads() {
    let batch = |arguments: &[&str]| {
        let mut command = ocellus("batch", "no-such-model", CPU);
        command.args(arguments).stdin(input(jsonl(&[greeting()])));
        command
    };
    batch(&["absent.jsonl"]).assert_refused("absent.jsonl");
    batch(&[CAT]).assert_refused("no line of it is a request");
    batch(&["examples"]).assert_refused("--prompt");
    batch(&["crates/cli/src", "--prompt", "Hello"]).assert_refused("no readable image");
    batch(&["-", "--prompt", "Hello"]).assert_refused("--prompt");
    batch(&["-", "--top-p", "2"]).assert_refused("--top-p");
    batch(&["-", "--output", "absent/out.jsonl"]).assert_refused("absent/out.jsonl");
    batch(&["-", "--output", "examples"]).assert_refused("folder");
}
