//! `ocellus devices` and `ocellus selftest`.

use serde_json::{Value, json};

use crate::command::{CPU, Expect, GPU, TINY_LLAMA, ocellus, program, without_model};

#[test]
fn devices_says_which_one_each_choice_takes() {
    let listing: Value = program().arg("devices").json();
    let (devices, table) = (listing["devices"].as_array().unwrap(), program().arg("devices").stdout_text());
    assert_eq!(table.lines().count(), 1 + devices.len(), "{table}");
    for choice in ["auto", CPU, GPU] {
        let is_chosen = |device: &&Value| device["chosen_by"].as_array().unwrap().contains(&json!(choice));
        let [chosen] = devices.iter().filter(is_chosen).collect::<Vec<_>>()[..] else { panic!("{choice}: {listing}") };
        let name = chosen["name"].as_str().unwrap();
        assert!(table.lines().any(|line| line.contains(choice) && line.contains(name)), "{table}");
        let answer: Value = ocellus("run", TINY_LLAMA, choice).args(["Hello", "--max-new-tokens", "1"]).json();
        assert!(answer["device"].as_str().unwrap().contains(name), "{choice} ran on {}", answer["device"]);
    }
}

#[test]
fn selftest_reports_every_check_and_the_speed() {
    let report: Value = without_model("selftest", CPU).json();
    let checks = report["checks"].as_array().unwrap();
    assert!(checks.len() > 20 && checks.iter().all(|check| check["failure"].is_null()), "{report}");
    assert!(report["speed"]["gigaflops"].as_f64() > Some(0.0), "{report}");
    let text = without_model("selftest", CPU).stdout_text();
    assert!(text.contains(&format!("{0} of {0} checks passed", checks.len())), "{text}");
}

#[test]
fn selftest_of_a_device_that_is_not_there_is_refused() {
    let absent = if cfg!(target_vendor = "apple") { "dx12" } else { "metal" };
    without_model("selftest", absent).assert_refused(absent);
}
