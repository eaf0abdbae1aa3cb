//! Flags win over `--config`, which wins over the checkpoint's generation config, which wins over the defaults.

use std::mem;

use serde_json::{Value, json};

use crate::cases::Case;
use crate::checkpoint_copy::CheckpointCopy;
use crate::command::{CPU, Expect, TINY_LLAMA, ask, names, ocellus};
use crate::comparison::assert_agrees;
use crate::json_file::JsonFile;

/// The tiny Llama with these settings added to its generation config.
fn checkpoint_with(settings: Value) -> CheckpointCopy {
    let copy = CheckpointCopy::of(TINY_LLAMA);
    let Value::Object(settings) = settings else { panic!("{settings} is not an object") };
    copy.edit_json("generation_config.json", |config| config.as_object_mut().unwrap().extend(settings));
    copy
}

/// Expects the case's answer from a checkpoint, a config file and flags with these settings.
#[track_caller]
fn assert_layers_give(mut case: Case, checkpoint: Value, config: Value, flags: &[&str]) {
    let copy = checkpoint_with(checkpoint);
    case.model = copy.path().to_owned();
    assert_agrees(&case, case.command(CPU).args(JsonFile::new(config).as_config()).args(flags));
}

fn greedy() -> Case {
    Case::named("tiny", "llama-plain")
}

#[test]
fn every_control_means_the_same_in_a_config_file() {
    for mut case in Case::all("controls") {
        let config = JsonFile::new(Value::Object(mem::take(&mut case.request.options)));
        assert_agrees(&case, case.command(CPU).args(config.as_config()));
    }
}

#[test]
fn each_layer_overrides_those_below() {
    let copy = checkpoint_with(json!({"max_new_tokens": 5}));
    let config = JsonFile::new(json!({"max_new_tokens": 7}));
    let length = |flags: &[&[&str]]| ask(copy.path()).args(flags.concat()).token_ids().len();
    assert_eq!(length(&[]), 5);
    assert_eq!(length(&[&config.as_config()]), 7);
    assert_eq!(length(&[&["--max-new-tokens", "9"], &config.as_config()]), 9);
}

#[test]
fn layers_are_merged_option_by_option() {
    let mut case = Case::named("controls", "beams-repetition");
    let checkpoint = json!({"repetition_penalty": case.take("repetition_penalty"), "num_beams": 7});
    let config = json!({"num_beams": case.take("num_beams"), "max_new_tokens": 2});
    assert_layers_give(case, checkpoint, config, &[]);
}

#[test]
fn a_neutral_value_turns_an_inherited_option_off() {
    let checkpoint = json!({"repetition_penalty": 1.5, "num_beams": 3, "suppress_tokens": [292]});
    let config =
        json!({"repetition_penalty": 1.0, "suppress_tokens": [], "no_repeat_ngram_size": 2, "do_sample": true});
    let flags = ["--num-beams", "1", "--no-repeat-ngram-size", "0", "--no-do-sample"];
    assert_layers_give(greedy(), checkpoint, config, &flags);
}

#[test]
fn temperature_zero_ends_sampling_and_leaves_the_beams() {
    let mut case = Case::named("controls", "beams-2");
    let checkpoint = json!({"do_sample": true, "temperature": 5.0, "num_beams": case.take("num_beams")});
    assert_layers_give(case, checkpoint, json!({}), &["--temperature", "0"]);
}

/// transformers would not sample either.
#[test]
fn a_checkpoint_with_a_temperature_but_no_do_sample_is_greedy() {
    assert_layers_give(greedy(), json!({"temperature": 5.0}), json!({}), &[]);
}

#[test]
fn a_positive_temperature_starts_sampling_with_a_top_k_of_50() {
    let copy = checkpoint_with(json!({"do_sample": false, "max_new_tokens": 24}));
    let sample = |flags: &[&str]| ask(copy.path()).args(["--temperature", "9", "--seed", "1"]).args(flags).token_ids();
    let by_default = sample(&[]);
    assert_ne!(by_default, ask(copy.path()).token_ids());
    assert_eq!(by_default, sample(&["--top-k", "50"]));
    assert_ne!(by_default, sample(&["--top-k", "0"]));
}

