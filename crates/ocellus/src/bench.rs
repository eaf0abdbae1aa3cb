//! Measuring a model through the loop that answers requests.

use ocellus_shaders::Cursor;
use serde::Serialize;
use web_time::Instant;

use crate::answer::milliseconds_since;
use crate::generate::{Events, Job, ready, sample_prompt, sample_tile};
use crate::plan::{Layers, Limits, Plan};
use crate::{Error, Model, Options};

/// What a benchmark runs.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Workload {
    /// Tokens in the prompt.
    pub prompt_tokens: usize,
    /// Decode steps after it.
    pub new_tokens: usize,
    /// Repetitions, of which the median counts.
    pub runs: usize,
}

impl Default for Workload {
    fn default() -> Self {
        Self { prompt_tokens: 128, new_tokens: 32, runs: 3 }
    }
}

impl Workload {
    /// Refuses counts of zero. The benchmark checks too; calling this first saves loading a model in vain.
    pub fn validate(&self) -> Result<(), Error> {
        let counts = [("prompt_tokens", self.prompt_tokens), ("new_tokens", self.new_tokens), ("runs", self.runs)];
        counts
            .into_iter()
            .try_for_each(|(name, count)| Error::check_option(name, Some(count), |count| count > 0, "at least 1"))
    }
}

/// The figures of a benchmark.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Benchmark {
    /// The model's hub id or folder.
    pub model: String,
    /// The device that ran it.
    pub device: String,
    /// Loading it and compiling its shaders.
    pub load_ms: f64,
    /// Encoding an image of one tile, if the model sees.
    pub image_ms: Option<f64>,
    /// Tokens in the prompt.
    pub prompt_tokens: usize,
    /// The prompt's tokens over the time to the first generated one.
    pub prefill_tokens_per_s: f64,
    /// Decode steps.
    pub new_tokens: usize,
    /// The steps over their time.
    pub decode_tokens_per_s: f64,
    /// Reading one token's per-layer row, which each step waits for, if the model has such rows.
    pub row_ms: Option<f64>,
    /// The weights and cache that decoding reads in a second, in 10^9 bytes.
    pub bandwidth_gb_per_s: f64,
    /// The most that the GPU's buffers held; `None` on the CPU.
    pub peak_device_bytes: Option<u64>,
}

impl Model {
    /// Times a greedy answer to arbitrary tokens that ignores stop tokens, and one image tile.
    pub async fn benchmark(&self, workload: Workload) -> Result<Benchmark, Error> {
        workload.validate()?;
        let Workload { prompt_tokens, new_tokens, runs } = workload;
        let (model, decoder) = (&*self.0, &self.0.network.decoder);
        let (length, context) = (prompt_tokens.saturating_add(new_tokens), decoder.context(&model.device));
        let range = format!("below the model's context of {context}");
        Error::check_option("prompt_tokens plus new_tokens", Some(length), |length| length < context, &range)?;

        let token_ids =
            (0..prompt_tokens as u64).map(|index| (index * 7919 % decoder.vocabulary() as u64) as u32).collect();
        let prompt = sample_prompt(decoder, token_ids);
        let continued = prompt.token_ids.len();
        let (mut options, none) = (Options::default(), &Options::default());
        options.max_new_tokens = Some(new_tokens + 1);
        let plan =
            Plan::new(Layers { request: &options, config: none, checkpoint: none }, Limits::of(model, continued))?;
        let (mut image, mut prefill, mut decode) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..runs {
            if let Some(vision) = &model.network.vision {
                let tile = sample_tile(vision)?;
                let (tower, start) = (ready(&model.device, &vision.tower, &tile).await?, Instant::now());
                tower.encode(&model.device, &tile).await?;
                model.device.finish().await?;
                image.push(milliseconds_since(start));
            }
            model.conversation().take();
            let job = Job { model, prompt: &prompt, plan: &plan, events: &Events::default(), started: Instant::now() };
            let timings = job.run().await?.timings;
            prefill.push(timings.prefill_ms);
            decode.push(timings.decode_ms);
        }

        let mut rows = Vec::new();
        for &token in prompt.token_ids.iter().filter(|_| decoder.row_width() > 0) {
            let start = Instant::now();
            decoder.rows(&[Cursor { token, ..Cursor::default() }]).await?;
            rows.push(milliseconds_since(start));
        }

        let decode_tokens_per_s = new_tokens as f64 * 1000.0 / median(decode);
        let step_bytes =
            decoder.bytes_per_step(continued + new_tokens / 2) + decoder.source_bytes_per_step(prompt_tokens);
        Ok(Benchmark {
            model: model.name.clone(),
            device: self.device(),
            load_ms: model.load_ms,
            image_ms: (!image.is_empty()).then(|| median(image)),
            prompt_tokens,
            prefill_tokens_per_s: prompt_tokens as f64 * 1000.0 / median(prefill),
            new_tokens,
            decode_tokens_per_s,
            row_ms: (!rows.is_empty()).then(|| median(rows)),
            bandwidth_gb_per_s: step_bytes as f64 * decode_tokens_per_s / 1e9,
            peak_device_bytes: model.device.peak_memory(),
        })
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}
