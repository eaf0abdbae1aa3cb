//! Images and videos that Qwen2-VL warns of or refuses.

use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::checkpoint_copy::CheckpointCopy;
use crate::command::{CAT, Expect, TINY_LLAMA, TINY_QWEN2_VL, TINY_SMOLVLM, ask, names};

const MP4: &str = "tests/fixtures/videos/pan.mp4";
const IMAGE_TOKEN: u64 = 425;

fn ask_about_video(model: &str) -> Command {
    let mut command = ask(model);
    command.args(["--video", MP4]);
    command
}

#[test]
fn an_image_of_many_tokens_is_noted() {
    let copy = CheckpointCopy::of(TINY_QWEN2_VL);
    copy.configure("max_position_embeddings", 2048);
    let enlarged = |more: &[&str]| {
        let mut command = ask(copy.path());
        command.args(["--image", CAT, "--max-new-tokens", "1", "--min-pixels", "810000", "--max-pixels", "900000"]);
        command.args(more);
        command
    };
    let answer: Value = enlarged(&[]).json();
    let count = answer["prompt_token_ids"].as_array().unwrap().iter().filter(|&id| *id == IMAGE_TOKEN).count();
    assert!(count > 1024, "the image became only {count} tokens");

    let notes = enlarged(&[]).notes().replace(',', "");
    assert!(names(&notes, &count.to_string()) && names(&notes, "max-image-tokens"), "{notes}");
    let notes = enlarged(&["--max-image-tokens", "100"]).notes();
    assert!(!names(&notes, "max-image-tokens"), "{notes}");
}

#[test]
fn an_aspect_ratio_over_200() {
    let folder = TempDir::new().unwrap();
    let strip = |width: u16| {
        let path = folder.path().join("strip.bmp");
        std::fs::write(&path, black_bmp_row(width)).unwrap();
        let mut command = ask(TINY_QWEN2_VL);
        command.args(["--max-new-tokens", "1", "--image"]).arg(path);
        command
    };
    assert_eq!(strip(200).token_ids().len(), 1);
    strip(201).assert_refused("200");
}

/// A BMP file one pixel high.
fn black_bmp_row(width: u16) -> Vec<u8> {
    const HEADERS: u32 = 54;
    let row = (3 * u32::from(width)).next_multiple_of(4);
    let one_plane_of_24_bits = 1 | 24 << 16;
    let fields = [HEADERS + row, 0, HEADERS, 40, width.into(), 1, one_plane_of_24_bits];
    let mut file: Vec<u8> = b"BM".iter().copied().chain(fields.into_iter().flat_map(u32::to_le_bytes)).collect();
    file.resize((HEADERS + row) as usize, 0);
    file
}

#[test]
fn a_missing_ffmpeg() {
    ask_about_video(TINY_QWEN2_VL).env("PATH", "").assert_refused("install ffmpeg");
}

#[test]
fn a_missing_video() {
    ask(TINY_QWEN2_VL).args(["--video", "no-such-film.mp4"]).assert_refused("no-such-film.mp4");
}

#[test]
fn a_picture_given_as_a_video() {
    ask(TINY_QWEN2_VL).args(["--video", CAT]).assert_refused(CAT);
}

#[test]
fn a_video_for_a_model_without_video() {
    for model in [TINY_LLAMA, TINY_SMOLVLM, "tests/fixtures/tiny-mistral3"] {
        ask_about_video(model).assert_refused("video");
    }
}

#[test]
fn a_frame_rate_together_with_a_frame_count() {
    for culprit in ["fps", "num-frames"] {
        ask_about_video(TINY_QWEN2_VL).args(["--fps", "2", "--num-frames", "4"]).assert_refused(culprit);
    }
}

#[test]
fn a_frame_rate_or_count_that_gives_no_frames() {
    for flag in ["fps", "num-frames"] {
        ask_about_video(TINY_QWEN2_VL).arg(format!("--{flag}=0")).assert_refused(flag);
    }
}

#[test]
fn more_frames_than_the_video_has() {
    ask_about_video(TINY_QWEN2_VL).args(["--num-frames", "40"]).assert_refused("23");
}

/// Eleven pairs of frames, each of over a hundred tokens.
#[test]
fn a_video_too_long_for_the_context() {
    let flags = ["--fps", "5", "--min-pixels", "90000", "--max-pixels", "100000"];
    ask_about_video(TINY_QWEN2_VL).args(flags).assert_refused("1024");
}
