//! What a model is and what it needs, before it is loaded.
#![cfg_attr(target_family = "wasm", allow(clippy::arc_with_non_send_sync, reason = "natively threads share it"))]

use std::sync::Arc;

use ocellus_checkpoint::{Checkpoint, Source};
use ocellus_models::{Input, Precision, Quantization};
use ocellus_shaders::Device;
use serde::Serialize;

use crate::survey::Subject;
use crate::{Error, Loader, other_formats};

/// The context that memory is given for, unless another is asked for or the model's is shorter.
const USUAL_CONTEXT: usize = 4096;

/// What the configs and the headers of the weights say of a model.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Inspection {
    /// Its hub id, folder or URL.
    pub model: String,
    /// The `model_type` of its config.
    pub family: String,
    /// The kinds of input that it takes, of those that were asked for.
    #[cfg_attr(test, ts(type = "Array<Input>"))]
    pub inputs: Vec<Input>,
    /// What is fetched of its weights. The tokenizer and the configs add a few megabytes.
    pub download_bytes: u64,
    /// The most tokens that it takes.
    pub max_context: usize,
    /// The tokens of prompt and answer that the memory is given for.
    pub context: usize,
    /// The device memory at each precision, from the most to the least.
    pub memory: Vec<Footprint>,
}

/// The device memory of one sequence at one precision.
#[derive(Clone, Copy, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Footprint {
    /// The setting that gives it.
    #[cfg_attr(test, ts(type = "Precision"))]
    pub quantize: Precision,
    /// The language model.
    pub weight_bytes: u64,
    /// The towers and built-in adapters, each of which goes to the device when it is first needed.
    pub tower_bytes: u64,
    /// The keys and values.
    pub cache_bytes: u64,
    /// An estimate of the activations. Where the cost of an image varies, a large one needs more while it is encoded.
    pub working_bytes: u64,
    /// All of those.
    pub total_bytes: u64,
}

impl Loader {
    /// Says what a folder or a hub id holds, and what memory it needs for a `context` of so many tokens. It reads only the
    /// configs and the headers of the weights.
    #[cfg(not(target_family = "wasm"))]
    pub async fn inspect(&self, model: &str, context: Option<usize>) -> Result<Inspection, Error> {
        self.inspect_from(ocellus_checkpoint::open_headers(model, self.revision.as_deref())?, context).await
    }

    /// The same, of any source of files.
    pub async fn inspect_from(&self, source: Box<dyn Source>, context: Option<usize>) -> Result<Inspection, Error> {
        let checkpoint = Arc::new(Checkpoint::new(source));
        let work = async {
            let (config, tuning) = (checkpoint.required_json("config.json").await?, self.tuning(true).await?);
            self.subject(&checkpoint, &config, tuning.as_ref()).inspect(context, self.quantization.towers).await
        };
        other_formats::explained(&checkpoint, work.await).await
    }
}

impl Subject<'_> {
    /// `towers` is their precision if it was chosen.
    pub async fn inspect(self, context: Option<usize>, towers: Option<Precision>) -> Result<Inspection, Error> {
        let (network, stored) = self.survey().await?;
        let (decoder, max_context) = (&network.decoder, network.decoder.context(&Device::cpu()));
        let range = format!("between 1 and the model's limit of {max_context}");
        Error::check_option("context", context, |context| (1..=max_context).contains(&context), &range)?;
        let context = context.unwrap_or(USUAL_CONTEXT.min(max_context));

        let seeing = network.vision.as_ref().map_or(0, |vision| vision.preprocessor.working_bytes());
        let (cache_bytes, working_bytes) = (decoder.cache_bytes(context), decoder.working_bytes(context).max(seeing));
        let mut memory = Vec::new();
        for &quantize in Precision::ALL {
            let checkpoint = &self.checkpoint_at(Quantization { language: quantize, towers }).await?;
            let (_, found) = Subject { checkpoint, ..self }.survey().await?;
            let (weight_bytes, tower_bytes) = (found.resident_bytes, found.deferred_bytes);
            let total_bytes = weight_bytes + tower_bytes + cache_bytes + working_bytes;
            memory.push(Footprint { quantize, weight_bytes, tower_bytes, cache_bytes, working_bytes, total_bytes });
        }
        // A browser fetches ranges, and the hub's cache takes whole files.
        let mut download_bytes = if cfg!(target_family = "wasm") { stored.stored_bytes() } else { 0 };
        for file in stored.files().into_iter().filter(|_| !cfg!(target_family = "wasm")) {
            download_bytes += self.checkpoint.source().size(file).await?.unwrap_or(0);
        }
        let takes = |input: &Input| *input == Input::Text || (network.can_take(*input) && self.inputs.contains(input));
        Ok(Inspection {
            model: self.checkpoint.name(),
            family: self.config["model_type"].as_str().unwrap_or_default().into(),
            inputs: Input::ALL.iter().copied().filter(takes).collect(),
            download_bytes,
            max_context,
            context,
            memory,
        })
    }
}
