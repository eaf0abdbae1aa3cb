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

#[test]
fn a_steady_step_asks_little_of_the_host() {
    let steps = &report(TINY_LLAMA, GPU)["steps"];
    let expected = [
        ("layer_dispatches", 7),
        // The step, and the copy of its cursor, which cubecl always submits apart.
        ("submits", 2),
        ("buffers", 0),
        ("bind_groups", 0),
        ("shaders", 0),
        ("bytes_read_back", 24),
        ("waits", 0),
        ("weight_reads", 1),
        ("new_length_shaders", 0),
    ];
    for (name, count) in expected {
        assert_eq!(steps[name].as_f64(), Some(count.into()), "{name} in {steps}");
    }
    assert_eq!(report(TINY_LLAMA, CPU).get("steps"), Some(&Value::Null));
}

#[test]
fn four_beams_read_the_weights_once_and_wait_for_the_host() {
    let report: Value = bench(TINY_LLAMA, GPU).args(["--num-beams", "4"]).json();
    let steps = &report["steps"];
    assert_eq!([&steps["weight_reads"], &steps["waits"]], [1.0, 1.0], "{steps}");
    // Beams copy rows of the cache outside the recorded step, which shows that the counter sees such calls.
    assert!(is_positive(&steps["bind_groups"]) && steps["bytes_read_back"].as_f64() > Some(1000.0), "{steps}");
}

#[test]
fn the_stages_of_starting_add_up_to_the_load() {
    let report = report(TINY_LLAMA, CPU);
    let stage = |name: &str| report["startup"][name].as_f64().unwrap();
    let sum: f64 = ["device_ms", "files_ms", "weights_ms", "shaders_ms"].into_iter().map(stage).sum();
    assert!((sum - report["load_ms"].as_f64().unwrap()).abs() < 1e-6 && stage("first_token_ms") > 0.0, "{report}");
}

#[test]
fn a_profile_has_the_kernels_of_every_stage() {
    for device in [CPU, GPU] {
        let report: Value = bench(TINY_SMOLVLM, device).args(["--profile", "--no-counts"]).json();
        let profile = &report["profile"];
        assert!(is_positive(&profile["bandwidth_gb_per_s"]) && is_positive(&profile["gflops"]), "{profile}");
        let stages = profile["stages"].as_array().unwrap();
        assert_eq!(Vec::from_iter(stages.iter().map(|stage| &stage["stage"])), ["image", "prefill", "decode"]);
        for (stage, name) in stages.iter().flat_map(|stage| [(stage, "product"), (stage, "attention")]) {
            let mut kernels = stage["kernels"].as_array().unwrap().iter();
            let kernel = kernels.find(|kernel| kernel["name"].as_str().unwrap().starts_with(name)).unwrap();
            assert!(["ms", "gflops", "share_of_peak"].iter().all(|figure| is_positive(&kernel[figure])), "{kernel}");
        }
    }
}

#[test]
fn no_length_of_a_source_compiles_a_shader() {
    assert_eq!(report(TINY_BART, GPU)["steps"]["new_length_shaders"], 0);
}
