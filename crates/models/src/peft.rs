//! Low-rank adapters as PEFT saves them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ocellus_checkpoint::{Checkpoint, TensorInfo};
use regex::Regex;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::ModelError;
use crate::config::{Factor, Size, parse, require};

const CONFIG: &str = "adapter_config.json";
const WEIGHTS: &str = "adapter_model.safetensors";

/// The settings that ask for more than two matrices a layer when they are on.
const VARIANTS: [&str; 10] = [
    "use_dora",
    "fan_in_fan_out",
    "alora_invocation_tokens",
    "modules_to_save",
    "lora_bias",
    "layer_replication",
    "target_parameters",
    "trainable_token_indices",
    "use_qalora",
    "arrow_config",
];

/// The ways to begin training that also change the base weights.
const MOVING_STARTS: [&str; 5] = ["pissa", "olora", "corda", "loftq", "lora_ga"];

#[derive(Deserialize)]
pub(crate) struct Config {
    pub r: Size,
    pub lora_alpha: Factor,
    #[serde(default)]
    use_rslora: bool,
    rank_pattern: Option<Map<String, Value>>,
    alpha_pattern: Option<Map<String, Value>>,
}

/// An adapter that a user gives with a model, and that all its requests run under. It is not merged, so the weights can
/// be of any precision.
pub struct Tuning {
    pub(crate) checkpoint: Arc<Checkpoint>,
    /// By [`key`].
    layers: BTreeMap<String, TunedLayer>,
    base: Option<String>,
}

pub(crate) struct TunedLayer {
    pub name: String,
    /// `lora_A` and `lora_B`.
    pub matrices: [TensorInfo; 2],
    pub rank: usize,
    pub scale: f32,
    placed: AtomicBool,
}

impl Config {
    /// `more` are further settings to refuse.
    pub fn read(file: &'static str, settings: &Value, more: &[&str]) -> Result<Self, ModelError> {
        if let Some(kind) = settings["peft_type"].as_str().filter(|&kind| kind != "LORA") {
            return Err(ModelError::Adapter(format!(
                "is of the peft_type {kind:?}; use a LoRA adapter, or merge this one into the model with peft"
            )));
        }
        let is_on = |name: &&&str| ![Value::Null, json!(false), json!({}), json!([])].contains(&settings[**name]);
        let moves = |start: &&str| MOVING_STARTS.iter().any(|moving| start.starts_with(moving));
        let variant = VARIANTS
            .iter()
            .chain(more)
            .find(is_on)
            .map(|name| if *name == "use_dora" { "DoRA (use_dora)" } else { name });
        match variant.or(settings["init_lora_weights"].as_str().filter(moves)) {
            Some(variant) => Err(unsupported(&format!("uses {variant}"))),
            None => parse(file, settings),
        }
    }

    pub fn scale(&self, alpha: f32, rank: usize) -> f32 {
        alpha / if self.use_rslora { (rank as f32).sqrt() } else { rank as f32 }
    }
}

/// A setting that may differ by layer.
struct ByLayer {
    /// Patterns for the ends of layers' names. The first that matches counts.
    patterns: Vec<(Regex, f64)>,
    usual: f64,
}

impl ByLayer {
    fn read(patterns: Option<&Map<String, Value>>, usual: f64) -> Result<Self, ModelError> {
        let read = |(pattern, value): (&String, &Value)| {
            let cause = format!(
                "{pattern:?} in rank_pattern or alpha_pattern is no plain regular expression with a usable number"
            );
            let number = value.as_f64().filter(|&number| Factor::try_from(number).is_ok());
            let entry = Regex::new(&format!(r"^(.*\.)?({pattern})$")).ok().zip(number);
            entry.ok_or(ModelError::Config { file: CONFIG, cause })
        };
        Ok(Self { patterns: patterns.into_iter().flatten().map(read).collect::<Result<_, _>>()?, usual })
    }

    fn of(&self, layer: &str) -> f64 {
        self.patterns.iter().find(|(pattern, _)| pattern.is_match(layer)).map_or(self.usual, |(_, value)| *value)
    }
}

