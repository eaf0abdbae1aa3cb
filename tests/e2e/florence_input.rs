//! Requests that Florence-2 refuses.

use std::process::Command;

use serde_json::Value;

use crate::command::{CAT, CPU, Expect, SOUND, TINY_FLORENCE2, ocellus};
use crate::florence::case;

fn ask(prompt: &str, flags: &[&str]) -> Command {
    let mut command = ocellus("run", TINY_FLORENCE2, CPU);
    command.args([prompt, "--image", CAT, "--max-new-tokens", "4"]).args(flags);
    command
}

#[test]
fn an_unknown_tag_lists_the_tasks() {
    for culprit in ["<DETECT>", "<OD>", "<CAPTION>", "<OCR_WITH_REGION>", "<REGION_TO_SEGMENTATION>"] {
        ask("<DETECT>", &[]).assert_refused(culprit);
    }
}

#[test]
fn a_task_with_input_that_it_does_not_take_or_without_what_it_needs() {
    ask("<OD> a cat", &[]).assert_refused("<OD>");
    ask("<OPEN_VOCABULARY_DETECTION>", &[]).assert_refused("<OPEN_VOCABULARY_DETECTION>");
    ask("<REGION_TO_OCR>", &[]).assert_refused("region");
}

#[test]
fn a_region_that_cannot_be_used() {
    for region in ["1,2,3", "1,2,3,4,5", "a,b,c,d", "30,10,20,40", "10,10,nan,40", "500,10,600,40"] {
        ask("<REGION_TO_OCR>", &["--region", region]).assert_refused("region");
    }
    for prompt in ["<OD>", "What is this?", "<REGION_TO_OCR><loc_1><loc_2><loc_3><loc_4>"] {
        ask(prompt, &["--region", "10,20,30,40"]).assert_refused("region");
    }
}

#[test]
fn a_region_past_the_top_left_corner_is_cut_there() {
    let prompt = |region| ask("<REGION_TO_OCR>", &["--region", region]).json::<Value>()["prompt_token_ids"].take();
    assert_eq!(prompt("-10,-5,50,20"), prompt("0,0,50,20"));
    assert_ne!(prompt("-10,-5,50,20"), prompt("10,5,50,20"));
}

#[test]
fn anything_but_one_image_and_text() {
    ocellus("run", TINY_FLORENCE2, CPU).arg("<OD>").assert_refused("image");
    ask("<OD>", &["--image", CAT]).assert_refused("one image");
    ask("<OD>", &["--system", "Be brief."]).assert_refused("system");
    ask("<OD>", &["--audio", SOUND]).assert_refused("audio");
    ask("<OD>", &["--video", "tests/fixtures/videos/pan.mp4"]).assert_refused("video");
}

/// The limit of 140 positions counts the image's.
#[test]
fn a_source_one_token_past_the_limit() {
    let mut case = case("source-at-limit");
    assert_eq!(case.expected.prompt_token_ids.len(), 140);
    case.request.prompt.push('7');
    for number in ["140", "141"] {
        case.command(CPU).assert_refused(number);
    }
}

#[test]
fn a_start_token_outside_the_vocabulary() {
    ask("<OD>", &["--decoder-start-token-id", "1450"]).assert_refused("decoder-start-token-id");
}
