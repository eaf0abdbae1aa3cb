//! Measuring a model through the loop that answers requests.

mod profile;
mod steps;
mod watch;

use ocellus_models::Tower;
use ocellus_shaders::{Cursor, Device};
use serde::{Deserialize, Serialize};
use web_time::Instant;

use crate::answer::milliseconds_since;
use crate::generate::{ready, sample_prompt, sample_sound, sample_tile};
use crate::{Error, Model, Options};
pub use profile::{KernelProfile, Profile, StageProfile};
pub use steps::{ApiCalls, CallCounter, StepCounts};
use watch::watch;

const SOUND_SECONDS: usize = 5;

/// What a benchmark runs.
#[derive(Clone, Copy, Debug, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Workload {
    /// Tokens in the prompt.
    pub prompt_tokens: usize,
    /// Decode steps after it.
    pub new_tokens: usize,
    /// Repetitions, of which the median counts.
    pub runs: usize,
    /// Sequences in a step.
    pub num_beams: usize,
    /// Time the towers too.
    pub media: bool,
    /// Count what a step asks of the graphics API.
    pub counts: bool,
    /// Time each kernel. Measuring the device's bandwidth takes 256 MiB beside the model.
    pub profile: bool,
}

impl Default for Workload {
    fn default() -> Self {
        Self { prompt_tokens: 128, new_tokens: 32, runs: 3, num_beams: 1, media: true, counts: true, profile: false }
    }
}

impl Workload {
    /// Refuses counts of zero. The benchmark checks too; calling this first saves loading a model in vain.
    pub fn validate(&self) -> Result<(), Error> {
        let counts = [("prompt_tokens", self.prompt_tokens), ("new_tokens", self.new_tokens), ("runs", self.runs)];
        for (name, count) in counts {
            Error::check_option(name, Some(count), |count| count > 0, "at least 1")?;
        }
        self.options().validate()
    }

    fn options(&self) -> Options {
        let mut options = Options::default();
        (options.max_new_tokens, options.num_beams) = (Some(self.new_tokens.saturating_add(1)), Some(self.num_beams));
        options
    }
}

/// The time to the first token, by stage. The first four make up the load.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Startup {
    /// Opening the device.
    pub device_ms: f64,
    /// Reading the configs, the tokenizer and the template.
    pub files_ms: f64,
    /// Reading and uploading the weights. The layers' shaders compile meanwhile.
    pub weights_ms: f64,
    /// Compiling the other shaders.
    pub shaders_ms: f64,
    /// From the start of the benchmark's first prompt to its first token.
    pub first_token_ms: f64,
}

impl Startup {
    pub(crate) fn load_ms(self) -> f64 {
        self.device_ms + self.files_ms + self.weights_ms + self.shaders_ms
    }
}

/// The figures of a benchmark.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Benchmark {
    /// The model's hub id or folder.
    pub model: String,
    /// The device that ran it.
    pub device: String,
    /// Loading it and compiling its shaders.
    pub load_ms: f64,
    /// The stages of that, and the first prompt.
    pub startup: Startup,
    /// Encoding an image of one tile, if the model sees.
    pub image_ms: Option<f64>,
    /// Encoding five seconds of sound, if it hears.
    pub audio_ms: Option<f64>,
    /// Tokens in the prompt.
    pub prompt_tokens: usize,
    /// The prompt's tokens over the time to the first generated one.
    pub prefill_tokens_per_s: f64,
    /// Decode steps.
    pub new_tokens: usize,
    /// Sequences in a step.
    pub num_beams: usize,
    /// The steps over their time.
    pub decode_tokens_per_s: f64,
    /// Reading one token's per-layer row, which each step waits for, if the model has such rows.
    pub row_ms: Option<f64>,
    /// The weights and cache that decoding reads in a second, in 10^9 bytes.
    pub bandwidth_gb_per_s: f64,
    /// The most that the GPU's buffers held; `None` on the CPU.
    pub peak_device_bytes: Option<u64>,
    /// On a GPU, if calls were counted.
    pub steps: Option<StepCounts>,
    /// If it was asked for.
    pub profile: Option<Profile>,
}

