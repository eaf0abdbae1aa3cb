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

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use ocellus_checkpoint::{BoxFuture, Checkpoint};
use ocellus_shaders::Device;
use serde_json::Value;

use crate::config::{CONFIG, require};
use crate::weights::Weights;
use crate::{Input, Inventory, ModelError, Network, Progress, Tuning, quantization};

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
        .ending_thoughts_with("<channel|>")
        .renamed_by_mlx(gemma4::MLX_NAMES),
    Family::new("idefics3", |parts| Box::pin(idefics3::load(parts)))
        .taking("SmolVLM", &[Input::Image])
        .renamed_by_mlx(idefics3::MLX_NAMES)
        .by_tokenizer_class(),
    Family::new("llama", |parts| Box::pin(text::load(parts, text::llama()))).by_tokenizer_class(),
    Family::new("mistral", |parts| Box::pin(text::load(parts, text::mistral()))),
    Family::new("mistral3", |parts| Box::pin(mistral3::load(parts)))
        .taking("Mistral 3", &[Input::Image])
        .renamed_by_mlx(mistral3::MLX_NAMES),
    Family::new("phi3", |parts| Box::pin(text::load(parts, text::phi3()))).ending_turns_with(&["<|end|>"]),
    Family::new("phi3_v", |parts| Box::pin(phi3_v::load(parts)))
        .taking("Phi-3-vision", &[Input::Image])
        .ending_turns_with(&["<|end|>", "<|endoftext|>"]),
    Family { model_type: "phi4_multimodal", ..PHI4_MULTIMODAL },
    PHI4_MULTIMODAL,
    Family::new("qwen2", |parts| Box::pin(text::load(parts, text::qwen2()))),
    Family::new("qwen2_vl", |parts| Box::pin(qwen2_vl::load(parts)))
        .taking("Qwen2-VL", &[Input::Image, Input::Video])
        .giving(Boxes::Corners)
        .renamed_by_mlx(qwen2_vl::MLX_NAMES),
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
    mlx_names: MlxNames,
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

/// How the names of tensors begin in mlx-vlm's conversions, and how they do as published. The first that fits counts.
type MlxNames = &'static [(&'static str, &'static str)];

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
    /// The adapter that every request is to run under.
    pub tuning: Option<&'a Arc<Tuning>>,
    /// Is told what the load takes.
    pub inventory: Option<&'a Mutex<Inventory>>,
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
        let is_left_out = |name: &str| left_out.iter().any(|part| name.contains(part));
        if let Some(tuning) = self.tuning {
            tuning.excuse(|layer| is_left_out(&format!(".{layer}.")));
        }

        let (family, mut renamed) = (Family::of(self.config)?, BTreeMap::new());
        for (name, info) in tensors.iter().map(|(name, info)| (family.published_name(name), info)) {
            if !is_left_out(&name) && renamed.insert(name.clone(), info.clone()).is_some() {
                return Err(ModelError::Tensor { name, cause: "is stored under two names".into() });
            }
        }
        let mut weights = Weights::of(self.checkpoint, renamed, self.device, self.progress, self.tuning.cloned());
        if let Some(inventory) = self.inventory {
            weights.keep_inventory(inventory, tensors);
        }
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
            mlx_names: &[],
            turn_ends: &[],
            thought_end: None,
            ignores_tokenizer_class: true,
            has_encoder: false,
            boxes: None,
        }
    }

    const fn renamed_by_mlx(self, mlx_names: MlxNames) -> Self {
        Self { mlx_names, ..self }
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
        quantization::check_config(config)?;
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
        let network = (self.load)(parts).await?;
        parts.tuning.iter().try_for_each(|tuning| tuning.check_placed())?;
        Ok(network)
    }

    fn published_name(self, name: &str) -> String {
        let renamed = |(mlx, published): &(&str, &str)| Some(format!("{published}{}", name.strip_prefix(mlx)?));
        self.mlx_names.iter().find_map(renamed).unwrap_or_else(|| name.into())
    }

    /// What mlx-vlm calls a layer.
    pub(crate) fn mlx_name(self, name: &str) -> String {
        let name = self.published_name(name);
        let renamed =
            |(mlx, published): &(&str, &str)| Some(format!("{mlx}{}", format!("{name}.").strip_prefix(published)?));
        self.mlx_names
            .iter()
            .find_map(renamed)
            .map_or_else(|| name.clone(), |renamed| renamed.trim_end_matches('.').into())
    }
}
