//! What `run` prints, with and without `--json`.

use serde_json::{Value, json};

use crate::cases::Case;
use crate::command::{CPU, Expect};

/// The tiny answers are full of broken and split UTF-8, which streaming must hold back and release correctly.
#[test]
fn plain_output_is_the_json_text_and_a_newline_streamed_or_not() {
    let plain = ["llama-long-answer", "llama-stop", "f16-plain", "vlm-tile"].map(|name| Case::named("tiny", name));
    let controlled = ["stop-word-inside-a-token", "stop-word-across-tokens", "stop-word-dropped", "lookup", "beams-2"];
    for case in plain.into_iter().chain(controlled.map(|name| Case::named("controls", name))) {
        let (name, text) = (&case.name, &case.expected.best.text);
        let answer: Value = case.command(CPU).json();
        assert_eq!(answer["text"], *text, "{name}");
        for flag in [None, Some("--stream"), Some("--no-stream")] {
            assert_eq!(case.command(CPU).args(flag).stdout_text(), format!("{text}\n"), "{name} with {flag:?}");
        }
    }
}

#[test]
fn json_names_the_device_and_times_every_stage() {
    let answer: Value = Case::named("tiny", "vlm-tile").command(CPU).json();
    assert!(answer["device"].as_str().is_some_and(|device| device.to_lowercase().contains(CPU)), "{answer}");
    for stage in ["load_ms", "preprocess_ms", "encode_ms", "prefill_ms", "decode_ms"] {
        assert!(answer["timings"][stage].as_f64().is_some_and(|time| time >= 0.0), "{stage} in {answer}");
    }
    assert!(answer["peak_host_bytes"].as_u64() > Some(0) && answer["peak_device_bytes"].is_null(), "{answer}");
    assert!(answer["logprobs"].is_null(), "logprobs came unasked: {answer}");
}

#[test]
fn the_bytes_of_the_tokens_spell_the_text() {
    let case = Case::named("tiny", "llama-plain");
    let answer: Value = case.command(CPU).args(["--logprobs", "--top-logprobs", "1"]).json();
    let mut bytes = Vec::new();
    for step in answer["logprobs"].as_array().unwrap() {
        assert!(step["token"].is_string(), "{step}");
        let chosen = ["token_id", "token", "bytes", "logprob"].map(|key| (key, step[key].clone()));
        assert_eq!(step["top"], json!([Value::from_iter(chosen)]));
        bytes.extend(serde_json::from_value::<Vec<u8>>(step["bytes"].clone()).unwrap());
    }
    assert_eq!(String::from_utf8_lossy(&bytes), case.expected.best.text);
}
