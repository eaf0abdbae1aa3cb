//! Input and options that Gemma 4 refuses, and `--inputs`.

use std::process::Command;

use crate::command::{CAT, CPU, Expect, SOUND, TINY_GEMMA4, ask};
use crate::comparison::assert_agrees;
use crate::gemma::case;

const MP4: &str = "tests/fixtures/videos/pan.mp4";

fn ask_with(arguments: &[&str]) -> Command {
    let mut command = ask(TINY_GEMMA4);
    command.args(arguments);
    command
}

#[test]
fn a_budget_that_the_model_does_not_have() {
    for budget in ["0", "100", "2240"] {
        ask_with(&["--image", CAT, "--max-soft-tokens", budget]).assert_refused("max-soft-tokens");
    }
}

/// At the default budget it is 501 patches high, and the tiny tower has 214 positions.
#[test]
fn an_image_longer_than_the_towers_positions() {
    ask_with(&["--image", "tests/fixtures/images/1x100.png"]).assert_refused("positions");
}

#[test]
fn more_frames_than_the_video_has() {
    ask_with(&["--video", MP4, "--num-frames", "24"]).assert_refused("23");
}

#[test]
fn named_inputs_give_the_same_answers() {
    let requests = [
        ("gemma4-text", "text"),
        ("gemma4-few-image-tokens", "text,image"),
        ("gemma4-audio-short", "audio,text"),
        ("gemma4-video-fps", "text,video"),
    ];
    for (name, inputs) in requests {
        let case = case(name);
        assert_agrees(&case, case.command(CPU).args(["--inputs", inputs]));
    }
}

#[test]
fn an_input_that_was_not_named() {
    let requests = [("text,image", "--audio", SOUND), ("text,audio", "--image", CAT), ("text,image", "--video", MP4)];
    for (inputs, flag, path) in requests {
        for culprit in ["inputs", &flag[2..]] {
            ask_with(&["--inputs", inputs, flag, path]).assert_refused(culprit);
        }
    }
}

#[test]
fn an_unknown_kind_of_input() {
    ask_with(&["--inputs", "text,smell"]).assert_refused("smell");
}
