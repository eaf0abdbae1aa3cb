//! Finding an adapter: among the hub's own shards, or in a PEFT folder beside transformers' weights.

use ocellus_checkpoint::CheckpointError;
use serde_json::{Value, json};

use super::layout::Layout;
use crate::block::AdapterNames;
use crate::config::{CONFIG, overlay, require};
use crate::families::Parts;
use crate::weights::Weights;
use crate::{Adaptation, Decoder, ModelError, peft};

/// An adapter's name in the hub's layout, and its places in transformers'.
#[derive(Clone, Copy)]
pub struct Place {
    kind: &'static str,
    folder: &'static str,
    config: &'static str,
}

pub const VISION: Place = Place { kind: "vision", folder: "vision-lora", config: "vision-lora/adapter_config.json" };
pub const SPEECH: Place = Place { kind: "speech", folder: "speech-lora", config: "speech-lora/adapter_config.json" };

/// Gives the decoder an adapter, if the checkpoint has it.
pub async fn add(
    parts: Parts<'_>,
    weights: &mut Weights<'_>,
    decoder: &mut Decoder,
    Place { kind, folder, config }: Place,
) -> Result<Adaptation, ModelError> {
    let names = if Layout::of(parts.config) == Layout::Hub {
        // Both published adapters are scaled by two.
        let rank = weights.length(&format!("model.layers.0.self_attn.qkv_proj.lora_A.{kind}.weight"), 0)?;
        let settings =
            overlay([&json!({"r": rank, "lora_alpha": 2.0 * rank as f32}), &parts.config[format!("{kind}_lora")]]);
        names(CONFIG, &settings, "model.layers".into(), format!(".{kind}.weight"))?
    } else {
        let file = format!("{folder}/adapter_model.safetensors");
        let Some(tensors) = parts.checkpoint.tensors_in(&file).await? else {
            if parts.checkpoint.text(config).await?.is_none() {
                return Ok(Adaptation::Missing(folder));
            }
            let missing = CheckpointError::MissingFile { model: parts.checkpoint.name(), file };
            return Err(missing.into());
        };
        require(config, !tensors.is_empty(), "the weights beside it have no tensors")?;
        let renamed = |name: String| format!("{folder}/{}", name.trim_start_matches("base_model.model."));
        weights.extend(tensors.into_iter().map(|(name, info)| (renamed(name), info)));
        names(
            config,
            &parts.checkpoint.required_json(config).await?,
            format!("{folder}/model.layers"),
            ".weight".into(),
        )?
    };
    Ok(Adaptation::Adapter(decoder.add_adapter(weights, names).await?))
}

fn names(file: &'static str, settings: &Value, prefix: String, suffix: String) -> Result<AdapterNames, ModelError> {
    let config = peft::Config::read(file, settings, &["rank_pattern", "alpha_pattern"])?;
    Ok(AdapterNames { prefix, suffix, rank: config.r.0, scale: config.scale(config.lora_alpha.0, config.r.0) })
}
