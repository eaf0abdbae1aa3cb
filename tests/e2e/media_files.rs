//! Media as people have them, through `ocellus run` and through the server.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::command::{CAT, Expect, SOUND, TINY_GEMMA4, TINY_QWEN2_VL, TINY_SMOLVLM, ask, input, root, shared};
use crate::dialogue::greeting;
use crate::file_server::{FileServer, direct};
use crate::server::{Reply, Server};

const PHOTOGRAPHS: &str = "tests/fixtures/images/photographs";

/// Its index follows its frames, so it cannot be read in one pass.
const TURNED: &str = "tests/fixtures/videos/turned.mov";

/// `kind` is `image`, `video` or `audio`.
fn post(server: &Server, kind: &str, bytes: &[u8]) -> Reply {
    let data = BASE64_STANDARD.encode(bytes);
    let url = json!({"url": format!("data:application/octet-stream;base64,{data}")});
    let part = match kind {
        "audio" => json!({"type": "input_audio", "input_audio": {"data": data, "format": "wav"}}),
        "video" => json!({"type": "video_url", "video_url": url}),
        _ => json!({"type": "image_url", "image_url": url}),
    };
    let messages = json!([{"role": "user", "content": [part, {"type": "text", "text": "Hello"}]}]);
    server.post(&json!({"messages": messages, "max_tokens": 1, "temperature": 0, "logprobs": true}))
}

/// The prompt's length and the first token's logprob, which any change of a pixel or a sample moves.
#[track_caller]
fn served(server: &Server, kind: &str, path: &Path) -> (u64, f64) {
    let whole = post(server, kind, &fs::read(root().join(path)).unwrap()).ok();
    let logprob = &whole["choices"][0]["logprobs"]["content"][0]["logprob"];
    (whole["usage"]["prompt_tokens"].as_u64().unwrap(), logprob.as_f64().unwrap())
}

/// The same from `ocellus run`.
#[track_caller]
fn answered(command: &mut Command) -> (u64, f64) {
    let answer: Value = command.args(["--max-new-tokens", "1", "--temperature", "0", "--logprobs"]).json();
    (answer["prompt_token_ids"].as_array().unwrap().len() as u64, answer["logprobs"][0]["logprob"].as_f64().unwrap())
}

#[track_caller]
fn assert_alike(found: (u64, f64), expected: (u64, f64), what: &Path) {
    assert!(found.0 == expected.0 && (found.1 - expected.1).abs() < 1e-4, "{what:?}: {found:?}, not {expected:?}");
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let files: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!files.is_empty(), "{folder:?} is empty");
    files
}

#[test]
fn the_server_takes_the_files_that_users_bring() {
    let Some(media) = shared("media").map(PathBuf::from) else { return };
    let server = Server::start(TINY_GEMMA4, &[]);
    for (kind, original) in [("image", "colour.png"), ("image", "grey.png"), ("audio", "sound.wav")] {
        let expected = served(&server, kind, &media.join(original));
        for file in files_in(&media.join("same-as").join(original)) {
            assert_alike(served(&server, kind, &file), expected, &file);
        }
        let lossy = media.join("close-to").join(original);
        for file in if lossy.is_dir() { files_in(&lossy) } else { Vec::new() } {
            assert_eq!(served(&server, kind, &file).0, expected.0, "{file:?}");
        }
    }
}

#[test]
fn odd_shapes_get_tokens_or_a_refusal_for_their_aspect() {
    let Some(folder) = shared("media/odd-shapes").map(PathBuf::from) else { return };
    let server = Server::start(TINY_QWEN2_VL, &[]);
    let plain = server.post(&greeting()).ok()["usage"]["prompt_tokens"].as_u64().unwrap();
    for file in files_in(&folder) {
        // transformers refuses an aspect ratio over 200.
        if file.ends_with("1093x5.png") {
            let reply = post(&server, "image", &fs::read(&file).unwrap());
            assert!(reply.status == 400 && reply.body.contains("200"), "{reply:?}");
        } else {
            // Two tokens only mark where the picture begins and ends.
            assert!(served(&server, "image", &file).0 > plain + 2, "{file:?}");
        }
    }
}

#[test]
fn the_server_and_the_command_read_photographs_alike() {
    let server = Server::start(TINY_QWEN2_VL, &[]);
    let path = |name: &str| Path::new(PHOTOGRAPHS).join(name);
    for name in ["wide-gamut.png", "wide-gamut.tiff", "orientation-6.tiff", "animated.webp"] {
        let expected = served(&server, "image", &path(&format!("{name}.png")));
        assert_alike(served(&server, "image", &path(name)), expected, &path(name));
    }
    for file in ["wide-gamut.png", "tiles.heic"].map(path) {
        assert_alike(answered(ask(TINY_QWEN2_VL).arg("--image").arg(&file)), served(&server, "image", &file), &file);
    }
    let refusal = post(&server, "image", b"%PDF-1.7").assert_refused(400, "invalid_image");
    assert!(refusal["message"].as_str().unwrap().contains("PDF files; export each page"), "{refusal}");
}

#[test]
fn a_video_indexed_at_its_end_comes_from_a_data_url_or_a_pipe() {
    let (path, bytes) = (Path::new(TURNED), fs::read(root().join(TURNED)).unwrap());
    let place = |name: &[u8]| bytes.windows(4).position(|window| window == name).unwrap();
    assert!(place(b"mdat") < place(b"moov"));
    let from = |name: &str| {
        let mut command = ask(TINY_QWEN2_VL);
        command.args(["--video", name]);
        command
    };
    let expected = answered(&mut from(TURNED));
    assert_alike(served(&Server::start(TINY_QWEN2_VL, &[]), "video", path), expected, path);
    assert_alike(answered(from("-").stdin(input(&bytes))), expected, path);
    if cfg!(target_os = "linux") {
        let (reader, mut writer) = std::io::pipe().unwrap();
        std::thread::spawn(move || std::io::Write::write_all(&mut writer, &bytes));
        assert_alike(answered(from("/dev/stdin").stdin(reader)), expected, path);
    }
}

#[test]
fn the_limits_on_media_are_named_and_follow_the_flag() {
    let files = FileServer::start();
    let url = files.url(CAT);
    for (name, flag, file) in [
        ("megapixels", "--image", CAT),
        ("audio_seconds", "--audio", SOUND),
        ("video_seconds", "--video", TURNED),
        ("file_megabytes", "--image", CAT),
        ("file_megabytes", "--image", url.as_str()),
    ] {
        let mut command = ask(TINY_SMOLVLM);
        direct(&mut command).args([flag, file, "--limit", &format!("{name}=0")]);
        command.assert_refused(&format!("over the limit {name} of 0"));
    }
}
