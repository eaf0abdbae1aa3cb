//! Ocellus in Chromium, alone and beside onnxruntime-web. The scripts in `web/bench` drive the browser.

use std::collections::BTreeSet;
use std::path::{self, Path, PathBuf};
use std::process::Stdio;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::{env, thread};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::comparison::{Figure, Weights};
use super::{Bench, SMOLLM2, SMOLVLM, median, print_table};
use crate::process::Run;
use crate::server::{Server, Site};
use crate::setup::{self, Node, Venv};
use crate::{paths, web};

const PROMPT_TOKENS: usize = 128;
/// On a software device the peer takes seconds for each.
const NEW_TOKENS: usize = 4;
const REACH: f64 = 3.0;

const TOWER_LAYERS: usize = 12;
/// Cuts the tower on both sides, since the peer takes minutes for a whole tile on a software device.
const CUT_VARIABLE: &str = "OCELLUS_BENCH_TOWER_LAYERS";

const REQUIREMENTS: &str = "tests/peers/requirements-onnx.txt";
/// Folders of the bench's. The site has the first two under the same names.
const PEER: &str = "onnxruntime-web";
const CUT: &str = "cut-tower";
const FRESH_PROFILE: &str = "chromium-fresh";
const KEPT_PROFILE: &str = "chromium-kept";

/// What the scripts give for a comparison.
#[derive(Deserialize)]
struct Report {
    browser: String,
    peer_version: String,
    rows: Vec<Row>,
}

/// The milliseconds of each run.
#[derive(Deserialize)]
struct Row {
    work: Work,
    quantize: String,
    peer_settings: String,
    ours: Vec<f64>,
    peer: Vec<f64>,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Work {
    Prefill,
    Decode,
    Tile,
}

impl Row {
    fn cells(self, tower_layers: usize) -> Vec<String> {
        let (figure, tokens) = match self.work {
            Work::Prefill => (Figure::Prefill { tokens: PROMPT_TOKENS }, Some(PROMPT_TOKENS)),
            Work::Decode => (
                Figure::Decode { tokens: NEW_TOKENS, after: PROMPT_TOKENS, weights: Weights::Stored },
                Some(NEW_TOKENS),
            ),
            Work::Tile => (Figure::Tile, None),
        };
        let name = if self.work == Work::Tile && tower_layers < TOWER_LAYERS {
            format!("One tile through only {tower_layers} of {TOWER_LAYERS} layers, ms")
        } else {
            figure.name()
        };
        let cell = |ms| tokens.map_or(format!("{ms:.0}"), |tokens| format!("{:.2}", 1000.0 * tokens as f64 / ms));
        let (ours, peer) = (median(self.ours), median(self.peer));
        let weights = if self.quantize == "none" { "as stored".into() } else { self.quantize };
        vec![
            name,
            cell(ours),
            cell(peer),
            format!("{:.2}", peer / ours),
            REACH.to_string(),
            weights,
            self.peer_settings,
        ]
    }
}

/// Prints the table.
pub fn run(bench: &Bench) -> Result<()> {
    let layers = tower_layers()?;
    let python = Venv::for_peers(bench.paths, &[REQUIREMENTS])?;
    let (folder, cut) = (bench.folder().join(PEER), bench.folder().join(CUT));
    // The scripts fill it as they need, and a new exporter empties it.
    paths::make_once(&folder, include_str!("../../../tests/peers/to_onnx.py"), || Ok(()))?;
    let vision_url = if layers < TOWER_LAYERS {
        let mut script = python.command("python");
        script.args(["tests/peers/cut_tower.py", SMOLVLM]).arg(&cut).arg(format!("--layers={layers}"));
        paths::make_once(&cut, &layers.to_string(), || script.prepare())?;
        format!("/{CUT}/")
    } else {
        url_of(SMOLVLM)
    };
    let job = json!({
        "kind": "compare",
        "runs": bench.runs,
        "prompt_tokens": PROMPT_TOKENS,
        "new_tokens": NEW_TOKENS,
        "tower_layers": layers,
        "python": python.command("python").get_program().to_string_lossy(),
        "folder": folder,
        "text_model": SMOLLM2,
        "text_url": url_of(SMOLLM2),
        "vision_model": SMOLVLM,
        "vision_url": vision_url,
    });
    let Report { browser, peer_version, rows } = serde_json::from_value(Browser::get(bench)?.afresh(bench, job)?)?;

    let title = format!(
        "Beside onnxruntime-web {peer_version}, in {browser}. Text is {SMOLLM2} and the tile {SMOLVLM}. \
         Medians of {} alternating runs; a ratio above 1 means that Ocellus is faster:",
        bench.runs
    );
    let header = ["Work", "Ocellus", "onnxruntime-web", "Ratio", "Reach", "Our weights", "Its fastest settings"];
    print_table(&title, &header, &rows.into_iter().map(|row| row.cells(layers)).collect::<Vec<_>>());
    Ok(())
}

/// What `model.benchmark(workload)` gives for a hub id, in a browser that has just started. On a `second_visit` that
/// browser already has the model stored.
pub fn benchmark(bench: &Bench, model: &str, workload: Value, second_visit: bool) -> Result<Value> {
    let browser = Browser::get(bench)?;
    let visit = |workload| json!({"kind": "visit", "model": url_of(model), "workload": workload});
    if !second_visit {
        return browser.afresh(bench, visit(workload));
    }
    let profile = bench.folder().join(KEPT_PROFILE);
    let mut stored = browser.stored.lock().unwrap_or_else(PoisonError::into_inner);
    if !stored.contains(model) {
        browser.perform(&profile, visit(Value::Null))?;
        stored.insert(model.into());
    }
    browser.perform(&profile, visit(workload))
}

/// The same for a checkpoint among the tests' fixtures.
pub fn benchmark_fixture(bench: &Bench, name: &str, workload: Value) -> Result<Value> {
    let visit = json!({"kind": "visit", "model": format!("/fixtures/{name}/"), "workload": workload});
    Browser::get(bench)?.afresh(bench, visit)
}

fn tower_layers() -> Result<usize> {
    let Some(given) = env::var(CUT_VARIABLE).ok().filter(|given| !given.is_empty()) else { return Ok(TOWER_LAYERS) };
    let layers = given.parse().ok().filter(|layers| (1..=TOWER_LAYERS).contains(layers));
    layers.with_context(|| format!("{CUT_VARIABLE} is {given}: give 1 to {TOWER_LAYERS}, or unset it"))
}

fn url_of(model: &str) -> String {
    format!("/models/{model}/")
}

/// Chromium, and a server with the package and the models.
struct Browser {
    node: Node,
    program: PathBuf,
    site: String,
    /// The models in the kept profile.
    stored: Mutex<BTreeSet<String>>,
}

impl Browser {
    /// All parts share one, since a browser's storage belongs to the server's port.
    fn get(bench: &Bench) -> Result<&'static Self> {
        static SHARED: OnceLock<Browser> = OnceLock::new();
        if let Some(browser) = SHARED.get() {
            return Ok(browser);
        }
        let (node, program) = (Node::with_packages(bench.paths)?, path::absolute(setup::chromium(bench.paths)?)?);
        web::build(bench.paths, &node)?;
        paths::remove(&bench.folder().join(KEPT_PROFILE))?;
        let serve = |site: Site, name| site.with_folder_as(name, &bench.folder().join(name));
        let site = web::site().with_folder_as("fixtures", Path::new("tests/fixtures"));
        let server = Server::listen(0, [PEER, CUT].into_iter().fold(site, serve))?;
        let site = server.url();
        thread::spawn(move || server.serve());
        Ok(SHARED.get_or_init(|| Self { node, program, site, stored: Mutex::default() }))
    }

