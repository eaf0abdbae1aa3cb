//! Asking a model through the command, and through the page's client.

use std::path::{self, Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::{NEW_TOKENS, SMALL_IMAGE, Trial};
use crate::paths::Paths;
use crate::process::Run;
use crate::server::Server;
use crate::setup::vulkan::Kind;
use crate::setup::{self, Node, Vulkan};
use crate::{bench, web};

/// What one run of a model showed.
#[derive(Clone, Default)]
pub struct Measured {
    pub token_ids: Vec<u32>,
    /// That of each token. JSON has no number for one that is not finite.
    pub logprobs: Vec<Option<f64>>,
    /// The tokens of prompt and answer.
    pub context: usize,
    pub device_bytes: u64,
    /// What `inspect` gave for that context.
    pub predicted_bytes: u64,
    /// Natively the process's peak beyond the device's buffers, and in a browser the wasm heap.
    pub host_bytes: u64,
    /// In a browser, those made while generating.
    pub requests: Option<usize>,
    /// In a browser, what the site keeps in its storage.
    pub stored_bytes: Option<u64>,
    pub seconds: u64,
}

#[derive(Deserialize)]
struct Answer {
    prompt_token_ids: Vec<i64>,
    token_ids: Vec<u32>,
    logprobs: Vec<Step>,
    peak_device_bytes: u64,
    peak_host_bytes: Option<u64>,
}

#[derive(Deserialize)]
struct Step {
    logprob: Option<f64>,
}

#[derive(Deserialize)]
struct Inspection {
    context: usize,
    memory: Vec<Footprint>,
}

#[derive(Deserialize)]
struct Footprint {
    quantize: String,
    total_bytes: u64,
}

impl Measured {
    fn new(trial: &Trial, answer: Answer, inspection: Inspection, started: Instant) -> Result<Self> {
        let footprint = inspection.memory.iter().find(|footprint| footprint.quantize == trial.quantize);
        Ok(Self {
            token_ids: answer.token_ids,
            logprobs: answer.logprobs.into_iter().map(|step| step.logprob).collect(),
            context: inspection.context,
            device_bytes: answer.peak_device_bytes,
            predicted_bytes: footprint.with_context(|| format!("inspect left out {}", trial.quantize))?.total_bytes,
            seconds: started.elapsed().as_secs(),
            ..Self::default()
        })
    }
}

fn read_json<T: DeserializeOwned>(command: &mut Command) -> Result<T> {
    let output = command.read()?;
    serde_json::from_str(&output).with_context(|| format!("cannot understand {output}"))
}

/// The optimised binary, on Vulkan.
pub struct Native {
    program: PathBuf,
    vulkan: Vulkan,
}

impl Native {
    pub fn build(paths: &Paths) -> Result<Self> {
        Ok(Self { vulkan: Vulkan::get(paths)?, program: bench::build_program(paths)? })
    }

    pub fn device(&self) -> &str {
        &self.vulkan.device.name
    }

    pub fn measure(&self, trial: &Trial, model: &Path) -> Result<Measured> {
        eprintln!("Running {} on Vulkan", trial.name);
        let (started, mut run) = (Instant::now(), Command::new(&self.program));
        run.args(["run", trial.prompt, "--device", "vulkan", "--quantize", trial.quantize, "--model"]).arg(model);
        run.args(["--no-do-sample", "--num-beams", "1", "--max-new-tokens", &NEW_TOKENS.to_string()]);
        run.args(trial.system.iter().flat_map(|text| ["--system", text]));
        run.args(trial.image.then_some(["--image", SMALL_IMAGE]).into_iter().flatten());
        run.args(trial.flags).args(["--logprobs", "--json"]).envs(self.vulkan.variables.clone());
        let answer: Answer = read_json(&mut run)?;

        let (context, mut inspect) = (answer.prompt_token_ids.len() + NEW_TOKENS, Command::new(&self.program));
        inspect.arg("inspect").arg(model).args(["--context", &context.to_string()]);
        let inspection = read_json(inspect.args(["--inputs", &trial.inputs().join(","), "--json"]))?;

        // Only a software device's buffers are sure to count as the process's memory.
        let buffers = if self.vulkan.device.kind == Kind::Software { answer.peak_device_bytes } else { 0 };
        let host_bytes = answer.peak_host_bytes.context("the system gave no peak memory")?.saturating_sub(buffers);
        Ok(Measured { host_bytes, ..Measured::new(trial, answer, inspection, started)? })
    }
}

/// Chromium, and a server with the page and the models.
pub struct Browser {
    node: Node,
    chromium: PathBuf,
    site: String,
    /// On the disk, as a user's is. A private window would keep its storage in memory.
    profile: PathBuf,
}

/// What `web/tests/full-size.js` prints.
#[derive(Deserialize)]
struct Visit {
    answer: Answer,
    inspection: Inspection,
    heap_bytes: u64,
    stored_bytes: u64,
    requests: usize,
}

impl Browser {
    /// Each model will be in a folder of its name in `scratch`.
    pub fn build(paths: &Paths, scratch: &Path) -> Result<Self> {
        let (node, chromium) = (Node::with_packages(paths)?, path::absolute(setup::chromium(paths)?)?);
        web::build(paths, &node)?;
        let server = Server::listen(0, web::site().with_folder_as("random", scratch))?;
        let site = server.url();
        thread::spawn(move || server.serve());
        Ok(Self { node, chromium, site, profile: scratch.join("profile") })
    }

    pub fn measure(&self, trial: &Trial) -> Result<Measured> {
        eprintln!("Running {} in Chromium", trial.name);
        let settings = json!({
            "chromium": self.chromium,
            "profile": self.profile,
            "site": self.site,
            "model": format!("{}random/{}/", self.site, trial.name),
            "quantize": trial.quantize,
            "inputs": trial.inputs(),
            "system": trial.system,
            "prompt": trial.prompt,
            "image": trial.image.then(|| path::absolute(SMALL_IMAGE)).transpose()?,
            "new_tokens": NEW_TOKENS,
        });
        let (started, mut script) = (Instant::now(), self.node.script("full-size")?);
        let visit: Visit = read_json(script.env("OCELLUS_TRIAL", settings.to_string()).stderr(Stdio::inherit()))?;
        Ok(Measured {
            host_bytes: visit.heap_bytes,
            requests: Some(visit.requests),
            stored_bytes: Some(visit.stored_bytes),
            ..Measured::new(trial, visit.answer, visit.inspection, started)?
        })
    }
}
