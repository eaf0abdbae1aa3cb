//! Opening a model by name, and reading its text files.

use std::fs;

use futures_lite::future::block_on;
use ocellus_checkpoint::{Checkpoint, FolderSource, MAX_TEXT_BYTES, Source, open_source};
use serde_json::json;
use tempfile::{TempDir, tempdir};

use crate::assert_fails;

pub fn folder(files: &[(&str, &[u8])]) -> (TempDir, Checkpoint) {
    let dir = tempdir().unwrap();
    for (name, content) in files {
        fs::write(dir.path().join(name), content).unwrap();
    }
    let checkpoint = Checkpoint::new(Box::new(FolderSource::new(dir.path())));
    (dir, checkpoint)
}

#[test]
fn a_name_opens_as_a_folder_or_a_hub_id_or_says_why_not() {
    let (dir, _) = folder(&[("config.json", b"{}")]);
    let path = dir.path().to_str().unwrap();
    let open = |model: &str, revision| open_source(model, revision, |_| {}).map(|source| source.name());
    assert_eq!(open(path, None).unwrap(), path);
    assert_eq!(open("owner/name", None).unwrap(), "owner/name");
    assert_eq!(open("owner/name@refs/pr/1", None).unwrap(), "owner/name@refs/pr/1");
    assert_eq!(open("owner/name", Some("v1")).unwrap(), "owner/name@v1");
    assert_fails(open(&format!("{path}/config.json"), None), "model_not_found", &["is a file", "folder"]);
    for missing in [&format!("{path}/gone"), "./gone", "../gone", "a/b/c", "gone", ""] {
        assert_fails(open(missing, None), "model_not_found", &["no such folder"]);
    }
    assert_fails(open("https://hub.test/owner/name", None), "invalid_name", &["owner/name"]);
    assert_fails(open("owner/name@v1", Some("v2")), "invalid_name", &["v2"]);
    assert_fails(open("owner/name", Some("../..")), "invalid_name", &["revision"]);
}

#[test]
fn an_existing_folder_wins_over_a_hub_id() {
    let source = open_source("tests/checkpoint", None, |_| {}).unwrap();
    assert_eq!(source.name(), "tests/checkpoint");
    assert!(block_on(source.size("main.rs")).unwrap().is_some());
}

#[test]
fn text_reads_the_same_however_it_was_saved() {
    let text = "{\"a\": \"é🐈\"}\r\n";
    let marked = format!("\u{feff}{text}");
    let little: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let big: Vec<u8> = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
    for content in [text.as_bytes(), marked.as_bytes(), &little, &big] {
        let (_dir, checkpoint) = folder(&[("a.json", content)]);
        assert_eq!(block_on(checkpoint.required_text("a.json")).unwrap(), text);
        assert_eq!(block_on(checkpoint.required_json("a.json")).unwrap(), json!({"a": "é🐈"}));
    }
}

#[test]
fn a_missing_file_is_none_unless_required() {
    let (dir, checkpoint) = folder(&[]);
    assert_eq!(block_on(checkpoint.text("a.txt")).unwrap(), None);
    assert_eq!(block_on(checkpoint.json("a.json")).unwrap(), None);
    assert_fails(block_on(checkpoint.required_json("a.json")), "missing_file", &["a.json", &checkpoint.name()]);
    drop(dir);
    assert_fails(block_on(checkpoint.json("a.json")), "model_not_found", &["no such folder"]);
}

#[test]
fn bad_text_files_are_refused_by_cause() {
    let deep = "[".repeat(100_000);
    let cases: [(&[u8], &str); 7] = [
        (b"{\n\"a\": }", "line 2"),
        (b"", "not valid JSON"),
        (deep.as_bytes(), "recursion"),
        (b"\x80\x81", "UTF-8"),
        (b"\xff\xfea", "UTF-8"),
        (b"\n<!DOCTYPE html><html>", "HTML"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ];
    for (content, cause) in cases {
        let (_dir, checkpoint) = folder(&[("a.json", content)]);
        assert_fails(block_on(checkpoint.json("a.json")), "invalid_checkpoint", &["a.json", cause]);
    }
}

#[test]
fn huge_files_folders_and_broken_links_are_refused_unread() {
    let (dir, checkpoint) = folder(&[]);
    fs::File::create(dir.path().join("huge")).unwrap().set_len(MAX_TEXT_BYTES + 1).unwrap();
    assert_fails(block_on(checkpoint.text("huge")), "invalid_checkpoint", &["huge", "may have"]);
    fs::File::create(dir.path().join("tree")).unwrap().set_len(17 << 20).unwrap();
    assert_fails(block_on(checkpoint.json("tree")), "invalid_checkpoint", &["tree", "may have"]);
    fs::create_dir(dir.path().join("sub")).unwrap();
    assert_fails(block_on(checkpoint.text("sub")), "invalid_checkpoint", &["not a regular file"]);
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("gone", dir.path().join("link")).unwrap();
        assert_fails(block_on(checkpoint.text("link")), "invalid_checkpoint", &["is a link"]);
    }
}

#[test]
fn reads_stay_inside_the_file_and_the_folder() {
    let (dir, _) = folder(&[("a", b"0123")]);
    let source = FolderSource::new(dir.path());
    assert_eq!(block_on(source.read("a", 1, 3)).unwrap(), b"123");
    for (offset, len) in [(1, 4), (0, usize::MAX), (u64::MAX, 1)] {
        assert_fails(block_on(source.read("a", offset, len)), "out_of_range", &[]);
    }
    assert_fails(block_on(source.size("../a")), "invalid_name", &["../a"]);
}
