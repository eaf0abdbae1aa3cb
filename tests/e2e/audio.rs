//! `--audio`: the containers that it reads, and the sounds that it refuses.

use std::fs;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::audio_file::{RATE, WavFile, samples_of};
use crate::cases::Case;
use crate::command::{CAT, CPU, Expect, SOUND, TINY_GEMMA4, TINY_LLAMA, TINY_QWEN2_VL, TINY_SMOLVLM, ask, root};
use crate::comparison::assert_agrees;
use crate::gemma::case;

/// The recorded case, with its sound converted by ffmpeg into a file of `folder`.
fn converted(folder: &TempDir, file: &str, settings: &str) -> Case {
    let mut case = case("gemma4-audio-medium");
    let path = folder.path().join(file).to_str().unwrap().to_owned();
    let mut ffmpeg = Command::new("ffmpeg");
    ffmpeg.current_dir(root()).args(["-nostdin", "-v", "error", "-i", &case.request.media[0].path]);
    ffmpeg.args(settings.split_whitespace()).arg(&path).stdout_text();
    case.name = file.to_owned();
    case.request.media[0].path = path;
    case
}

fn ask_about(model: &str, sound: &str) -> Command {
    let mut command = ask(model);
    command.args(["--max-new-tokens", "1", "--audio", sound]);
    command
}

#[test]
fn lossless_files_give_the_recorded_answer_without_ffmpeg() {
    let folder = TempDir::new().unwrap();
    let files = [
        ("24-bit.wav", "-c:a pcm_s24le"),
        ("float.wav", "-c:a pcm_f32le"),
        ("stereo.wav", "-af pan=stereo|c0=c0|c1=c0"),
        ("sound.flac", ""),
        ("flac-by-content.mp3", "-f flac"),
        ("alac.m4a", "-c:a alac"),
    ];
    for (file, settings) in files {
        let case = converted(&folder, file, settings);
        assert_agrees(&case, case.command(CPU).env("PATH", ""));
    }
}

/// Their samples differ from the original's, so only their length in tokens can be compared.
#[test]
fn lossy_and_resampled_files_keep_their_length_without_ffmpeg() {
    let folder = TempDir::new().unwrap();
    let files = [
        ("8k.wav", "-ar 8000"),
        ("96k.flac", "-ar 96000 -ac 6"),
        ("sound.mp3", "-ar 44100 -ac 2"),
        ("vorbis.ogg", "-c:a libvorbis -ar 22050"),
        ("aac.m4a", "-c:a aac -ar 48000 -ac 2"),
    ];
    for (file, settings) in files {
        let case = converted(&folder, file, settings);
        let answer: Value = case.command(CPU).env("PATH", "").json();
        assert_eq!(answer["prompt_token_ids"], Value::from(case.expected.prompt_token_ids), "{file}");
    }
}

#[test]
fn other_codecs_go_through_ffmpeg() {
    let folder = TempDir::new().unwrap();
    let (aiff, opus) = (converted(&folder, "sound.aiff", ""), converted(&folder, "opus.ogg", "-c:a libopus"));
    assert_agrees(&aiff, &mut aiff.command(CPU));
    opus.command(CPU).env("PATH", "").assert_refused("install ffmpeg");
    let answer: Value = opus.command(CPU).json();
    assert_eq!(answer["prompt_token_ids"], Value::from(opus.expected.prompt_token_ids));
}

/// The tiny model takes 200 tokens of 40 ms.
#[test]
fn a_sound_past_the_limit_is_refused_with_the_remedy() {
    let speech = samples_of(SOUND).repeat(16);
    let [at_the_limit, past_it] = [8 * RATE, 8 * RATE + RATE / 10].map(|count| WavFile::new(&speech[..count]));
    assert_eq!(ask_about(TINY_GEMMA4, at_the_limit.path()).token_ids().len(), 1);
    for culprit in ["at most 8", "--audio-window"] {
        ask_about(TINY_GEMMA4, past_it.path()).assert_refused(culprit);
    }
}

#[test]
fn a_sound_shorter_than_one_frame() {
    ask_about(TINY_GEMMA4, WavFile::new(&samples_of(SOUND)[..100]).path()).assert_refused("short");
}

#[test]
fn a_sound_of_one_token_and_a_silent_one_are_answered() {
    for samples in [&samples_of(SOUND)[..200], &[0; RATE]] {
        let answer: Value = ask_about(TINY_GEMMA4, WavFile::new(samples).path()).arg("--logprobs").json();
        assert!(answer["logprobs"][0]["logprob"].is_f64(), "{answer}");
    }
}

#[test]
fn a_model_that_cannot_hear_names_those_that_can() {
    for model in [TINY_QWEN2_VL, TINY_SMOLVLM, TINY_LLAMA, "tests/fixtures/tiny-gemma4-dense"] {
        for family in ["Gemma 4", "Phi-4-multimodal"] {
            ask_about(model, SOUND).assert_refused(family);
        }
    }
}

#[test]
fn an_unreadable_file_is_named() {
    let folder = TempDir::new().unwrap();
    let written = |file: &str, content: &[u8]| {
        let path = folder.path().join(file);
        fs::write(&path, content).unwrap();
        path.to_str().unwrap().to_owned()
    };
    let flac = fs::read(&converted(&folder, "whole.flac", "").request.media[0].path).unwrap();
    let no_samples = WavFile::new(&[]);
    let paths = [
        "no-such-sound.wav",
        "tests/fixtures/sounds",
        "tests/fixtures/videos/pan.mp4",
        CAT,
        no_samples.path(),
        &written("empty.wav", b""),
        &written("words.mp3", b"These are words, and no sound."),
        &written("half.flac", &flac[..flac.len() / 2]),
    ];
    for path in paths {
        ask_about(TINY_GEMMA4, path).assert_refused(path);
    }
}
