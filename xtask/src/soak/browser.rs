//! The npm package in Chromium, through `web/soak/main.ts`.

use std::{path, thread};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::json;

use super::driver::Driver;
use super::memory::{self, BUFFER_BYTES, BUFFERS, GPU_PROCESS, RENDERER, Readings, UNCOLLECTED, WASM_HEAP};
use super::requests::{Ask, Ending, MODEL, Requests, Round};
use super::verdict::{self, Outcome};
use super::{Answers, CLIENTS, DEADLINE, Reloads};
use crate::paths::{self, Paths};
use crate::server::Server;
use crate::setup::{self, Node};
use crate::web;

pub struct Browser(Driver);

/// What the script finds once the garbage is collected.
#[derive(Deserialize)]
struct Memory {
    /// The ids of processes.
    renderers: Vec<u32>,
    gpu: Vec<u32>,
    /// While a model is loaded.
    worker: Option<Worker>,
}

#[derive(Deserialize)]
struct Worker {
    heap_bytes: u64,
    buffers: u64,
    buffer_bytes: u64,
    uncollected_bytes: u64,
}

impl Browser {
    pub fn start(paths: &Paths, requests: &Requests) -> Result<Self> {
        let (node, program) = (Node::with_packages(paths)?, path::absolute(setup::chromium(paths)?)?);
        web::build(paths, &node)?;
        let server = Server::listen(0, web::site().with_folder(MODEL))?;
        let (site, profile) = (server.url(), paths.target.join("soak/profile"));
        thread::spawn(move || server.serve());
        paths::remove(&profile)?;

        let place = json!({"program": program, "profile": profile, "site": site});
        let mut driver = Driver::start(node.script("soak")?.env("OCELLUS_SOAK", place.to_string()))?;
        let settings = json!({
            "model": format!("{site}{MODEL}/"),
            "requests": requests,
            "clients": CLIENTS,
            "deadline_ms": DEADLINE.as_secs() * 1000,
        });
        let name: String = driver.order(&json!({"kind": "open", "settings": settings}), DEADLINE)?;
        eprintln!("Soaking in {name}");
        Ok(Self(driver))
    }

    /// The processes' memory, and the worker's. The buffers of a software device are in the GPU's process.
    fn memory(&mut self) -> Result<(Readings, Option<Worker>)> {
        let Memory { renderers, gpu, worker } = self.0.order(&json!({"kind": "measure"}), DEADLINE)?;
        ensure!(!renderers.is_empty() && !gpu.is_empty(), "Chromium named no renderer, or no process for the GPU");
        let resident = |processes: Vec<u32>| processes.into_iter().map(memory::resident).sum::<Result<u64>>();
        Ok((vec![(RENDERER, resident(renderers)?), (GPU_PROCESS, resident(gpu)?)], worker))
    }
}

impl Answers for Browser {
    fn ask(&mut self, _: &Requests, asks: &[Ask]) -> Result<Vec<Outcome>> {
        // The page holds each request to its own deadline. This one is for a page that hangs itself.
        let turns = u32::try_from(asks.len().div_ceil(CLIENTS))?;
        self.0.order(&json!({"kind": "ask", "asks": asks}), DEADLINE * (turns + 1))
    }

    fn measure(&mut self) -> Result<Readings> {
        let (mut readings, worker) = self.memory()?;
        let worker = worker.context("no model is loaded")?;
        ensure!(worker.buffers > 0, "the worker's buffers were not counted");
        readings.extend([
            (WASM_HEAP, worker.heap_bytes),
            (BUFFER_BYTES, worker.buffer_bytes),
            (BUFFERS, worker.buffers),
            (UNCOLLECTED, worker.uncollected_bytes),
        ]);
        Ok(readings)
    }
}

impl Reloads for Browser {
    fn play(&mut self, requests: &Requests, round: Round) -> Result<()> {
        let outcome: Option<Outcome> = self.0.order(&json!({"kind": "round", "round": round}), DEADLINE)?;
        if round.ending == Ending::Loading {
            return Ok(());
        }
        verdict::check(requests, &Ask::plain(round.request), &outcome.context("the round had no answer")?)
    }

    fn measure(&mut self) -> Result<Readings> {
        Ok(self.memory()?.0)
    }
}
