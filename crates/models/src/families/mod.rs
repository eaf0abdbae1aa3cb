//! The registry of families.

mod idefics3;
mod llama;

use ocellus_checkpoint::{BoxFuture, Checkpoint};
use ocellus_shaders::Device;
use serde_json::Value;

use crate::config::{CONFIG, require};
use crate::weights::Weights;
use crate::{ModelError, Network, Progress};

const FAMILIES: &[Family] = &[
    Family { model_type: "idefics3", load: |parts| Box::pin(idefics3::load(parts)) },
    Family { model_type: "llama", load: |parts| Box::pin(llama::load(parts)) },
];

/// An architecture, with its tensor names, preprocessing and prompt rules.
#[derive(Clone, Copy)]
pub struct Family {
    model_type: &'static str,
    load: fn(Parts<'_>) -> BoxFuture<'_, Result<Network, ModelError>>,
}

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
    /// The family that `config.json` names.
    pub fn of(config: &Value) -> Result<Self, ModelError> {
        let found = config["model_type"].as_str().unwrap_or_default();
        require(CONFIG, !found.is_empty(), "it has no model_type")?;
        let family = FAMILIES.iter().find(|family| family.model_type == found).ok_or_else(|| {
            let known: Vec<&str> = FAMILIES.iter().map(|family| family.model_type).collect();
            ModelError::UnknownType { found: found.into(), known: known.join(", ") }
        })?;
        if !(config["quantization_config"].is_null() && config["quantization"].is_null()) {
            return Err(ModelError::Unsupported("the quantisation that config.json describes".into()));
        }
        Ok(*family)
    }

    /// Streams the weights to the device.
    pub async fn load(self, parts: Parts<'_>) -> Result<Network, ModelError> {
        (self.load)(parts).await
    }
}
