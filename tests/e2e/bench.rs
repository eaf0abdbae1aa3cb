//! `ocellus bench`.

use std::process::Command;

use serde_json::Value;

use crate::command::{CPU, Expect, GPU, TINY_BART, TINY_FLORENCE2, TINY_LLAMA, TINY_SMOLVLM, ocellus};

fn bench(model: &str, device: &str) -> Command {
    let mut command = ocellus("bench", model, device);
    command.args(["--prompt-tokens", "37", "--new-tokens", "9", "--runs", "2"]);
    command
}

/// Checks the figures that every report has, and returns the report.
fn report(model: &str, device: &str) -> Value {
    let report: Value = bench(model, device).json();
    assert!(report["model"].as_str().is_some_and(|name| name.contains(model)), "{report}");
    assert!(report["device"].as_str().is_some_and(|name| !name.is_empty()), "{report}");
    assert_eq!([&report["prompt_tokens"], &report["new_tokens"]], [37, 9], "{report}");
    for figure in ["load_ms", "prefill_tokens_per_s", "decode_tokens_per_s", "bandwidth_gb_per_s", "peak_host_bytes"] {
        assert!(is_positive(&report[figure]), "{figure} in {report}");
    }
    report
}

fn is_positive(figure: &Value) -> bool {
    figure.as_f64().is_some_and(|figure| figure > 0.0)
}

#[test]
fn a_text_model_has_no_image_time() {
    let report = report(TINY_LLAMA, CPU);
    assert_eq!(report.get("image_ms"), Some(&Value::Null), "{report}");
    assert!(report.get("peak_device_bytes").is_some(), "{report}");
}

#[test]
fn only_a_model_with_per_layer_rows_has_their_time() {
    assert!(is_positive(&report("tests/fixtures/tiny-gemma4", CPU)["row_ms"]));
    assert_eq!(report(TINY_LLAMA, CPU).get("row_ms"), Some(&Value::Null));
}

#[test]
fn a_vision_model_on_the_gpu_has_image_time_and_device_memory() {
    let report = report(TINY_SMOLVLM, GPU);
    assert!(is_positive(&report["image_ms"]) && is_positive(&report["peak_device_bytes"]), "{report}");
}

#[test]
fn an_encoder_decoder_has_every_figure() {
    assert!(is_positive(&report(TINY_FLORENCE2, CPU)["image_ms"]));
    assert_eq!(report(TINY_BART, CPU).get("image_ms"), Some(&Value::Null));
}

#[test]
fn the_table_names_every_figure() {
    let table = bench(TINY_SMOLVLM, CPU).stdout_text().to_lowercase();
    for figure in ["load", "image", "prefill", "decode", "bandwidth", "memory"] {
        assert!(table.contains(figure), "no {figure} in:\n{table}");
    }
}

#[test]
fn zero_runs_are_refused() {
    ocellus("bench", TINY_LLAMA, CPU).args(["--runs", "0"]).assert_refused("runs");
}
