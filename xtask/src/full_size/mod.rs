//! Runs every family at a published size, natively and in Chromium, and holds its memory to bounds.

mod measure;
mod report;

use std::path::Path;

use anyhow::{Context, Result, ensure};

use self::measure::{Browser, Native};
use self::report::Row;
use crate::paths::{self, Paths};
use crate::random_model::{self, Contents};

/// Enough for decode steps, and for an encoder-decoder to choose some between its forced first and last.
const NEW_TOKENS: usize = 4;
const SMALL_IMAGE: &str = "tests/fixtures/images/noise.png";

/// One model, and what it is asked.
#[derive(Clone, Copy)]
struct Trial {
    name: &'static str,
    /// Real weights to use in place of the random model of that name.
    hub_id: Option<&'static str>,
    quantize: &'static str,
    /// Replaces a template's long default.
    system: Option<&'static str>,
    prompt: &'static str,
    image: bool,
    /// Further flags of the native run.
    flags: &'static [&'static str],
    /// Chromium must give the native run's tokens.
    in_browser: bool,
}

const TEXT: Trial = Trial {
    name: "",
    hub_id: None,
    quantize: "q4",
    system: None,
    prompt: "hello",
    image: false,
    flags: &[],
    in_browser: false,
};
const IMAGE: Trial = Trial { system: Some("see"), image: true, ..TEXT };

/// The cheapest first. A model gets an image where a small one is little work: Gemma's and the Phis' towers scale any
/// up to hundreds of patches. Those that fit as they are stored are not quantised.
const TRIALS: &[Trial] = &[
    Trial { name: "smollm2", hub_id: Some("HuggingFaceTB/SmolLM2-135M-Instruct"), quantize: "none", ..TEXT },
    Trial {
        name: "smolvlm",
        hub_id: Some("HuggingFaceTB/SmolVLM-256M-Instruct"),
        quantize: "none",
        flags: &["--no-image-splitting"],
        ..IMAGE
    },
    Trial { name: "bart-base", quantize: "none", ..TEXT },
    Trial { name: "florence-2-base", quantize: "none", system: None, prompt: "<CAPTION>", ..IMAGE },
    Trial { name: "qwen2-0.5b", quantize: "none", ..TEXT },
    Trial { name: "ministral-3-3b", quantize: "none", ..IMAGE },
    Trial { name: "phi-3-mini", ..TEXT },
    Trial { name: "phi-3.5-vision", ..TEXT },
    Trial { name: "phi-4-multimodal", ..TEXT },
    Trial { name: "mistral-7b", ..TEXT },
    Trial { name: "qwen2-vl-7b", ..IMAGE },
    Trial { name: "qwen2-vl-2b", in_browser: true, ..IMAGE },
    Trial { name: "gemma-4-e2b", in_browser: true, ..TEXT },
];

impl Trial {
    fn named(name: &str) -> Result<Self> {
        let all = || TRIALS.iter().map(|trial| trial.name).collect::<Vec<_>>().join(", ");
        let found = TRIALS.iter().find(|trial| trial.name == name);
        found.copied().with_context(|| format!("no model is called {name}; there are {}", all()))
    }

    /// The kinds of input in the request. Only their towers go to the device.
    fn inputs(&self) -> &'static [&'static str] {
        if self.image { &["text", "image"] } else { &["text"] }
    }
}

/// Measures the named models, or all, and prints a table. One that fails does not keep the next from running.
pub fn run(paths: &Paths, shared: &Path, names: &[String]) -> Result<()> {
    let named: Vec<Trial> = names.iter().map(|name| Trial::named(name)).collect::<Result<_>>()?;
    let trials = if named.is_empty() { TRIALS } else { &named };
    let scratch = paths.target.join("full-size");
    let native = Native::build(paths)?;
    let browser = trials.iter().any(|trial| trial.in_browser).then(|| Browser::build(paths, &scratch)).transpose()?;

    let mut rows = Vec::new();
    for trial in trials {
        paths::clear(&scratch)?;
        let folder = scratch.join(trial.name);
        let model = match trial.hub_id {
            Some(id) => Ok(Path::new(id)),
            None => random_model::write(trial.name, shared, &folder, Contents::Random { seed: 0 }).map(|()| &*folder),
        };
        let browser = browser.as_ref().filter(|_| trial.in_browser && model.is_ok());
        let natively = model.and_then(|model| native.measure(trial, model));
        let mut new_rows = vec![Row::native(trial, &natively)];
        new_rows.extend(browser.map(|browser| Row::browser(trial, &browser.measure(trial), natively.as_ref().ok())));
        eprint!("{}", report::table(&new_rows));
        rows.extend(new_rows);
    }
    paths::remove(&scratch)?;

    print!("Vulkan is {}. Memory is in MiB.\n\n{}", native.device(), report::table(&rows));
    let faults: String = rows.iter().flat_map(Row::faults).map(|fault| format!("\n  {fault}")).collect();
    ensure!(faults.is_empty(), "some models fell short:{faults}");
    Ok(())
}
