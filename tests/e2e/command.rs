//! Starts the binary and reads what it prints.

use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

pub const CPU: &str = "cpu";

/// The graphics API that this operating system has.
pub const GPU: &str = if cfg!(target_os = "macos") {
    "metal"
} else if cfg!(windows) {
    "dx12"
} else {
    "vulkan"
};

pub const HARDWARE_KERNELS: (&str, &str) = ("OCELLUS_KERNELS", "hardware");
pub const SOFTWARE_KERNELS: (&str, &str) = ("OCELLUS_KERNELS", "software");
pub const TINY_LLAMA: &str = "tests/fixtures/tiny-llama";
pub const TINY_SMOLVLM: &str = "tests/fixtures/tiny-smolvlm";
pub const TINY_QWEN2_VL: &str = "tests/fixtures/tiny-qwen2-vl";
pub const TINY_GEMMA4: &str = "tests/fixtures/tiny-gemma4";
pub const TINY_FLORENCE2: &str = "tests/fixtures/tiny-florence2";
pub const TINY_BART: &str = "tests/fixtures/tiny-bart";
pub const CAT: &str = "examples/cat.png";
pub const SOUND: &str = "tests/fixtures/sounds/short.wav";

/// The repository's root, which is where the binary runs and where the paths in fixtures start.
pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap().to_owned()
}

/// A path in the folder of published files that `OCELLUS_SHARED` names, if it is set.
pub fn shared(path: &str) -> Option<String> {
    Some(Path::new(&std::env::var_os("OCELLUS_SHARED")?).join(path).to_str().unwrap().to_owned())
}

/// The binary. It stays off the hub unless `HF_HUB_OFFLINE` is removed again.
pub fn program() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ocellus"));
    command.current_dir(root());
    command.env("HF_HUB_OFFLINE", "1").env_remove("OCELLUS_KERNELS").env_remove("OCELLUS_MAX_BUFFER_BYTES");
    command
}

pub fn without_model(subcommand: &str, device: &str) -> Command {
    let mut command = program();
    command.args([subcommand, "--device", device]);
    command
}

/// A standard input that holds `content`.
pub fn input(content: impl AsRef<[u8]>) -> std::fs::File {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(content.as_ref()).unwrap();
    file.rewind().unwrap();
    file
}

pub fn ocellus(subcommand: &str, model: &str, device: &str) -> Command {
    let mut command = without_model(subcommand, device);
    command.args(["--model", model]);
    command
}

/// A greeting on the CPU, for tests in which the prompt does not matter.
pub fn ask(model: &str) -> Command {
    let mut command = ocellus("run", model, CPU);
    command.arg("Hello");
    command
}

/// Options as the command line spells them.
pub fn flags(options: &Map<String, Value>) -> Vec<String> {
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let spell = |(name, value): (&String, &Value)| {
        let name = name.replace('_', "-");
        match value {
            Value::Bool(on) if name != "early-stopping" => vec![format!("--{}{name}", if *on { "" } else { "no-" })],
            Value::Array(sides) if name == "region" => {
                vec![format!("--{name}"), sides.iter().map(plain).collect::<Vec<_>>().join(",")]
            }
            Value::Array(texts) if texts.iter().all(Value::is_string) => {
                texts.iter().flat_map(|text| [format!("--{name}"), plain(text)]).collect()
            }
            _ => vec![format!("--{name}"), plain(value)],
        }
    };
    options.iter().flat_map(spell).collect()
}

/// Whether a message names something. Case is ignored, and so is the difference between `top-p` and `top_p`.
pub fn names(message: &str, thing: &str) -> bool {
    let normalize = |text: &str| text.to_lowercase().replace('_', "-");
    normalize(message).contains(&normalize(thing))
}

#[track_caller]
fn succeed(command: &mut Command) -> Output {
    let output = command.output().expect("the binary starts");
    let Output { status, stderr, .. } = &output;
    assert!(status.success(), "{command:?} ended with {status}:\n{}", String::from_utf8_lossy(stderr));
    output
}

/// The ways a command is expected to end.
pub trait Expect {
    /// Expects success, and returns standard output.
    fn stdout_text(&mut self) -> String;

    /// Adds `--json`, and expects success with one JSON value and nothing else on standard output.
    fn json<T: DeserializeOwned>(&mut self) -> T;

    /// The generated ids, from `--json`.
    fn token_ids(&mut self) -> Vec<u32>;

    /// Expects success, and returns the lines of standard error that are notes.
    fn notes(&mut self) -> String;

    /// Expects exit code 1 or 2, an empty standard output, and one error message that [`names`] the `culprit`.
    fn assert_refused(&mut self, culprit: &str);
}

impl Expect for Command {
    #[track_caller]
    fn stdout_text(&mut self) -> String {
        String::from_utf8(succeed(self).stdout).expect("standard output is UTF-8")
    }

    #[track_caller]
    fn json<T: DeserializeOwned>(&mut self) -> T {
        let text = self.arg("--json").stdout_text();
        serde_json::from_str(&text)
            .unwrap_or_else(|error| panic!("{self:?} printed unexpected JSON ({error}):\n{text}"))
    }

    #[track_caller]
    fn token_ids(&mut self) -> Vec<u32> {
        serde_json::from_value(self.json::<Value>()["token_ids"].take()).unwrap()
    }

    #[track_caller]
    fn notes(&mut self) -> String {
        let stderr = String::from_utf8(succeed(self).stderr).expect("standard error is UTF-8");
        stderr.split_inclusive('\n').filter(|line| line.starts_with("note:")).collect()
    }

    #[track_caller]
    fn assert_refused(&mut self, culprit: &str) {
        let Output { status, stdout, stderr } = self.output().expect("the binary starts");
        let stderr = String::from_utf8_lossy(&stderr);
        assert!(matches!(status.code(), Some(1 | 2)), "{self:?} ended with {status}:\n{stderr}");
        assert_eq!(String::from_utf8_lossy(&stdout), "", "{self:?} wrote to standard output");

        let log = format!("\n{stderr}").to_lowercase();
        let messages: Vec<_> = log.split("\nerror").skip(1).collect();
        assert_eq!(messages.len(), 1, "{self:?} should print one line that starts with `error`:\n{stderr}");
        assert!(names(messages[0], culprit), "{self:?} does not name {culprit:?}:\n{stderr}");
    }
}
