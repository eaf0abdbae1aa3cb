//! The targets that need no GPU library. The other two are in `crates/cli/src/properties`.

mod answers;
mod checkpoints;
mod ffprobe;
mod headers;
mod hub;
mod pictures;
mod sounds;
mod tokenizer;

use std::sync::Once;

use ocellus_fuzz::{Parser, check, faults, texts};
use ocellus_media::MediaLimits;
use tempfile::NamedTempFile;

/// Small, so that no accepted input takes long.
const LIMITS: MediaLimits = MediaLimits { megapixels: 1, audio_seconds: 20, video_seconds: 20 };

#[test]
fn checkpoints() {
    use checkpoints::{FILE, HEADER, INDEX, TEXT};
    use headers::{ETAG, PAUSE, RANGE};
    use tokenizer::TOKENIZER;
    check("checkpoints", &[FILE, HEADER, INDEX, TEXT, TOKENIZER, hub::ID, hub::REDIRECT, ETAG, RANGE, PAUSE]);
}

#[test]
fn pictures() {
    hide_ffmpeg();
    check("pictures", &[pictures::IMAGE, pictures::VIDEO, ffprobe::REPORT]);
}

#[test]
fn sounds() {
    hide_ffmpeg();
    check("sounds", &[sounds::SOUND, sounds::OGG, sounds::WAV]);
}

#[test]
fn answers() {
    check("answers", &[answers::FLORENCE, answers::QUESTION, answers::QWEN, answers::PROCESSOR]);
}

#[test]
fn planted_faults_are_reported_once_with_their_seeds() {
    let planted = |property: fn(&[u8]) -> Option<()>| {
        faults("planted", &[Parser { name: "planted", seeds: || texts(&["abcdefgh"]), rounds: 200, property }])
    };
    let is_one = |faults: &[String], mark: &str| matches!(faults, [fault] if fault.contains(mark));
    let panics = planted(|input| (input[3] > 0).then_some(()));
    assert!(is_one(&panics, "planted, seed "), "{panics:?}");
    let refuses = planted(|_| None);
    assert!(is_one(&refuses, "accepted no mutation"), "{refuses:?}");
    let allocates = planted(|input| {
        std::hint::black_box(Vec::<u8>::with_capacity(if input.len() < 4 { (1 << 30) + 1 } else { 1 }));
        Some(())
    });
    assert!(is_one(&allocates, "bytes in one block"), "{allocates:?}");
}

/// What our parsers let through then ends at once with `FfmpegMissing`.
fn hide_ffmpeg() {
    static ONCE: Once = Once::new();
    // SAFETY: these tests read the environment only through std, which locks it.
    ONCE.call_once(|| unsafe { std::env::set_var("PATH", ocellus_fuzz::root().join("fuzz/seeds")) });
}

fn file_of(bytes: &[u8]) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(file.path(), bytes).unwrap();
    file
}

/// The seeds of which `input` is a part that was cut short.
fn wholes<'a>(input: &'a [u8], seeds: &'a [Vec<u8>]) -> impl Iterator<Item = &'a Vec<u8>> {
    seeds.iter().filter(move |seed| seed.len() > input.len() && seed.starts_with(input))
}
