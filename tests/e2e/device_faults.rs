//! GPUs that are missing, weak, full or lost, made of the real one by `tests/drivers/faulty_gpu.rs`.

#![cfg(target_os = "linux")]

use std::io::Read;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, fs, io, thread};

use serde_json::json;
use tempfile::TempDir;

use crate::command::{Expect, GPU, TINY_LLAMA, ocellus, root};
use crate::dialogue::{endless, greeting, roomy_llama, with};
use crate::log::{Log, Running};
use crate::server::Server;

const LOADER: &str = "libvulkan.so.1";

/// Faults that end a GPU's use, and what the user is told of each.
const FATAL: [(&str, &str); 3] = [
    ("lost at a submission", "the GPU was lost"),
    ("lost in a wait", "the GPU was lost"),
    ("full", "ran out of memory"),
];

fn real_loader() -> PathBuf {
    let searched = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    env::split_paths(&searched).map(|folder| folder.join(LOADER)).find(|file| file.exists()).unwrap_or_else(|| {
        let known = Command::new("/sbin/ldconfig").arg("-p").stdout_text();
        known.split_whitespace().find(|word| word.ends_with(&format!("/{LOADER}"))).expect("Vulkan is there").into()
    })
}

struct Driver(TempDir);

impl Driver {
    fn build() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut rustc = Command::new("rustc");
        rustc.args(["--edition=2024", "--crate-type=cdylib", "-Dwarnings", "-o"]).arg(folder.path().join(LOADER));
        rustc.arg(root().join("tests/drivers/faulty_gpu.rs")).stdout_text();
        Self(folder)
    }

    /// The binary, with a `fault` that holds from [`Self::switch_on`].
    fn ocellus(&self, subcommand: &str, model: &str, fault: &str) -> Command {
        let searched = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        let searched = env::join_paths([self.0.path().into()].into_iter().chain(env::split_paths(&searched))).unwrap();
        let mut command = ocellus(subcommand, model, GPU);
        command.env("LD_LIBRARY_PATH", searched).env("FAULTY_GPU_LOADER", real_loader());
        command.env("FAULTY_GPU_FAULT", fault).env("FAULTY_GPU_SWITCH", self.0.path().join(fault));
        command
    }

    fn switch_on(&self, fault: &str) {
        fs::write(self.0.path().join(fault), "").unwrap();
    }
}

/// Expects status 1 in good time, with one error that says `told` and no panic.
#[track_caller]
fn assert_fails(mut program: Running, told: &str) {
    let (code, log) = (program.exit_code(), io::read_to_string(program.0.stderr.take().unwrap()).unwrap());
    let errors: Vec<&str> = log.lines().filter(|line| line.starts_with("error")).collect();
    assert!(code == Some(1) && !log.contains("panicked"), "{code:?} in place of {told:?}:\n{log}");
    assert!(matches!(errors[..], [error] if error.contains(told)), "{told:?} is not in:\n{log}");
}

#[test]
fn a_gpu_that_cannot_load_the_model_says_why() {
    let driver = Driver::build();
    for (fault, told) in [
        ("no adapter", "no Vulkan device is available: install"),
        ("no device", "update the graphics driver"),
        ("low limits", "allows 128 invocations a workgroup, and Ocellus needs 256"),
        ("shader", "a shader that it cannot compile"),
    ] {
        driver.switch_on(fault);
        for (subcommand, arguments) in [("run", &["Hi"][..]), ("serve", &["--port", "0"])] {
            let mut command = driver.ocellus(subcommand, TINY_LLAMA, fault);
            assert_fails(Running::start(command.args(arguments).stderr(Stdio::piped())), told);
        }
    }
}

#[test]
fn a_gpu_that_fails_in_mid_answer_ends_the_command_with_an_error() {
    let (driver, model) = (Driver::build(), roomy_llama());
    for (fault, told) in FATAL {
        let mut command = driver.ocellus("run", model.path(), fault);
        command.args(["Hi", "--min-new-tokens", "100000", "--max-new-tokens", "100000"]);
        let mut program = Running::start(command.stdout(Stdio::piped()).stderr(Stdio::piped()));
        let mut answer = program.0.stdout.take().unwrap();
        answer.read_exact(&mut [0]).expect("the answer begins");
        let _drained = Log::follow(answer);
        driver.switch_on(fault);
        assert_fails(program, told);
    }
}

#[test]
fn a_server_whose_gpu_fails_gives_every_request_an_error_and_exits() {
    let (driver, model) = (Driver::build(), roomy_llama());
    for (fault, told) in FATAL {
        let mut command = driver.ocellus("serve", model.path(), fault);
        command.args(["--port", "0", "--parallel", "2"]).env_remove("OCELLUS_API_KEY").stderr(Stdio::piped());
        let mut program = Running::start(&mut command);
        let mut log = Log::follow(program.0.stderr.take().unwrap());
        log.until("Listening on http://");
        let mut server = Server { address: log.until("/v1\n"), program, log };

        let [whole, streamed, waiting] = thread::scope(|scope| {
            let server = &server;
            let requests = [(endless(), 1, 0), (with(endless(), json!({"stream": true})), 2, 0), (greeting(), 2, 1)];
            let clients = requests.map(|(request, running, waiting)| {
                let client = scope.spawn(move || server.post(&request));
                server.await_load(running, waiting);
                client
            });
            driver.switch_on(fault);
            clients.map(|client| client.join().unwrap())
        });
        assert!(whole.status >= 500 && whole.body.contains(told), "{fault}: {whole:?}");
        // Its status depends on whether it had begun.
        assert!(streamed.body.contains(r#""error""#) && streamed.body.contains(told), "{fault}: {streamed:?}");
        waiting.assert_refused(500, "device_failed");

        assert_eq!(server.program.exit_code(), Some(1));
        assert!(!server.log.until("error: the GPU").contains("panicked"));
    }
}

#[test]
fn running_out_of_memory_names_a_precision_that_then_fits() {
    let driver = Driver::build();
    // Its weights have 257 MiB.
    let ask = |precision: &str| {
        let mut command = driver.ocellus("run", "HuggingFaceTB/SmolLM2-135M-Instruct", "none");
        command.args(["Hi", "--system", "Talk.", "--max-new-tokens", "1", "--quantize", precision]);
        command.env_remove("HF_HUB_OFFLINE").envs(env::vars_os().filter(|(name, _)| name == "HF_HUB_OFFLINE"));
        command.env("FAULTY_GPU_MIB", "220");
        command
    };
    let refusal = ask("none").output().unwrap();
    let message = String::from_utf8(refusal.stderr).unwrap();
    assert_eq!(refusal.status.code(), Some(1), "{message}");
    let (_, advice) = message.split_once("set --quantize to ").unwrap_or_else(|| panic!("{message}"));
    assert!(message.contains("the GPU was full"), "{message}");
    assert_eq!(ask(&advice[..2]).token_ids().len(), 1);
}
