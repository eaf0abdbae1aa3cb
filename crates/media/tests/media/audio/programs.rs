//! Pipes, file names, and how ffmpeg is run.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::thread;

use ocellus_media::Audio;

use super::{folder, medium, mono, open};
use crate::folder::is_inner;
use crate::read;

const TONE: &str = "-f lavfi -i sine=d=1:r=16000";

#[test]
fn a_missing_ffmpeg_is_explained_and_needed_only_for_other_codecs() {
    if is_inner(|folder, test| {
        folder.make("a.opus", TONE);
        folder.make("a.mp3", TONE);
        test.env("PATH", &folder.0);
    }) {
        let message = Audio::open("a.opus").unwrap_err().to_string();
        assert!(message.contains("Opus audio needs ffmpeg") && message.contains("apt install ffmpeg"), "{message}");
        assert_eq!(open("a.mp3".as_ref()).seconds(), 1.0);
    }
}

#[test]
fn an_ffmpeg_that_stops_halfway_is_an_error() {
    let script = r"#!/bin/sh
        printf '.snd\0\0\0\30\377\377\377\377\0\0\0\6\0\0\76\200\0\0\0\1\0\0\0\0\0\0'; exit 1";
    if is_inner(|folder, test| {
        folder.make("a.opus", TONE);
        fs::set_permissions(folder.write("ffmpeg", script), fs::Permissions::from_mode(0o755)).unwrap();
        test.env("PATH", &folder.0);
    }) {
        assert!(Audio::open("a.opus").unwrap_err().to_string().contains("ffmpeg stopped early"));
    }
}

#[test]
fn a_file_name_is_only_a_name() {
    if is_inner(|folder, _| _ = folder.make("a.aiff", TONE)) {
        let mut name = OsStr::new("a.aiff");
        let texts = ["-", "-y.opus", "pipe:0", "concat:a|b", "a%d.m3u8", "$(touch x); 'a' \"b\"\n", "звук 音"];
        let not_unicode = cfg!(target_os = "linux").then_some(OsStr::from_bytes(b"\xff.ogg"));
        for next in texts.map(OsStr::new).into_iter().chain(not_unicode) {
            fs::rename(name, next).unwrap();
            assert_eq!(open(next.as_ref()).seconds(), 1.0);
            name = next;
        }
        assert_eq!(fs::read_dir(".").unwrap().count(), 1);
    }
}

#[test]
fn a_pipe_is_read_like_a_file_and_leaves_nothing_behind() {
    if is_inner(|folder, test| _ = test.env("TMPDIR", &folder.0)) {
        let folder = folder();
        let pipe = folder.0.join("pipe");
        assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
        for (name, options) in [("a.wav", "-seekable 0"), ("a.m4a", "-c:a alac"), ("a.aiff", "")] {
            let bytes = read(&folder.make(name, &format!("-i in.wav {options}")));
            thread::scope(|scope| {
                scope.spawn(|| fs::write(&pipe, bytes).unwrap());
                assert_eq!(open(&pipe), mono(&medium()), "{name}");
            });
        }
        assert!(Audio::open("/dev/zero").unwrap_err().to_string().contains("not a recognised audio file"));
        drop(folder);
        assert_eq!(fs::read_dir(".").unwrap().count(), 0);
    }
}

#[test]
fn standard_input_may_be_a_file_that_ffmpeg_reads() {
    if is_inner(|folder, test| _ = test.stdin(File::open(folder.make("a.aiff", TONE)).unwrap())) {
        assert_eq!(open("/dev/stdin".as_ref()).seconds(), 1.0);
    }
}
