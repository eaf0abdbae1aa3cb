//! Our side of a comparison with a native peer: `ocellus bench`, and `ocellus run` on the same work.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::comparison::{Figure, Weights};
use super::{Bench, SMOLLM2};
use crate::PRODUCT;
use crate::paths::Paths;
use crate::process::{Run, cargo};

/// The picture that both sides encode.
pub const PICTURE: &str = "examples/cat.png";

/// The length given to a stage that is not being measured: enough to run, and no more.
const FEW_TOKENS: usize = 2;

const QUESTION: &str = "Write a long story with these words:";
/// Each is one token of SmolLM2, so they bring the question to any length.
const WORDS: [&str; 7] = [" sea", " wind", " ship", " rain", " salt", " wave", " rock"];
/// SmolLM2's `<empty_output>`, which no story has, stands in for the end token. A minimum length would keep the answer
/// going too, but takes the choice of tokens off the device.
const UNUSED_TOKEN: &str = "16";

#[derive(Deserialize)]
struct Benchmark {
    image_ms: Option<f64>,
    prefill_tokens_per_s: f64,
    decode_tokens_per_s: f64,
}

#[derive(Deserialize)]
struct Answer {
    prompt_token_ids: Vec<i64>,
    token_ids: Vec<u32>,
    timings: Timings,
}

#[derive(Deserialize)]
struct Timings {
    encode_ms: f64,
    prefill_ms: f64,
    decode_ms: f64,
}

/// Builds the binary as the tests do. Without their dependencies' features, burn would be compiled again.
pub fn build_program(paths: &Paths) -> Result<PathBuf> {
    cargo(paths).arg("test").args(PRODUCT).args(["--test", "e2e", "--no-run"]).prepare()?;
    Ok(paths.target.join(format!("release/ocellus{}", env::consts::EXE_SUFFIX)))
}

/// Ocellus on one device. Every measurement is a new process.
pub struct Ours<'a> {
    bench: &'a Bench<'a>,
    device: &'a str,
    /// The device, as Ocellus names it.
    pub device_name: String,
    /// The length of `QUESTION` in the chat template.
    question_tokens: usize,
}

impl<'a> Ours<'a> {
    /// Asks one short question on `device`, to learn the device's name and what the template adds to a prompt.
    pub fn on(bench: &'a Bench, device: &'a str) -> Result<Self> {
        let answer = bench.json(&["run", QUESTION, "--model", SMOLLM2, "--device", device, "--max-new-tokens", "1"])?;
        let device_name = answer["device"].as_str().context("`ocellus run` named no device")?.to_owned();
        let question_tokens = Answer::deserialize(answer)?.prompt_token_ids.len();
        Ok(Self { bench, device, device_name, question_tokens })
    }

    /// The figure as `ocellus bench` gives it.
    pub fn benchmark(&self, figure: Figure) -> Result<f64> {
        let [prompt, new] = lengths(figure).map(|length| length.to_string());
        let lengths = ["--prompt-tokens", &prompt, "--new-tokens", &new];
        let measured: Benchmark =
            self.ask(figure, &[&["bench", "--runs", "1", "--no-counts"], &lengths[..]].concat())?;
        match figure {
            Figure::Prefill { .. } => Ok(measured.prefill_tokens_per_s),
            Figure::Decode { .. } => Ok(measured.decode_tokens_per_s),
            Figure::Tile => measured.image_ms.context("`ocellus bench` gave no image_ms"),
        }
    }

    /// The figure from the timings of one greedy `ocellus run`.
    pub fn answer(&self, figure: Figure) -> Result<f64> {
        match figure {
            Figure::Prefill { tokens } => Ok(tokens as f64 * 1000.0 / self.story(figure)?.prefill_ms),
            Figure::Decode { tokens, .. } => Ok(tokens as f64 * 1000.0 / self.story(figure)?.decode_ms),
            Figure::Tile => {
                let run =
                    ["run", "Describe this.", "--image", PICTURE, "--no-image-splitting", "--max-new-tokens", "1"];
                Ok(self.ask::<Answer>(figure, &run)?.timings.encode_ms)
            }
        }
    }

    fn story(&self, figure: Figure) -> Result<Timings> {
        let [prompt_tokens, steps] = lengths(figure);
        let words = WORDS.into_iter().cycle().take(prompt_tokens.saturating_sub(self.question_tokens));
        let prompt: String = [QUESTION].into_iter().chain(words).collect();
        // The first token comes from the prefill.
        let wanted = (prompt_tokens, steps + 1);
        let limit = wanted.1.to_string();
        let run = ["run", &prompt, "--temperature", "0", "--max-new-tokens", &limit, "--eos-token-id", UNUSED_TOKEN];
        let answer: Answer = self.ask(figure, &run)?;
        let got = (answer.prompt_token_ids.len(), answer.token_ids.len());
        ensure!(got == wanted, "`ocellus run` had {got:?} tokens of prompt and answer, not {wanted:?}");
        Ok(answer.timings)
    }

    fn ask<T: DeserializeOwned>(&self, figure: Figure, arguments: &[&str]) -> Result<T> {
        let quantize = if figure.weights() == Weights::Q4 { "q4" } else { "none" };
        let model = ["--model", figure.model(), "--device", self.device, "--quantize", quantize];
        let output = self.bench.json(&[arguments, &model].concat())?;
        T::deserialize(output).with_context(|| format!("cannot read the output of `ocellus {}`", arguments[0]))
    }
}

/// The tokens of the prompt, and the decode steps after it.
fn lengths(figure: Figure) -> [usize; 2] {
    match figure {
        Figure::Prefill { tokens } => [tokens, FEW_TOKENS],
        Figure::Decode { tokens, after, .. } => [after, tokens],
        Figure::Tile => [FEW_TOKENS, FEW_TOKENS],
    }
}
