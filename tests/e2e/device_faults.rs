//! GPUs that are missing, weak, full or lost, made of the real one by `tests/drivers/faulty_gpu.rs`.

#![cfg(target_os = "linux")]

use std::io::Read;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, fs, io};

use serde_json::json;
use tempfile::TempDir;

use crate::command::{Expect, GPU, TINY_LLAMA, ocellus, root};
use crate::dialogue::{Dialogue, endless, greeting, roomy_llama, with};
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
        command.env("LD_LIBRARY_PATH", searched).env("REAL_VULKAN_LOADER", real_loader());
        command.env("FAULTY_GPU_FAULT", fault).env("FAULTY_GPU_SWITCH", self.0.path().join(fault));
        command
    }

    fn switch_on(&self, fault: &str) {
        fs::write(self.0.path().join(fault), "").unwrap();
    }

    fn switch_off(&self, fault: &str) {
        fs::remove_file(self.0.path().join(fault)).unwrap();
    }

    /// The same as [`Self::ocellus`], with a model whose weights have 257 MiB and a GPU that has so many.
    fn with_smollm(&self, subcommand: &str, fault: &str, mib: &str) -> Command {
        let mut command = self.ocellus(subcommand, "HuggingFaceTB/SmolLM2-135M-Instruct", fault);
        command.env_remove("HF_HUB_OFFLINE").envs(env::vars_os().filter(|(name, _)| name == "HF_HUB_OFFLINE"));
        command.args(["--system", "Talk."]).env("FAULTY_GPU_MIB", mib);
        command
    }
}

fn serve(command: &mut Command) -> Server {
    command.args(["--port", "0", "--parallel", "2"]).env_remove("OCELLUS_API_KEY").stderr(Stdio::piped());
    let mut program = Running::start(command);
    let mut log = Log::follow(program.0.stderr.take().unwrap());
    log.until("Listening on http://");
    Server { address: log.until("/v1\n"), program, log }
}

/// Fails the GPU under a whole and a streamed answer, which must say `told`. Returns the reply to a request that waits.
fn fail_under_load(server: &Server, driver: &Driver, (fault, told): (&str, &str)) -> Log {
    let mut whole = Log::follow(server.send(&endless()));
    server.await_load(1, 0);
    let mut streamed = Log::follow(server.send(&with(endless(), json!({"stream": true}))));
    streamed.until("data: ");
    let waiting = Log::follow(server.send(&greeting()));
    server.await_load(2, 1);

    driver.switch_on(fault);
    for (reply, start) in [(&mut whole, "HTTP/1.1 50"), (&mut streamed, r#"data: {"error""#)] {
        reply.until(start);
        reply.until(told);
    }
    waiting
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
        command.args(["Hi", "--stream", "--min-new-tokens", "100000", "--max-new-tokens", "100000"]);
        let mut program = Running::start(command.stdout(Stdio::piped()).stderr(Stdio::piped()));
        let mut answer = program.0.stdout.take().unwrap();
        answer.read_exact(&mut [0]).expect("the answer begins");
        let _drained = Log::follow(answer);
        driver.switch_on(fault);
        assert_fails(program, told);
    }
}

#[test]
fn a_server_whose_gpu_fails_gives_errors_to_the_requests_under_way_and_goes_on() {
    let (driver, model, case) = (Driver::build(), roomy_llama(), Dialogue::named("tiny", "llama-plain"));
    for (fault, told) in FATAL {
        let mut server = serve(driver.ocellus("serve", model.path(), fault).env("FAULTY_GPU_RESETS", "1"));
        let mut waiting = fail_under_load(&server, &driver, (fault, told));
        let health = server.get("/health");
        assert!(health.status == 503 && health.body.contains("device_failed"), "{fault}: {health:?}");

        driver.switch_off(fault);
        waiting.until("HTTP/1.1 200");
        assert_eq!(server.post(&case.request()).text(), case.text(), "{fault}");
        assert_eq!(server.get("/health").ok()["status"], "ok");
        let log = server.log.until("Running ");
        assert!(log.contains("loading the model again") && !log.contains("panicked"), "{fault}: {log}");
    }
}

#[test]
fn a_server_that_cannot_load_the_model_again_refuses_those_who_wait_and_exits() {
    let (driver, model, (fault, told)) = (Driver::build(), roomy_llama(), FATAL[2]);
    let mut server = serve(&mut driver.ocellus("serve", model.path(), fault));
    fail_under_load(&server, &driver, (fault, told)).until("could not be loaded again");
    assert_eq!(server.program.exit_code(), Some(1));
    assert!(!server.log.until("\nerror: ").contains("panicked"));
}

#[test]
fn a_server_that_ran_out_of_memory_gets_the_memory_of_its_weights_back() {
    let driver = Driver::build();
    // Two copies do not fit.
    let server = serve(driver.with_smollm("serve", "full", "500").env("FAULTY_GPU_RESETS", "1"));
    driver.switch_on("full");
    server.post(&greeting()).assert_refused(503, "out_of_memory");
    driver.switch_off("full");
    assert_eq!(server.post(&greeting()).ok()["usage"]["completion_tokens"], 2);
}

#[test]
fn running_out_of_memory_names_a_precision_that_then_fits() {
    let driver = Driver::build();
    let ask = |precision: &str| {
        let mut command = driver.with_smollm("run", "none", "220");
        command.args(["Hi", "--max-new-tokens", "1", "--quantize", precision]);
        command
    };
    let refusal = ask("none").output().unwrap();
    let message = String::from_utf8(refusal.stderr).unwrap();
    assert_eq!(refusal.status.code(), Some(1), "{message}");
    let (_, advice) = message.split_once("set --quantize to ").unwrap_or_else(|| panic!("{message}"));
    assert!(message.contains("the GPU was full"), "{message}");
    assert_eq!(ask(&advice[..2]).token_ids().len(), 1);
}