    /// Does a job with nothing stored.
    fn afresh(&self, bench: &Bench, job: Value) -> Result<Value> {
        let profile = bench.folder().join(FRESH_PROFILE);
        paths::remove(&profile)?;
        self.perform(&profile, job)
    }

    /// Starts the browser for one job of `web/bench/main.ts`.
    fn perform(&self, profile: &Path, job: Value) -> Result<Value> {
        let order = json!({"place": {"program": self.program, "profile": profile, "site": self.site}, "job": job});
        let output =
            self.node.script("bench")?.env("OCELLUS_BENCH", order.to_string()).stderr(Stdio::inherit()).read()?;
        serde_json::from_str(&output).with_context(|| format!("the browser's script printed no JSON: {output}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cells(work: Work, tower_layers: usize) -> Vec<String> {
        let (ours, peer) = (vec![9000.0, 500.0, 2000.0], vec![8000.0]);
        Row { work, quantize: "q4".into(), peer_settings: String::new(), ours, peer }.cells(tower_layers)
    }

    #[test]
    fn the_ratio_is_above_one_when_we_take_less_time() {
        assert_eq!(cells(Work::Decode, TOWER_LAYERS)[1..4], ["2.00", "0.50", "4.00"]);
        assert_eq!(cells(Work::Tile, TOWER_LAYERS)[..4], ["One tile, ms", "2000", "8000", "4.00"]);
    }

    #[test]
    fn a_cut_tower_is_named() {
        assert_eq!(cells(Work::Tile, 3)[0], "One tile through only 3 of 12 layers, ms");
    }
}
