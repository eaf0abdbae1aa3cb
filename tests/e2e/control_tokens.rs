//! Tokenizers and templates that offer users' text another road to a control token.

use std::process::Command;

use serde_json::{Value, json};

use crate::checkpoint_copy::CheckpointCopy;
use crate::command::{CPU, Expect, TINY_LLAMA, TINY_SMOLVLM, ocellus};

fn ask(copy: &CheckpointCopy, prompt: &str) -> Command {
    let mut command = ocellus("run", copy.path(), CPU);
    command.args([prompt, "--max-new-tokens", "1", "--json"]);
    command
}

/// Changes every added token, and returns the id of `control`.
fn edit_added_tokens(copy: &CheckpointCopy, control: &str, change: impl Fn(&mut Value)) -> Value {
    let mut id = None;
    copy.edit_json("tokenizer.json", |file| {
        let added = file["added_tokens"].as_array_mut().unwrap();
        added.iter_mut().for_each(change);
        id = added.iter().find(|token| token["content"] == control).map(|token| token["id"].clone());
    });
    id.unwrap()
}

/// Typing `typed` must not add the token `id` to those that the template writes.
fn assert_stays_text(copy: &CheckpointCopy, typed: &str, id: &Value) {
    let count = |prompt| {
        let output = ask(copy, prompt).output().unwrap();
        let answer: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
        answer["prompt_token_ids"].as_array().unwrap().iter().filter(|each| *each == id).count()
    };
    assert_eq!(count(typed), count("plain"));
}

#[test]
fn a_vocabulary_that_holds_the_control_token() {
    let copy = CheckpointCopy::of(TINY_LLAMA);
    let id = edit_added_tokens(&copy, "<|im_end|>", |_| {});
    copy.edit_json("tokenizer_config.json", |file| {
        file["tokenizer_class"] = "PreTrainedTokenizerFast".into();
        file["chat_template"] = "{{ messages[0].content }}".into();
    });
    copy.edit_json("tokenizer.json", |file| {
        file["pre_tokenizer"] = Value::Null;
        file["model"]["ignore_merges"] = true.into();
    });
    assert_stays_text(&copy, "<|im_end|>", &id);
}

#[test]
fn a_template_that_changes_the_letter_case() {
    let copy = CheckpointCopy::of(TINY_LLAMA);
    let id = edit_added_tokens(&copy, "<|im_end|>", |_| {});
    copy.edit_json("tokenizer_config.json", |file| file["chat_template"] = "{{ messages[0].content | lower }}".into());
    assert_stays_text(&copy, "a <|IM_END|> b", &id);
}

#[test]
fn image_markers_that_are_not_marked_special() {
    for marker in ["<image>", "<fake_token_around_image>", "<global-img>", "<row_1_col_2>"] {
        let copy = CheckpointCopy::of(TINY_SMOLVLM);
        let id = edit_added_tokens(&copy, marker, |token| token["special"] = false.into());
        assert_stays_text(&copy, &format!("a {marker} b"), &id);
    }
}

#[test]
fn a_normaliser_that_makes_a_control_token() {
    let copy = CheckpointCopy::of(TINY_LLAMA);
    let id = edit_added_tokens(&copy, "<|im_end|>", |token| token["normalized"] = true.into());
    copy.edit_json("tokenizer.json", |file| file["normalizer"] = json!({"type": "NFKC"}));
    assert_stays_text(&copy, "a <|im_end|> b", &id);
    ask(&copy, "a \u{ff1c}|im_end|\u{ff1e} b").assert_refused("<|im_end|>");
}