impl Model {
    /// The same as [`Self::benchmark`], and on a GPU what a step asks of the API that `counter` watches.
    pub async fn benchmark_with(&self, workload: Workload, counter: &impl CallCounter) -> Result<Benchmark, Error> {
        let mut figures = self.benchmark(workload).await?;
        if workload.counts && self.0.device.is_gpu() && self.0.context() >= steps::CONTEXT {
            figures.steps = Some(steps::count(&self.0, workload, counter).await?);
        }
        Ok(figures)
    }

    /// Times a greedy answer to arbitrary tokens that ignores stop tokens, one image tile and a sound.
    pub async fn benchmark(&self, workload: Workload) -> Result<Benchmark, Error> {
        workload.validate()?;
        let Workload { prompt_tokens, new_tokens, runs, num_beams, .. } = workload;
        let (model, decoder) = (&*self.0, &self.0.network.decoder);
        let (length, context) = (prompt_tokens.saturating_add(new_tokens), model.context());
        let range = format!("below the model's context of {context}");
        Error::check_option("prompt_tokens plus new_tokens", Some(length), |length| length < context, &range)?;

        let (mut startup, mut prefill, mut decode) = (model.startup, Vec::new(), Vec::new());
        for run in 0..runs {
            let start = Instant::now();
            let note_first = |done, _| {
                if run == 0 && done == 1 {
                    startup.first_token_ms = milliseconds_since(start);
                }
            };
            let timings = watch(model, prompt_tokens, &workload.options(), note_first).await?;
            prefill.push(timings.prefill_ms);
            decode.push(timings.decode_ms);
        }

        let (mut image_ms, mut audio_ms) = (None, None);
        if let Some(vision) = model.network.vision.as_ref().filter(|_| workload.media) {
            image_ms = Some(time_tower(&model.device, &vision.tower, &sample_tile(vision)?, runs).await?);
        }
        if let Some(hearing) = model.network.hearing.as_ref().filter(|_| workload.media) {
            audio_ms = Some(time_tower(&model.device, &hearing.tower, &sample_sound(SOUND_SECONDS)?, runs).await?);
        }

        let prompt = sample_prompt(decoder, prompt_tokens);
        let mut rows = Vec::new();
        for &token in prompt.token_ids.iter().filter(|_| decoder.row_width() > 0) {
            let start = Instant::now();
            decoder.rows(&[Cursor { token, ..Cursor::default() }]).await?;
            rows.push(milliseconds_since(start));
        }

        let decode_tokens_per_s = new_tokens as f64 * 1000.0 / median(decode);
        let step_bytes = decoder.bytes_per_step(prompt.token_ids.len() + new_tokens / 2)
            + decoder.source_bytes_per_step(prompt_tokens);
        Ok(Benchmark {
            model: model.name.clone(),
            device: self.device(),
            load_ms: startup.load_ms(),
            startup,
            image_ms,
            audio_ms,
            prompt_tokens,
            prefill_tokens_per_s: prompt_tokens as f64 * 1000.0 / median(prefill),
            new_tokens,
            num_beams,
            decode_tokens_per_s,
            row_ms: (!rows.is_empty()).then(|| median(rows)),
            bandwidth_gb_per_s: step_bytes as f64 * decode_tokens_per_s / 1e9,
            peak_device_bytes: model.device.peak_memory(),
            steps: None,
            profile: if workload.profile { Some(profile::profile(model, workload).await?) } else { None },
        })
    }
}

async fn time_tower<I>(device: &Device, tower: &Tower<I>, input: &I, runs: usize) -> Result<f64, Error> {
    let (tower, mut times) = (ready(device, tower, input).await?, Vec::new());
    for _ in 0..runs {
        let start = Instant::now();
        tower.encode(device, input).await?;
        device.finish().await?;
        times.push(milliseconds_since(start));
    }
    Ok(median(times))
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}
