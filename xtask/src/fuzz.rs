//! Runs the property tests of the parsers under libFuzzer.
//!
//! The tests are built again with xtask as Cargo's wrapper of rustc for workspace members. So only our own crates get
//! counters, and the compiled dependencies are those of an ordinary test run.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::sync::Mutex;
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use serde_json::Value;

use crate::PRODUCT;
use crate::paths::Paths;
use crate::process::{Run, cargo};
use crate::setup::Node;

/// The folder of libfuzzer.a. It is set only while xtask stands in for rustc.
pub const ENGINE: &str = "OCELLUS_FUZZ_ENGINE";

/// cargo-fuzz's flags without a sanitizer. Optimising across units would drop counters that are still referred to.
const COVERAGE: [&str; 8] = [
    "-Cpasses=sancov-module",
    "-Cllvm-args=-sanitizer-coverage-level=4",
    "-Cllvm-args=-sanitizer-coverage-inline-8bit-counters",
    "-Cllvm-args=-sanitizer-coverage-pc-table",
    "-Cllvm-args=-sanitizer-coverage-trace-compares",
    "-Cdebug-assertions=on",
    "-Coverflow-checks=on",
    "-Clto=off",
];

/// A hang or a crash ends the fuzzer, which then starts again on its corpus.
const MOST_STARTS: usize = 20;

#[derive(Args)]
pub struct Arguments {
    /// Run only these
    targets: Vec<Target>,
    /// The CPU time to give each
    #[arg(long, default_value_t = 10.0)]
    minutes: f64,
    /// How many to run at once
    #[arg(long, default_value = "1")]
    jobs: NonZeroUsize,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Target {
    /// Safetensors, their index, text files, tokenizers, and the hub's ids, redirects and headers
    Checkpoints,
    /// Images, the framing of videos, and ffprobe's reports
    Pictures,
    /// Audio containers
    Sounds,
    /// Florence-2's prompts and answers, and Qwen2-VL's boxes
    Answers,
    /// Configs, options, schemas, regexes, models' configs and chat templates
    Settings,
    /// Requests, the server's access checks, media locations, batch rows and journals, and chat commands
    Requests,
    /// The TypeScript parsers, with random seeds and no measure of coverage
    Web,
}

#[derive(Default)]
struct Tally {
    cpu_time: Duration,
    executions: u64,
    edges: Option<u64>,
    finds: BTreeSet<String>,
}

/// Fails if anything is found.
pub fn run(paths: &Paths, arguments: &Arguments) -> Result<()> {
    let length = Duration::try_from_secs_f64(arguments.minutes * 60.0).context("--minutes must be 0 or more")?;
    let targets = if arguments.targets.is_empty() { Target::value_variants() } else { &arguments.targets[..] };
    let folder = paths.target.join("fuzz");
    // The wrapper's path goes into the names of Cargo's files, so it is the same in every run.
    let wrapper = copied(&env::current_exe()?, &folder, "wrapper")?;
    let mut runs = Vec::new();
    for &target in targets {
        let name = format!("{target:?}").to_lowercase();
        runs.push((command(paths, target, &name, &wrapper, &folder.join(&name))?, name));
    }

    let (waiting, done) = (Mutex::new(runs.into_iter()), Mutex::new(Vec::new()));
    let next = || waiting.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..arguments.jobs.get() {
            scope.spawn(|| {
                while let Some((mut command, name)) = next() {
                    let tally = fuzz(&mut command, &folder.join(&name), length);
                    done.lock().unwrap().push((name, tally));
                }
            });
        }
    });

    println!("| Target | CPU minutes | Executions | Edges covered | Finds |\n|---|--:|--:|--:|--:|");
    let mut found = String::new();
    for (name, tally) in done.into_inner().unwrap() {
        let Tally { cpu_time, executions, edges, finds } = tally?;
        let edges = edges.map_or("not measured".into(), |edges| edges.to_string());
        println!("| `{name}` | {:.1} | {executions} | {edges} | {} |", cpu_time.as_secs_f64() / 60.0, finds.len());
        found.extend(finds.iter().map(|find| format!("\n  {name}: {find}")));
    }
    ensure!(
        found.is_empty(),
        "the Rust targets' inputs are in fuzz/finds, and the logs in {}:{found}",
        folder.display()
    );
    Ok(())
}

/// Builds what runs a target, and keeps it in `folder`.
fn command(paths: &Paths, target: Target, name: &str, wrapper: &Path, folder: &Path) -> Result<Command> {
    let (selection, test) = match target {
        Target::Web => return Node::with_packages(paths)?.script("fuzz"),
        Target::Settings | Target::Requests => (["--bin", "ocellus"], format!("properties::{name}")),
        _ => (["--test", "parsers"], name.to_owned()),
    };
    let mut engine = cargo(paths);
    engine.args(["build", "--release", "--locked", "--manifest-path", "fuzz/engine/Cargo.toml"]);
    let engine = built(&mut engine, |message| {
        message["out_dir"].as_str().map(PathBuf::from).filter(|folder| folder.join("libfuzzer.a").is_file())
    });
    let engine = engine.context("libFuzzer needs a C++ compiler")?;

    let mut build = cargo(paths);
    build.args(["test", "--no-run"]).args(PRODUCT).args(selection);
    build.env("RUSTC_WORKSPACE_WRAPPER", wrapper).env(ENGINE, engine);
    let program = built(&mut build, |message| message["executable"].as_str().map(PathBuf::from))?;
    let mut command = Command::new(copied(&program, folder, "fuzzer")?);
    // Code that is less optimised has larger frames.
    command.args(["--exact", "--nocapture"]).arg(test).env("RUST_MIN_STACK", (8 << 20).to_string());
    Ok(command)
}

