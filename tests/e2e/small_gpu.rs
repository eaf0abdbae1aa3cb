//! A GPU that is too small for the model, made of the real one by `tests/drivers/small_gpu.rs`.

#![cfg(target_os = "linux")]

use std::env;
use std::path::PathBuf;
use std::process::Command;

use crate::command::{Expect, GPU, ocellus, root};

const LOADER: &str = "libvulkan.so.1";

fn real_loader() -> PathBuf {
    let searched = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    env::split_paths(&searched).map(|folder| folder.join(LOADER)).find(|file| file.exists()).unwrap_or_else(|| {
        let known = Command::new("/sbin/ldconfig").arg("-p").stdout_text();
        known.split_whitespace().find(|word| word.ends_with(&format!("/{LOADER}"))).expect("Vulkan is there").into()
    })
}

#[test]
fn running_out_of_memory_names_a_precision_that_then_fits() {
    let folder = tempfile::tempdir().unwrap();
    let mut rustc = Command::new("rustc");
    rustc.args(["--edition=2024", "--crate-type=cdylib", "-Dwarnings", "-o"]).arg(folder.path().join(LOADER));
    rustc.arg(root().join("tests/drivers/small_gpu.rs")).stdout_text();
    let searched = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let searched = env::join_paths([folder.path().into()].into_iter().chain(env::split_paths(&searched))).unwrap();

    // Its weights have 257 MiB.
    let ask = |precision: &str| {
        let mut command = ocellus("run", "HuggingFaceTB/SmolLM2-135M-Instruct", GPU);
        command.args(["Hi", "--system", "Talk.", "--max-new-tokens", "1", "--quantize", precision]);
        command.env_remove("HF_HUB_OFFLINE").envs(env::vars_os().filter(|(name, _)| name == "HF_HUB_OFFLINE"));
        command.env("LD_LIBRARY_PATH", &searched).env("SMALL_GPU_LOADER", real_loader()).env("SMALL_GPU_MIB", "220");
        command
    };
    let refusal = ask("none").output().unwrap();
    let message = String::from_utf8(refusal.stderr).unwrap();
    assert_eq!(refusal.status.code(), Some(1), "{message}");
    let (_, advice) = message.split_once("set --quantize to ").unwrap_or_else(|| panic!("{message}"));
    assert!(message.contains("the GPU was full"), "{message}");
    assert_eq!(ask(&advice[..2]).token_ids().len(), 1);
}
