//! Finding an adapter: among the hub's own shards, or in a PEFT folder beside transformers' weights.

use serde::Deserialize;
use serde_json::{Value, json};

use super::layout::Layout;
use crate::block::AdapterNames;
use crate::config::{CONFIG, Size, overlay, parse, require};
use crate::families::Parts;
use crate::weights::Weights;
use crate::{Adaptation, Decoder, ModelError};

const PEFT_CONFIG: &str = "adapter_config.json";
/// The settings of PEFT that change the arithmetic when they are on.
const VARIANTS: [&str; 5] = ["use_dora", "fan_in_fan_out", "rank_pattern", "alpha_pattern", "alora_invocation_tokens"];

#[derive(Deserialize)]
struct Config {
    r: Size,
    lora_alpha: f32,
    #[serde(default)]
    use_rslora: bool,
}

/// Gives the decoder the adapter of this `kind`, if the checkpoint has it.
pub async fn add(
    parts: Parts<'_>,
    weights: &mut Weights<'_>,
    decoder: &mut Decoder,
    kind: &str,
    folder: &'static str,
) -> Result<Adaptation, ModelError> {
    let names = if Layout::of(parts.config) == Layout::Hub {
        // Both published adapters are scaled by two.
        let rank = weights.length(&format!("model.layers.0.self_attn.qkv_proj.lora_A.{kind}.weight"), 0)?;
        let settings =
            overlay([&json!({"r": rank, "lora_alpha": 2.0 * rank as f32}), &parts.config[format!("{kind}_lora")]]);
        names(CONFIG, &settings, "model.layers".into(), format!(".{kind}.weight"))?
    } else {
        let files = [PEFT_CONFIG, "adapter_model.safetensors"].map(|file| format!("{folder}/{file}"));
        let Some(tensors) = parts.checkpoint.tensors_in(&files[1]).await? else {
            if parts.checkpoint.text(&files[0]).await?.is_none() {
                return Ok(Adaptation::Missing(folder));
            }
            let missing = ocellus_checkpoint::CheckpointError::MissingFile {
                model: parts.checkpoint.name(),
                file: files[1].clone(),
            };
            return Err(missing.into());
        };
        require(PEFT_CONFIG, !tensors.is_empty(), &format!("the weights beside it in {folder} have no tensors"))?;
        let renamed = |name: String| format!("{folder}/{}", name.trim_start_matches("base_model.model."));
        weights.extend(tensors.into_iter().map(|(name, info)| (renamed(name), info)));
        names(
            PEFT_CONFIG,
            &parts.checkpoint.required_json(&files[0]).await?,
            format!("{folder}/model.layers"),
            ".weight".into(),
        )?
    };
    Ok(Adaptation::Adapter(decoder.add_adapter(weights, names).await?))
}

fn names(file: &'static str, settings: &Value, prefix: String, suffix: String) -> Result<AdapterNames, ModelError> {
    let is_on = |name: &&str| ![Value::Null, json!(false), json!({})].contains(&settings[*name]);
    if let Some(variant) = VARIANTS.into_iter().find(is_on) {
        return Err(ModelError::Unsupported(format!("an adapter with {variant}")));
    }
    if let Some(kind) = settings["peft_type"].as_str().filter(|&kind| kind != "LORA") {
        return Err(ModelError::Unsupported(format!("an adapter of the peft_type {kind:?}")));
    }
    let Config { r: Size(rank), lora_alpha, use_rslora } = parse(file, settings)?;
    let scale = lora_alpha / if use_rslora { (rank as f32).sqrt() } else { rank as f32 };
    Ok(AdapterNames { prefix, suffix, rank, scale })
}
