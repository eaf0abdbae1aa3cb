//! The registry of families.

mod idefics3;
mod mistral3;
mod qwen2_vl;
mod text;

use ocellus_checkpoint::{BoxFuture, Checkpoint};
use ocellus_shaders::Device;
use serde_json::Value;

use crate::config::{CONFIG, require};
use crate::weights::Weights;
use crate::{ModelError, Network, Progress};

const FAMILIES: &[Family] = &[
    Family::new("idefics3", |parts| Box::pin(idefics3::load(parts))).by_tokenizer_class(),
    Family::new("llama", |parts| Box::pin(text::load(parts, text::llama()))).by_tokenizer_class(),
    Family::new("mistral", |parts| Box::pin(text::load(parts, text::mistral()))),
    Family::new("mistral3", |parts| Box::pin(mistral3::load(parts))),
    Family::new("phi3", |parts| Box::pin(text::load(parts, text::phi3()))).ending_turns_with(&["<|end|>"]),
    Family::new("qwen2", |parts| Box::pin(text::load(parts, text::qwen2()))),
    Family::new("qwen2_vl", |parts| Box::pin(qwen2_vl::load(parts))),
];

/// An architecture, with its tensor names, preprocessing and prompt rules.
#[derive(Clone, Copy)]
pub struct Family {
    model_type: &'static str,
    load: Load,
    /// Tokens that end a turn, although its checkpoints do not all list them.
    pub turn_ends: &'static [&'static str],
    /// transformers pays no heed to the class that its `tokenizer_config.json` names.
    pub ignores_tokenizer_class: bool,
}

type Load = fn(Parts<'_>) -> BoxFuture<'_, Result<Network, ModelError>>;

/// What a family builds a network from.
#[derive(Clone, Copy)]
pub struct Parts<'a> {
    /// The files.
    pub checkpoint: &'a Checkpoint,
    /// The contents of `config.json`.
    pub config: &'a Value,
    /// Where the weights go.
    pub device: &'a Device,
    /// Follows the upload.
    pub progress: &'a dyn Progress,
}

impl<'a> Parts<'a> {
    /// This can start a long download, so a family checks its configs first.
    async fn weights(self) -> Result<Weights<'a>, ModelError> {
        Weights::open(self.checkpoint, self.device, self.progress).await
    }
}

impl Family {
    const fn new(model_type: &'static str, load: Load) -> Self {
        Self { model_type, load, turn_ends: &[], ignores_tokenizer_class: true }
    }

    const fn by_tokenizer_class(self) -> Self {
        Self { ignores_tokenizer_class: false, ..self }
    }

    const fn ending_turns_with(self, turn_ends: &'static [&'static str]) -> Self {
        Self { turn_ends, ..self }
    }

    /// The family that `config.json` names.
    pub fn of(config: &Value) -> Result<Self, ModelError> {
        let found = config["model_type"].as_str().unwrap_or_default();
        require(CONFIG, !found.is_empty(), "it has no model_type")?;
        let family = FAMILIES.iter().find(|family| family.model_type == found).ok_or_else(|| {
            let known: Vec<&str> = FAMILIES.iter().map(|family| family.model_type).collect();
            ModelError::UnknownType { found: found.into(), known: known.join(", ") }
        })?;
        check_quantisation(config)?;
        Ok(*family)
    }

    /// Streams the weights to the device.
    pub async fn load(self, parts: Parts<'_>) -> Result<Network, ModelError> {
        (self.load)(parts).await
    }
}

/// FP8 with one scale a tensor is recognised by each tensor's type.
fn check_quantisation(config: &Value) -> Result<(), ModelError> {
    let Some(settings) = [&config["quantization_config"], &config["quantization"]].into_iter().find(|it| !it.is_null())
    else {
        return Ok(());
    };
    let what = match settings["quant_method"].as_str() {
        Some("fp8") if settings["weight_block_size"].is_null() => return Ok(()),
        Some("fp8") => "FP8 quantisation with a scale for each block (weight_block_size)".into(),
        Some(method) => format!("the {method:?} quantisation that config.json describes"),
        None => "the quantisation that config.json describes".into(),
    };
    Err(ModelError::Unsupported(what))
}
