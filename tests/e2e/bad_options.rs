//! No setting is silently ignored: it takes effect, is neutral, gets a note, or is refused by name.

use serde_json::{Value, json};

use crate::cases::Case;
use crate::checkpoint_copy::CheckpointCopy;
use crate::command::{CPU, Expect, TINY_LLAMA, TINY_SMOLVLM, ask, names};
use crate::comparison::assert_agrees;
use crate::json_file::JsonFile;

fn unsupported() -> [(&'static str, Value); 5] {
    [
        ("penalty_alpha", json!(0.6)),
        ("dola_layers", json!("high")),
        ("num_beam_groups", json!(2)),
        ("guidance_scale", json!(1.5)),
        ("watermarking_config", json!({"greenlist_ratio": 0.25, "bias": 2.0})),
    ]
}

#[test]
fn a_method_that_we_lack_in_a_config_file() {
    for (name, value) in unsupported() {
        ask(TINY_LLAMA).args(JsonFile::new(json!({name: value})).as_config()).assert_refused(name);
    }
}

#[test]
fn a_method_that_we_lack_in_the_checkpoint() {
    for (name, value) in unsupported() {
        let copy = CheckpointCopy::of(TINY_LLAMA);
        copy.edit_json("generation_config.json", |config| config[name] = value);
        ask(copy.path()).assert_refused(name);
    }
}

#[test]
fn neutral_values_change_nothing() {
    let config = JsonFile::new(json!({
        "penalty_alpha": 0.0, "dola_layers": null, "num_beam_groups": 1, "diversity_penalty": 0.0,
        "guidance_scale": 1.0, "watermarking_config": null, "token_healing": false, "force_words_ids": null,
        "repetition_penalty": 1.0, "no_repeat_ngram_size": 0, "min_length": 0, "epsilon_cutoff": 0.0, "typical_p": 1.0,
        "max_time": null, "stop_strings": null, "use_cache": true, "output_scores": false, "pad_token_id": 0,
        "cache_implementation": "hybrid", "_from_model_config": true, "transformers_version": "4.46.0",
    }));
    let case = Case::named("tiny", "llama-plain");
    assert_agrees(&case, case.command(CPU).args(config.as_config()));
}

#[test]
fn a_mistake_in_a_config_file() {
    let mistakes =
        [("temprature", json!(0.7)), ("top_p", json!(1.5)), ("num_beams", json!("many")), ("top_k", json!(-3))];
    for (name, value) in mistakes {
        ask(TINY_LLAMA).args(JsonFile::new(json!({name: value})).as_config()).assert_refused(name);
    }
}

#[test]
fn a_config_file_that_is_missing_or_not_an_object() {
    let [broken, list] = ["{\"top_k\": ", "[1, 2]"].map(JsonFile::new);
    for path in ["no-such-config.json", broken.path(), list.path()] {
        ask(TINY_LLAMA).args(["--config", path]).assert_refused(path);
    }
}

#[test]
fn a_value_out_of_range() {
    let settings = [
        ("temperature", "-1"),
        ("temperature", "NaN"),
        ("temperature", "inf"),
        ("top-p", "1.5"),
        ("top-p", "-0.1"),
        ("top-k", "-3"),
        ("min-p", "1.1"),
        ("typical-p", "0"),
        ("epsilon-cutoff", "1.5"),
        ("eta-cutoff", "-0.1"),
        ("seed", "-1"),
        ("repetition-penalty", "0"),
        ("encoder-repetition-penalty", "-1"),
        ("presence-penalty", "2.5"),
        ("frequency-penalty", "-2.5"),
        ("no-repeat-ngram-size", "-1"),
        ("max-new-tokens", "0"),
        ("max-length", "3"),
        ("max-time", "-1"),
        ("exponential-decay-length-penalty", "[4]"),
        ("num-beams", "0"),
        ("num-return-sequences", "0"),
        ("length-penalty", "NaN"),
        ("early-stopping", "sometimes"),
        ("stop-words", ""),
        ("suppress-tokens", "one"),
        ("bad-words-ids", "[[]]"),
        ("bad-words-ids", "[[459]]"),
        ("sequence-bias", "[[[459],1.0]]"),
        ("forced-eos-token-id", "459"),
        ("max-image-tokens", "-1"),
        ("max-pixels", "0"),
        ("top-logprobs", "-1"),
    ];
    for (flag, value) in settings {
        ask(TINY_SMOLVLM).args(["--logprobs", &format!("--{flag}={value}")]).assert_refused(flag);
    }
}

#[test]
fn a_refusal_gives_the_range() {
    for (flag, value, bounds) in [("--top-p", "7", ["0", "1"]), ("--presence-penalty", "7", ["-2", " 2"])] {
        for bound in bounds {
            ask(TINY_LLAMA).args([flag, value]).assert_refused(bound);
        }
    }
}

#[test]
fn options_that_contradict_each_other() {
    let settings = [
        ("--json --top-logprobs 5", "--logprobs"),
        ("--num-return-sequences 2", "num-return-sequences"),
        ("--num-return-sequences 3 --num-beams 2", "num-return-sequences"),
        ("--min-pixels 9000 --max-pixels 4000", "min-pixels"),
    ];
    for (flags, culprit) in settings {
        ask(TINY_SMOLVLM).args(flags.split(' ')).assert_refused(culprit);
    }
}

#[test]
fn an_option_that_cannot_take_effect_is_noted() {
    let settings = [
        ("--prompt-lookup-num-tokens 4 --num-beams 2", "prompt-lookup-num-tokens"),
        ("--length-penalty 2", "length-penalty"),
        ("--min-p 0.1 --no-do-sample", "min-p"),
    ];
    for (flags, idle) in settings {
        let notes = ask(TINY_LLAMA).args(["--max-new-tokens", "2"]).args(flags.split(' ')).notes();
        assert!(names(&notes, idle), "{flags}: {notes}");
    }
}

#[test]
fn a_config_that_loads_adapters_or_contradicts_itself() {
    for (config, culprit) in [
        (json!({"lora_modules": ["a=b"]}), "lora_modules"),
        (json!({"max_tokens": 3, "max_new_tokens": 4}), "max_tokens"),
    ] {
        ask(TINY_LLAMA).args(JsonFile::new(config).as_config()).assert_refused(culprit);
    }
}

#[test]
fn a_setting_that_another_makes_idle_is_noted() {
    let narrow = JsonFile::new(json!({"do_sample": true, "top_p": 0.001}));
    let cases: [(&str, &[&str]); 4] = [
        ("do_sample", &["--do-sample", "--temperature", "0"]),
        ("min_length", &["--min-new-tokens", "1", "--min-length", "100"]),
        ("max_image_tokens", &["--max-image-tokens", "3"]),
        ("min_p", &[&["--min-p", "0.1"][..], &narrow.as_config()].concat()),
    ];
    for (name, flags) in cases {
        let notes = ask(TINY_LLAMA).args(["--max-new-tokens", "2"]).args(flags).notes();
        assert!(names(&notes, name), "{flags:?}: {notes}");
    }
}