impl Tuning {
    /// Reads the config and the list of tensors of an adapter's folder.
    pub async fn read(checkpoint: Arc<Checkpoint>) -> Result<Self, ModelError> {
        let missing = |file: &str| {
            let remedy = "give a folder or a hub id with a LoRA adapter, as peft saves it in safetensors";
            ModelError::Adapter(format!("{} has no {file}; {remedy}", checkpoint.name()))
        };
        let settings = checkpoint.json(CONFIG).await?.ok_or_else(|| missing(CONFIG))?;
        let config = Config::read(CONFIG, &settings, &[])?;
        let mut tensors = checkpoint.tensors_in(WEIGHTS).await?.ok_or_else(|| missing(WEIGHTS))?;

        let stems: Vec<String> =
            tensors.keys().filter_map(|name| Some(name.strip_suffix(".lora_A.weight")?.into())).collect();
        let ranks = ByLayer::read(config.rank_pattern.as_ref(), config.r.0 as f64)?;
        let (alphas, mut layers) =
            (ByLayer::read(config.alpha_pattern.as_ref(), config.lora_alpha.0.into())?, BTreeMap::new());
        for stem in stems {
            // PEFT saves an adapted head's own weight too, unchanged.
            let [Some(down), Some(up), _] =
                ["lora_A", "lora_B", "base_layer"].map(|part| tensors.remove(&format!("{stem}.{part}.weight")))
            else {
                return Err(ModelError::Adapter(format!("has no lora_B for {stem:?} in {WEIGHTS}; download it again")));
            };
            let (name, rank) = (stem.trim_start_matches("base_model.model."), down.shape.first().copied().unwrap_or(0));
            let cause = format!("it gives {name:?} the rank {}, and its tensors have {rank}", ranks.of(name));
            require(CONFIG, ranks.of(name) == rank as f64, &cause)?;
            let (scale, placed) = (config.scale(alphas.of(name) as f32, rank), AtomicBool::new(false));
            let layer = TunedLayer { name: name.into(), matrices: [down, up], rank, scale, placed };
            if rank == 0 || layers.insert(key(name), layer).is_some() {
                return Err(ModelError::Adapter(format!(
                    "has empty or repeated matrices for {name:?} in {WEIGHTS}; download it again"
                )));
            }
        }
        if let Some(other) = tensors.into_keys().next() {
            return Err(unsupported(&format!("holds {other:?}, which is no lora_A or lora_B of a linear layer")));
        }
        require(CONFIG, !layers.is_empty(), "the weights beside it have no tensors")?;
        Ok(Self { checkpoint, layers, base: settings["base_model_name_or_path"].as_str().map(Into::into) })
    }

    /// What it has for the layer that a checkpoint calls `name`.
    pub(crate) fn place(&self, name: &str) -> Option<&TunedLayer> {
        self.layers.get(&key(name)).inspect(|layer| layer.placed.store(true, Ordering::Relaxed))
    }

    /// Lets the layers go unused whose names are so.
    pub(crate) fn excuse(&self, unused: impl Fn(&str) -> bool) {
        let layers = self.layers.values().filter(|layer| unused(&layer.name));
        layers.for_each(|layer| layer.placed.store(true, Ordering::Relaxed));
    }

    /// Fails if loading has left a layer of it unused.
    pub(crate) fn check_placed(&self) -> Result<(), ModelError> {
        match self.layers.values().find(|layer| !layer.placed.load(Ordering::Relaxed)) {
            Some(layer) => {
                Err(self.misfit(&format!("changes {:?}, which is no linear layer of this model", layer.name)))
            }
            None => Ok(()),
        }
    }

    pub(crate) fn misfit(&self, cause: &str) -> ModelError {
        let base =
            self.base.as_ref().filter(|base| !base.is_empty()).map(|base| format!(", {base:?}")).unwrap_or_default();
        ModelError::Adapter(format!("{cause}; use it with the model that it was trained on{base}"))
    }
}

/// A layer's name without the parts that differ between the hub's files and versions of transformers. It ends with a dot.
pub(crate) fn key(name: &str) -> String {
    let wrappers = ["", "model", "language_model", "vision_model", "base_layer"];
    name.split('.').filter(|part| !wrappers.contains(part)).flat_map(|part| [part, "."]).collect()
}

fn unsupported(what: &str) -> ModelError {
    ModelError::Adapter(format!("{what}, and that is not supported; merge it into the model with peft"))
}
