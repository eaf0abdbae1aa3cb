//! Native programs on Vulkan, with their buffers counted by `tests/drivers/buffer_count.rs`.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::driver::Driver;
use super::memory::{self, BUFFER_BYTES, BUFFERS, OPEN_FILES, RESIDENT, Readings};
use super::requests::{Requests, Round};
use super::{DEADLINE, Reloads};
use crate::PRODUCT;
use crate::paths::{self, Paths};
use crate::process::{Run, cargo};
use crate::setup::Vulkan;

const LOADER: &str = "libvulkan.so.1";

/// The test in `crates/ocellus/tests/api` that plays rounds.
const ROUNDS_TEST: &str = "reloading::a_model_can_be_dropped_at_any_point_and_loaded_again";

/// The file in which a program's live buffers are counted.
pub struct Probe(PathBuf);

impl Probe {
    /// Gives `command` the Vulkan driver that set-up chose, behind a loader that counts.
    pub fn attach(paths: &Paths, command: &mut Command) -> Result<Self> {
        let (vulkan, folder) = (Vulkan::get(paths)?, paths.target.join("soak/loader"));
        paths::clear(&folder)?;
        let mut rustc = Command::new("rustc");
        rustc.args(["--edition=2024", "--crate-type=cdylib", "-Dwarnings", "-O", "-o"]).arg(folder.join(LOADER));
        rustc.arg("tests/drivers/buffer_count.rs").prepare()?;

        let own = vulkan.variables.iter().find(|(name, _)| *name == "LD_LIBRARY_PATH").map(|(_, path)| path.clone());
        let searched = own.or_else(|| env::var_os("LD_LIBRARY_PATH")).unwrap_or_default();
        let searched: Vec<_> = env::split_paths(&searched).filter(|folder| folder.is_absolute()).collect();
        let file = folder.join("count");
        command
            .envs(vulkan.variables)
            .env("BUFFER_COUNT_FILE", &file)
            .env("REAL_VULKAN_LOADER", real_loader(&searched)?)
            .env("LD_LIBRARY_PATH", env::join_paths([folder].into_iter().chain(searched))?);
        Ok(Self(file))
    }

    pub fn measure(&self, process: u32) -> Result<Readings> {
        let count = fs::read(&self.0).context("the program's buffers were not counted")?;
        let [buffers, bytes]: [u64; 2] = serde_json::from_slice(&count)?;
        let (resident, files) = (memory::resident(process)?, memory::open_files(process)?);
        Ok(vec![(RESIDENT, resident), (OPEN_FILES, files), (BUFFER_BYTES, bytes), (BUFFERS, buffers)])
    }
}

fn real_loader(searched: &[PathBuf]) -> Result<PathBuf> {
    if let Some(file) = searched.iter().map(|folder| folder.join(LOADER)).find(|file| file.exists()) {
        return Ok(file);
    }
    let known = Command::new("/sbin/ldconfig").arg("-p").read()?;
    let file = known.split_whitespace().map(Path::new).find(|word| word.is_absolute() && word.ends_with(LOADER));
    Ok(file.context("cannot find Vulkan's loader")?.into())
}

/// Rounds through the Rust API. The test compares their answers with the reference's.
pub struct Loads {
    driver: Driver,
    probe: Probe,
}

impl Loads {
    pub fn start(paths: &Paths) -> Result<Self> {
        let mut test = Command::new(build_tests(paths)?);
        test.args([ROUNDS_TEST, "--exact", "--ignored", "--nocapture"]).env("OCELLUS_SOAK", "1");
        let probe = Probe::attach(paths, &mut test)?;
        Ok(Self { driver: Driver::start(&mut test)?, probe })
    }
}

impl Reloads for Loads {
    fn play(&mut self, requests: &Requests, round: Round) -> Result<()> {
        self.driver.order(&json!([requests.0[round.request].name, round.ending]), DEADLINE)
    }

    fn measure(&mut self) -> Result<Readings> {
        self.probe.measure(self.driver.process())
    }
}

/// The program of the API's tests, built as `cargo xtask test` builds it.
fn build_tests(paths: &Paths) -> Result<PathBuf> {
    let mut build = cargo(paths);
    build.arg("test").args(PRODUCT).args(["--test", "api", "--no-run", "--message-format=json-render-diagnostics"]);
    let messages = build.stderr(Stdio::inherit()).read()?;
    let program = messages.lines().find_map(|line| {
        let message: Value = serde_json::from_str(line).ok()?;
        message["executable"].as_str().filter(|_| message["target"]["name"] == "api").map(PathBuf::from)
    });
    program.context("cargo named no program for the API's tests")
}
