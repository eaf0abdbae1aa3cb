//! Starts the binary and reads what it prints.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde::de::DeserializeOwned;

pub const CPU: &str = "cpu";

/// The graphics API that this operating system has.
pub const GPU: &str = if cfg!(target_os = "macos") {
    "metal"
} else if cfg!(windows) {
    "dx12"
} else {
    "vulkan"
};

pub const TINY_LLAMA: &str = "tests/fixtures/tiny-llama";
pub const TINY_SMOLVLM: &str = "tests/fixtures/tiny-smolvlm";
pub const CAT: &str = "examples/cat.png";

/// The repository's root, which is where the binary runs and where the paths in fixtures start.
pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap().to_owned()
}

/// A subcommand on a model and a device. It stays off the network unless `HF_HUB_OFFLINE` is removed again.
pub fn ocellus(subcommand: &str, model: &str, device: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ocellus"));
    command.current_dir(root()).args([subcommand, "--model", model, "--device", device]);
    command.env("HF_HUB_OFFLINE", "1").env_remove("OCELLUS_KERNELS").env_remove("OCELLUS_MAX_BUFFER_BYTES");
    command
}

/// The ways a command is expected to end.
pub trait Expect {
    /// Expects success, and returns standard output.
    fn stdout_text(&mut self) -> String;

    /// Adds `--json`, and expects success with one JSON value and nothing else on standard output.
    fn json<T: DeserializeOwned>(&mut self) -> T;

    /// Expects exit code 1 or 2, an empty standard output, and one error message that names `culprit`.
    ///
    /// Case is ignored, and so is the difference between `top-p` and `top_p`.
    fn assert_refused(&mut self, culprit: &str);
}

impl Expect for Command {
    #[track_caller]
    fn stdout_text(&mut self) -> String {
        let Output { status, stdout, stderr } = self.output().expect("the binary starts");
        assert!(status.success(), "{self:?} ended with {status}:\n{}", String::from_utf8_lossy(&stderr));
        String::from_utf8(stdout).expect("standard output is UTF-8")
    }

    #[track_caller]
    fn json<T: DeserializeOwned>(&mut self) -> T {
        let text = self.arg("--json").stdout_text();
        serde_json::from_str(&text)
            .unwrap_or_else(|error| panic!("{self:?} printed unexpected JSON ({error}):\n{text}"))
    }

    #[track_caller]
    fn assert_refused(&mut self, culprit: &str) {
        let Output { status, stdout, stderr } = self.output().expect("the binary starts");
        let stderr = String::from_utf8_lossy(&stderr);
        assert!(matches!(status.code(), Some(1 | 2)), "{self:?} ended with {status}:\n{stderr}");
        assert_eq!(String::from_utf8_lossy(&stdout), "", "{self:?} wrote to standard output");

        let normalize = |text: &str| text.to_lowercase().replace('_', "-");
        let log = normalize(&format!("\n{stderr}"));
        let messages: Vec<_> = log.split("\nerror").skip(1).collect();
        assert_eq!(messages.len(), 1, "{self:?} should print one line that starts with `error`:\n{stderr}");
        assert!(messages[0].contains(&normalize(culprit)), "{self:?} does not name {culprit:?}:\n{stderr}");
    }
}