/// A copy of a `program`, which no later build replaces.
fn copied(program: &Path, folder: &Path, name: &str) -> Result<PathBuf> {
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    let (draft, copy) = (folder.join("draft"), folder.join(name).with_extension(env::consts::EXE_EXTENSION));
    // An earlier copy may still be running, and cannot then be written to.
    let outcome = fs::copy(program, &draft).and_then(|_| fs::rename(&draft, &copy));
    outcome.with_context(|| format!("cannot copy {} to {}", program.display(), copy.display()))?;
    Ok(copy)
}

/// Runs cargo, and gives the first path that `pick` takes from its messages.
fn built(cargo: &mut Command, pick: impl Fn(&Value) -> Option<PathBuf>) -> Result<PathBuf> {
    let messages = cargo.arg("--message-format=json-render-diagnostics").stderr(Stdio::inherit()).read()?;
    let path = messages.lines().find_map(|line| pick(&serde_json::from_str(line).ok()?));
    path.context("cargo did not say where it put its output")
}

/// `folder` gets the log, and keeps the corpus from one run to the next.
fn fuzz(command: &mut Command, folder: &Path, length: Duration) -> Result<Tally> {
    let (corpus, log_path) = (folder.join("corpus"), folder.join("log"));
    fs::create_dir_all(&corpus).with_context(|| format!("cannot create {}", corpus.display()))?;
    let log = File::create(&log_path)?;
    eprintln!("Fuzzing for {length:?} of CPU time; the log is {}", log_path.display());
    command.env("OCELLUS_FUZZ_CORPUS", corpus).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
    let (mut tally, mut failures) = (Tally::default(), 0);
    while failures < MOST_STARTS {
        let seconds = length.saturating_sub(tally.cpu_time).as_secs_f64().ceil().max(1.0);
        let succeeded = command.env("OCELLUS_FUZZ_SECONDS", seconds.to_string()).status()?.success();
        failures += usize::from(!succeeded);
        tally = tally_of(&String::from_utf8_lossy(&fs::read(&log_path)?));
        if succeeded || tally.cpu_time >= length {
            break;
        }
    }
    let is_sound = !tally.finds.is_empty() || (failures == 0 && tally.executions > 0);
    ensure!(is_sound, "the fuzzer failed, and saved no input; see {}", log_path.display());
    Ok(tally)
}

fn tally_of(log: &str) -> Tally {
    let mut tally = Tally::default();
    for line in log.lines() {
        let after = |mark: &str| line.split_once(mark).map(|(_, rest)| rest);
        let number = |mark: &str| after(mark)?.split_whitespace().next()?.parse::<u64>().ok();
        tally.cpu_time += Duration::from_millis(number("stat::cpu_milliseconds:").unwrap_or(0));
        tally.executions += number("stat::number_of_executed_units:").unwrap_or(0);
        tally.edges = tally.edges.max(number(" cov: "));
        tally.finds.extend(line.strip_prefix("find: ").or(after("Test unit written to ")).map(String::from));
    }
    tally
}

/// Runs the rustc that Cargo names first, with the flags that suit the crate.
pub fn wrap_rustc(engine: &OsStr) -> Result<ExitCode> {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let (rustc, arguments) = arguments.split_first().with_context(|| format!("{ENGINE} must not be set by hand"))?;
    let name = arguments.iter().skip_while(|argument| *argument != "--crate-name").nth(1);
    let mut command = Command::new(rustc);
    command.args(arguments);
    // The large crates take minutes to optimise.
    match name.and_then(|name| name.to_str()).unwrap_or_default() {
        "ocellus_fuzz" => command.args(["--cfg", "fuzzing", "-L"]).arg(engine),
        "ocellus_shaders" => command.arg("-Copt-level=0"),
        "ocellus_models" | "ocellus" => command.args(COVERAGE).arg("-Copt-level=1"),
        name if name == "parsers" || name.starts_with("ocellus_") => command.args(COVERAGE),
        _ => &mut command,
    };
    Ok(if command.status()?.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_of_two_starts_adds_up() {
        let log = "#9\tNEW    cov: 40 ft: 50\nfind: sound at wav.rs:1:2\n    overflow\n\
            artifact_prefix='f/'; Test unit written to f/oom-1\nstat::number_of_executed_units: 10\n\
            stat::cpu_milliseconds: 5000\nfind: sound at wav.rs:1:2\n#5\tNEW stat::cpu_milliseconds: 250\n cov: 42\n\
            stat::number_of_executed_units: 5\n";
        let Tally { cpu_time, executions, edges, finds } = tally_of(log);
        assert_eq!((cpu_time.as_millis(), executions, edges), (5250, 15, Some(42)));
        assert_eq!(Vec::from_iter(finds), ["f/oom-1", "sound at wav.rs:1:2"]);
    }
}
