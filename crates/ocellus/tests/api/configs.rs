//! Other runtimes' configs. The published files live outside the repository, so the tests of those run only when
//! `OCELLUS_SHARED` names the folder that holds `configs` and `checkpoints`.

use std::path::{Path, PathBuf};

use ocellus::{Answer, Config, DeviceChoice, FinishReason, Options};
use serde_json::{Value, json};

use crate::harness::{Subject, stream};
use crate::{TINY_LLAMA, read, read_json};

const MINDSPEED: &str = "configs/qwen2vl-mindspeed.json";
const GENAI: &str = "configs/gemma4-genai_config.json";

fn shared() -> Option<PathBuf> {
    std::env::var_os("OCELLUS_SHARED").map(PathBuf::from)
}

fn parse(file: &Path) -> Config {
    Config::parse(&read(file)).unwrap_or_else(|error| panic!("{}: {error}", file.display()))
}

/// The paths of the fields that differ, sorted.
fn differing(shared: &Path, config: &str, checkpoint: &str) -> Vec<String> {
    let checkpoint = read_json(&shared.join("checkpoints").join(checkpoint).join("config.json"));
    let path = |entry: &String| entry.chars().take_while(|c| c.is_alphanumeric() || "._".contains(*c)).collect();
    let mut paths: Vec<String> = parse(&shared.join(config)).differences(&checkpoint).iter().map(path).collect();
    paths.sort();
    paths
}

#[test]
fn mindspeed_gives_its_settings_model_prompt_and_image() {
    let Some(shared) = shared() else { return };
    let Config { options, model, prompt, images, .. } = parse(&shared.join(MINDSPEED));
    assert_eq!(model.as_deref(), Some("ckpt/hf_path/Qwen2-VL-7B-Instruct"));
    assert_eq!(prompt.as_deref(), Some("Describe this image and keep it within 100 words."));
    assert_eq!(images, ["examples/qwen2vl/demo.jpeg"]);
    assert_eq!((options.min_pixels, options.max_pixels), (Some(1_003_520), Some(12_845_056)));
    assert_eq!(options.max_new_tokens, Some(256));
    assert_eq!((options.temperature, options.top_k, options.top_p), (Some(0.01), Some(1), Some(0.001)));
}

#[test]
fn mindspeed_describes_the_7b_model_and_not_the_2b() {
    let Some(shared) = shared() else { return };
    assert_eq!(differing(&shared, MINDSPEED, "Qwen--Qwen2-VL-7B-Instruct"), [""; 0]);
    let expected = [
        "image_encoder.vision_encoder.llm_hidden_size",
        "image_encoder.vision_projector.hidden_size",
        "text_decoder.ffn_hidden_size",
        "text_decoder.hidden_size",
        "text_decoder.num_attention_heads",
        "text_decoder.num_query_groups",
        "text_decoder.untie_embeddings_and_output_weights",
        "text_decoder.vocab_size",
    ];
    assert_eq!(differing(&shared, MINDSPEED, "Qwen--Qwen2-VL-2B-Instruct"), expected);
}

#[test]
fn genai_gives_its_settings() {
    let Some(shared) = shared() else { return };
    let Config { options, prompt, images, .. } = parse(&shared.join(GENAI));
    assert_eq!((prompt, images.len()), (None, 0));
    assert_eq!((options.max_length, options.max_new_tokens), (Some(131_072), None));
    assert_eq!((options.do_sample, options.top_k, options.top_p), (Some(true), Some(1), Some(1.0)));
}

#[test]
fn genai_describes_the_e2b_model_and_not_the_e4b() {
    let Some(shared) = shared() else { return };
    assert_eq!(differing(&shared, GENAI, "google--gemma-4-E2B-it"), [""; 0]);
    let expected =
        ["model.decoder.hidden_size", "model.decoder.num_hidden_layers", "model.decoder.num_key_value_heads"];
    assert_eq!(differing(&shared, GENAI, "google--gemma-4-E4B-it"), expected);
}

#[test]
fn every_published_generation_config_is_read() {
    let Some(shared) = shared() else { return };
    let folders = shared.join("checkpoints").read_dir().unwrap();
    let files = folders.map(|folder| folder.unwrap().path().join("generation_config.json"));
    let files: Vec<PathBuf> = files.filter(|file| file.exists()).collect();
    assert!(files.len() >= 10);
    for file in files {
        let (Options { num_beams, top_k, max_length, do_sample, .. }, published) =
            (parse(&file).options, read_json(&file));
        let expected = ["num_beams", "top_k", "max_length", "do_sample"].map(|name| &published[name]);
        assert_eq!(json!([num_beams, top_k, max_length, do_sample]), json!(expected), "{}", file.display());
    }
}

fn answer_with(subject: &Subject, config: &Value, options: Value) -> Answer {
    let mut request = subject.request(&options);
    request.config = Some(Config::parse(&config.to_string()).unwrap());
    stream(&subject.model, request, |_| false).answer
}

#[test]
fn a_config_of_each_format_applies_unless_the_request_overrides_it() {
    let subject = Subject::load(TINY_LLAMA, DeviceChoice::Cpu);
    let greedy = subject.run(&json!({"max_new_tokens": 8})).answer.token_ids;
    let settings = json!({"max_length": subject.prompt_token_ids.len() + 8, "do_sample": true, "temperature": 50.0});
    for config in [json!({"generation_config": settings}), json!({"model": {}, "search": settings}), settings] {
        let sampled = answer_with(&subject, &config, json!({"seed": 1})).token_ids;
        assert!(sampled.len() == 8 && sampled != greedy, "{config}");
        let overridden = answer_with(&subject, &config, json!({"temperature": 0.0, "max_new_tokens": 5}));
        assert_eq!(overridden.token_ids, greedy[..5], "{config}");
    }
}

#[test]
fn a_config_of_each_format_gives_stop_tokens() {
    let subject = Subject::load(TINY_LLAMA, DeviceChoice::Cpu);
    let ids = subject.spell("1234");
    let stop = json!({"eos_token_id": [ids[3], ids[1]]});
    for config in [json!({"generation_config": stop}), json!({"model": stop, "search": {}}), stop] {
        let answer = answer_with(&subject, &config, subject.script(&ids));
        assert_eq!((&*answer.text, &*answer.token_ids, answer.finish_reason), ("1", &ids[..2], FinishReason::Stop));
    }
}