#[test]
fn a_temperature_made_pointless_by_an_inherited_filter_is_noted() {
    for (filter, narrow, wide) in [("top_k", json!(1), "--top-k=40"), ("top_p", json!(0.001), "--top-p=0.9")] {
        let copy =
            checkpoint_with(json!({"do_sample": true, "temperature": 0.01, filter: narrow, "max_new_tokens": 2}));
        let notes = ask(copy.path()).args(["--temperature", "0.8"]).notes();
        assert!(names(&notes, "temperature") && names(&notes, filter), "{filter}: {notes}");
        for flags in [&[][..], &["--temperature", "0.8", wide]] {
            let notes = ask(copy.path()).args(flags).notes();
            assert!(!names(&notes, "temperature"), "{filter} with {flags:?}: {notes}");
        }
    }
}

#[test]
fn other_runtimes_names_for_stop_words_and_regex() {
    for alias in ["stop_strings", "stop"] {
        let mut case = Case::named("controls", "stop-word-across-tokens");
        let config = JsonFile::new(json!({alias: case.take("stop_words")}));
        assert_agrees(&case, case.command(CPU).args(config.as_config()));
    }
    let mut case = Case::named("controls", "choices-multi-byte");
    let choices: Vec<String> = serde_json::from_value(case.take("choices")).unwrap();
    assert_layers_give(case, json!({}), json!({"structured_outputs_regex": choices.join("|")}), &[]);
}

#[test]
fn a_list_of_ids_may_go_without_brackets() {
    let mut case = Case::named("controls", "suppression");
    let ids = case.take("suppress_tokens").to_string();
    assert_agrees(&case, case.command(CPU).args(["--suppress-tokens", ids.trim_matches(['[', ']'])]));
}

#[test]
fn config_json_holds_the_settings_only_where_there_is_no_generation_config() {
    let copy = CheckpointCopy::of(TINY_LLAMA);
    let (mut plain, mut beams) = (greedy(), Case::named("controls", "beams-2"));
    copy.configure("num_beams", beams.take("num_beams"));
    copy.configure("max_length", 20);
    (plain.model, beams.model) = (copy.path().to_owned(), copy.path().to_owned());
    assert_agrees(&plain, &mut plain.command(CPU));
    copy.remove("generation_config.json");
    assert_agrees(&beams, &mut beams.command(CPU));
}

#[test]
fn an_inherited_fault_names_its_source_and_the_flag_that_overrides_it() {
    for (settings, flag, neutral) in [
        (json!({"suppress_tokens": [9999]}), "--suppress-tokens", "[]"),
        (json!({"top_p": 7}), "--top-p", "1"),
        (json!({"penalty_alpha": 0.6}), "--penalty-alpha", "0"),
    ] {
        let (copy, config) = (checkpoint_with(settings.clone()), JsonFile::new(settings.clone()));
        for culprit in ["in generation_config.json", flag] {
            ask(copy.path()).assert_refused(culprit);
        }
        for culprit in ["in the config", flag] {
            ask(TINY_LLAMA).args(config.as_config()).assert_refused(culprit);
        }
        assert_layers_give(greedy(), settings.clone(), settings, &[flag, neutral]);
    }
}

#[test]
fn a_flag_turns_a_configs_logprobs_off() {
    let config = JsonFile::new(json!({"logprobs": true, "top_logprobs": 2, "max_new_tokens": 1}));
    let answer = |flags: &[&str]| ask(TINY_LLAMA).args(config.as_config()).args(flags).json::<Value>();
    assert_eq!(answer(&[])["logprobs"][0]["top"].as_array().unwrap().len(), 2);
    assert_eq!(answer(&["--no-logprobs"])["logprobs"], Value::Null);
}

#[test]
fn ms_swift_arguments_give_the_system_prompt_and_may_say_where_to_run() {
    let config = json!({"system": "Answer in one sentence.", "stream": true, "infer_backend": "pt", "lora_rank": 8});
    let (config, case) = (JsonFile::new(config), Case::named("tiny", "llama-system"));
    let mut command = ocellus("run", TINY_LLAMA, CPU);
    command.args(["Tell me a story about the sea.", "--max-new-tokens", "12"]).args(config.as_config());
    assert_agrees(&case, &mut command);
}
