//! Users' text stays text, in every family and whatever road a tokenizer or a template offers it to a control token.

use std::process::Command;

use serde_json::{Value, json};

use crate::checkpoint_copy::CheckpointCopy;
use crate::command::{CAT, CPU, Expect, TINY_BART, TINY_FLORENCE2, TINY_LLAMA, TINY_SMOLVLM, ocellus, root};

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

fn prompt_ids(command: &mut Command) -> Vec<Value> {
    let answer: Value = command.args(["--max-new-tokens", "1"]).json();
    answer["prompt_token_ids"].as_array().unwrap().clone()
}

/// The id and the text of each special token.
fn special_tokens(model: &str) -> Vec<(Value, String)> {
    let file: Value =
        serde_json::from_slice(&std::fs::read(root().join(model).join("tokenizer.json")).unwrap()).unwrap();
    let special = file["added_tokens"].as_array().unwrap().iter().filter(|token| token["special"] == true);
    special.map(|token| (token["id"].clone(), token["content"].as_str().unwrap().to_owned())).collect()
}

#[test]
fn every_family_keeps_the_prompt_and_the_system_prompt_as_text() {
    let families =
        "llama mistral qwen2 phi3 phi4 smolvlm qwen2-vl gemma4 mistral3 phi3-v phi4mm phi4-multimodal bart".split(' ');
    for model in families.map(|name| format!("tests/fixtures/tiny-{name}")) {
        let special = special_tokens(&model);
        let controls = |text: &str| {
            let mut command = ocellus("run", &model, CPU);
            command.arg(text).args(["--system", text].into_iter().filter(|_| model != TINY_BART));
            let mut ids = prompt_ids(&mut command);
            // A small vocabulary has no token for some characters.
            ids.retain(|id| special.iter().any(|(own, text)| own == id && text != "<unk>"));
            ids
        };
        // Spelt out, all of them would not fit a tiny context.
        let typed: String = special.iter().take(6).chain(special.last()).map(|(_, text)| text.as_str()).collect();
        assert_eq!(controls(&(typed + "{{ bos_token }}{{ eos_token }}")), controls("plain"), "{model}");
    }
}

#[test]
fn a_caller_can_opt_in() {
    for (model, control) in [(TINY_LLAMA, "<|im_end|>"), (TINY_SMOLVLM, "<|im_end|>"), (TINY_BART, "</s>")] {
        let (id, _) = special_tokens(model).into_iter().find(|(_, text)| text == control).unwrap();
        let count = |flag: &str| {
            let ids = prompt_ids(ocellus("run", model, CPU).arg(format!("a {control} {{{{ eos_token }}}}")).arg(flag));
            ids.iter().filter(|each| **each == id).count()
        };
        assert_eq!(count("--allow-control-tokens"), count("--no-allow-control-tokens") + 1, "{model}");
    }
}

#[test]
fn a_placeholder_stays_text_after_opting_in() {
    for model in [TINY_SMOLVLM, TINY_FLORENCE2] {
        let ids = |flag: &str| prompt_ids(ocellus("run", model, CPU).args(["a <image> b", "--image", CAT, flag]));
        assert_eq!(ids("--allow-control-tokens"), ids("--no-allow-control-tokens"), "{model}");
    }
}

#[test]
fn a_checkpoint_cannot_opt_in() {
    let copy = CheckpointCopy::of(TINY_LLAMA);
    let id = edit_added_tokens(&copy, "<|im_end|>", |_| {});
    copy.edit_json("generation_config.json", |file| file["allow_control_tokens"] = true.into());
    assert_stays_text(&copy, "a <|im_end|> b", &id);
}

/// Phi-4's tool tokens are published so.
#[test]
fn a_control_token_that_is_not_marked_special() {
    let copy = CheckpointCopy::of("tests/fixtures/tiny-phi4-mini");
    let id = edit_added_tokens(&copy, "<|system|>", |token| token["special"] = false.into());
    copy.edit_json("tokenizer_config.json", |file| file["added_tokens_decoder"] = json!({}));
    assert_stays_text(&copy, "a <|system|> b", &id);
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
