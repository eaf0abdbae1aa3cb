//! The registry of families.

mod bart;
mod florence2;
mod gemma4;
mod idefics3;
mod mistral3;
mod phi3_v;
mod phi4_multimodal;
mod qwen2_vl;
mod text;

use std::sync::Arc;

use ocellus_checkpoint::{BoxFuture, Checkpoint};
use ocellus_shaders::Device;
use serde_json::Value;

use crate::config::{CONFIG, require};
use crate::weights::Weights;
use crate::{Input, ModelError, Network, Progress};

const FAMILIES: &[Family] = &[
    Family::new("bart", |parts| Box::pin(bart::load(parts))).with_encoder().by_tokenizer_class(),
    Family::new("florence2", |parts| Box::pin(florence2::load(parts)))
        .taking("Florence-2", &[Input::Image])
        .with_encoder()
        .by_tokenizer_class()
        .giving(Boxes::Tasks),
    Family::new("gemma4", |parts| Box::pin(gemma4::load(parts)))
        .taking("Gemma 4", &[Input::Image, Input::Video, Input::Audio])
        .ending_turns_with(&["<turn|>"])
        .ending_thoughts_with("<channel|>"),
    Family::new("idefics3", |parts| Box::pin(idefics3::load(parts)))
        .taking("SmolVLM", &[Input::Image])
        .by_tokenizer_class(),
    Family::new("llama", |parts| Box::pin(text::load(parts, text::llama()))).by_tokenizer_class(),
    Family::new("mistral", |parts| Box::pin(text::load(parts, text::mistral()))),
    Family::new("mistral3", |parts| Box::pin(mistral3::load(parts))).taking("Mistral 3", &[Input::Image]),
    Family::new("phi3", |parts| Box::pin(text::load(parts, text::phi3()))).ending_turns_with(&["<|end|>"]),
    Family::new("phi3_v", |parts| Box::pin(phi3_v::load(parts)))
        .taking("Phi-3-vision", &[Input::Image])
        .ending_turns_with(&["<|end|>", "<|endoftext|>"]),
    Family { model_type: "phi4_multimodal", ..PHI4_MULTIMODAL },
    PHI4_MULTIMODAL,
    Family::new("qwen2", |parts| Box::pin(text::load(parts, text::qwen2()))),
    Family::new("qwen2_vl", |parts| Box::pin(qwen2_vl::load(parts)))
        .taking("Qwen2-VL", &[Input::Image, Input::Video])
        .giving(Boxes::Corners),
];

const PHI4_MULTIMODAL: Family = Family::new("phi4mm", |parts| Box::pin(phi4_multimodal::load(parts)))
    .taking("Phi-4-multimodal", &[Input::Image, Input::Audio])
    .ending_turns_with(&["<|end|>", "<|endoftext|>"]);

/// An architecture, with its tensor names, preprocessing and prompt rules.
#[derive(Clone, Copy)]
pub struct Family {
    model_type: &'static str,
    load: Load,
    /// What users call it, and the media that it takes.
    media: (&'static str, &'static [Input]),
    /// Tokens that end a turn, although its checkpoints do not all list them.
    pub turn_ends: &'static [&'static str],
    /// The token between a thought and the answer to it.
    pub thought_end: Option<&'static str>,
    /// transformers pays no heed to the class that its `tokenizer_config.json` names.
    pub ignores_tokenizer_class: bool,
    /// It is an encoder-decoder.
    pub has_encoder: bool,
    /// How its answers point at parts of a picture, if they do.
    pub boxes: Option<Boxes>,
}

/// A way of writing places in a picture.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Boxes {
    /// Location tokens, in the answers to Florence-2's tasks.
    Tasks,
    /// Pairs of numbers in the text, as Qwen2-VL has them.
    Corners,
}

type Load = fn(Parts<'_>) -> BoxFuture<'_, Result<Network, ModelError>>;

/// What a family builds a network from.
#[derive(Clone, Copy)]
pub struct Parts<'a> {
    /// The files.
    pub checkpoint: &'a Arc<Checkpoint>,
    /// The contents of `config.json`.
    pub config: &'a Value,
    /// Where the weights go.
    pub device: &'a Device,
    /// Follows the upload.
    pub progress: &'a dyn Progress,
    /// The kinds of input that will be used. What only others need is neither fetched nor checked.
    pub inputs: &'a [Input],
    /// Check every tensor's name and shape, and read none. The network must then not be run.
    pub checks_only: bool,
}

/// Parts of the names of the tensors that only one kind of input needs.
#[derive(Default)]
struct Senses {
    vision: &'static [&'static str],
    audio: &'static [&'static str],
}

impl<'a> Parts<'a> {
    fn sees(self) -> bool {
        self.inputs.contains(&Input::Image) || self.inputs.contains(&Input::Video)
    }

    fn hears(self) -> bool {
        self.inputs.contains(&Input::Audio)
    }

    /// This can start a long download, so a family checks its configs first.
    async fn weights(self, Senses { vision, audio }: Senses) -> Result<Weights<'a>, ModelError> {
        let left_out = [if self.sees() { &[] } else { vision }, if self.hears() { &[] } else { audio }].concat();
        let tensors = self.checkpoint.tensors_except(&left_out).await?;
        let mut weights = Weights::of(self.checkpoint, tensors, self.device, self.progress);
        if self.checks_only {
            weights.start_survey();
        }
        Ok(weights)
    }
}

impl Family {
    const fn new(model_type: &'static str, load: Load) -> Self {
        Self {
            model_type,
            load,
            media: ("", &[]),
            turn_ends: &[],
            thought_end: None,
            ignores_tokenizer_class: true,
            has_encoder: false,
            boxes: None,
        }
    }

    const fn with_encoder(self) -> Self {
        Self { has_encoder: true, ..self }
    }

    const fn giving(self, boxes: Boxes) -> Self {
        Self { boxes: Some(boxes), ..self }
    }

    const fn taking(self, name: &'static str, media: &'static [Input]) -> Self {
        Self { media: (name, media), ..self }
    }

    const fn ending_thoughts_with(self, token: &'static str) -> Self {
        Self { thought_end: Some(token), ..self }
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

    /// What users call the families that take a kind of media.
    pub fn that_take(input: Input) -> Vec<&'static str> {
        let mut names: Vec<_> = FAMILIES.iter().filter(|it| it.media.1.contains(&input)).map(|it| it.media.0).collect();
        names.dedup();
        names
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
