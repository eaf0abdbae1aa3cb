//! The precisions that can be asked for, and the quantised checkpoints that can be read.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::ModelError;

/// How many bits a weight takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Precision {
    /// As many as the checkpoint gives it. In flags and JSON this is `none`.
    #[default]
    #[serde(rename = "none")]
    Stored,
    /// Eight, and half a bit for scales.
    Q8,
    /// Four, and half a bit for scales.
    Q4,
}

/// The precision of each part of a model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Quantization {
    /// That of the language model, with its embeddings.
    pub language: Precision,
    /// That of the towers. By default they have eight bits if the language model is quantised.
    pub towers: Option<Precision>,
}

impl Precision {
    /// From the most bits to the fewest.
    pub const ALL: &[Self] = &[Self::Stored, Self::Q8, Self::Q4];

    /// Its name in flags and JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Stored => "none",
            Self::Q8 => "q8",
            Self::Q4 => "q4",
        }
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl FromStr for Precision {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::ALL.iter().copied().find(|precision| precision.name() == name).ok_or("it must be none, q8 or q4")
    }
}

impl Quantization {
    /// Whether everything stays as it is stored.
    pub fn is_none(self) -> bool {
        self.bits(false).or(self.bits(true)).is_none()
    }

    pub(crate) fn bits(self, in_tower: bool) -> Option<usize> {
        let usual = if in_tower && self.language == Precision::Q4 { Precision::Q8 } else { self.language };
        match self.towers.filter(|_| in_tower).unwrap_or(usual) {
            Precision::Stored => None,
            Precision::Q8 => Some(8),
            Precision::Q4 => Some(4),
        }
    }
}

/// Refuses a quantised checkpoint of another kind, before its weights are fetched. Which tensors are FP8 or affine is told
/// by their types.
pub(crate) fn check_config(config: &Value) -> Result<(), ModelError> {
    let places =
        [&config["quantization"], &config["quantization_config"], &config["text_config"]["quantization_config"]];
    let Some(settings) = places.into_iter().find(|settings| !settings.is_null()) else { return Ok(()) };
    let loads_in_bits = settings["load_in_4bit"] == true || settings["load_in_8bit"] == true;
    let what = match settings["quant_method"].as_str().or(loads_in_bits.then_some("bitsandbytes")) {
        Some("fp8") if settings["weight_block_size"].is_null() => return Ok(()),
        Some("fp8") => "FP8 quantisation with a scale for each block (weight_block_size)".into(),
        Some("awq") => "AWQ quantisation (\"awq\" in config.json)".into(),
        Some("gptq") => "GPTQ quantisation (\"gptq\" in config.json)".into(),
        Some(method) => format!("the {method:?} quantisation that config.json describes"),
        None => return check_mlx(settings),
    };
    Err(ModelError::OtherQuantization(what))
}

fn check_mlx(settings: &Value) -> Result<(), ModelError> {
    let layers = settings.as_object().into_iter().flat_map(|all| all.values()).filter(|layer| layer.is_object());
    let unreadable = |settings: &Value| match (settings["mode"].as_str(), settings["bits"].as_u64()) {
        (Some(mode), _) if mode != "affine" => Some(format!("MLX quantisation in the mode {mode:?}")),
        (_, Some(bits)) if bits != 4 && bits != 8 => {
            Some(format!("MLX quantisation at {bits} bits, as in config.json,"))
        }
        _ => None,
    };
    let unknown = settings["bits"].is_null().then(|| "the quantisation that config.json describes".into());
    let what = [settings].into_iter().chain(layers).find_map(unreadable).or(unknown);
    what.map_or(Ok(()), |what| Err(ModelError::OtherQuantization(what)))
}
