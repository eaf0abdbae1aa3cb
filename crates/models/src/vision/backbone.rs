//! The sizes of a CLIP or SigLIP transformer, from a `vision_config` or, where a checkpoint has none, from its tensors.

use ocellus_shaders::Heads;
use serde::Deserialize;
use serde_json::{Value, json};

use super::CropGrid;
use crate::ModelError;
use crate::block::{Biases, BlockNames, BlockSettings, Norms};
use crate::config::{CONFIG, Epsilon, Size, Small, activation, overlay, parse, require};
use crate::weights::Weights;

#[derive(Deserialize)]
pub struct BackboneConfig {
    hidden_size: Small,
    intermediate_size: Size,
    num_hidden_layers: Small,
    num_attention_heads: Small,
    image_size: Small,
    patch_size: Small,
    hidden_act: String,
    layer_norm_eps: Epsilon,
}

impl BackboneConfig {
    /// `stated` is the `vision_config`, and `defaults` what it may leave out.
    pub fn read(stated: &Value, defaults: &Value) -> Result<Self, ModelError> {
        let config: Self = parse(CONFIG, &overlay([defaults, stated]))?;
        let even = config.hidden_size.0.is_multiple_of(config.num_attention_heads.0);
        require(CONFIG, even, "the tower's hidden_size is not a multiple of its num_attention_heads")?;
        Ok(config)
    }

    /// The `vision_config` that the tensors under `prefix` imply, given the width of a head.
    pub fn implied(weights: &Weights<'_>, prefix: &str, head_width: usize) -> Result<Value, ModelError> {
        let length = |part: &str, axis: usize| weights.length(&format!("{prefix}.{part}.weight"), axis);
        let (width, patch) = (length("embeddings.patch_embedding", 0)?, length("embeddings.patch_embedding", 2)?);
        let cause = format!("it has no vision_config, and the tower's width of {width} is no multiple of {head_width}");
        require(CONFIG, width.is_multiple_of(head_width), &cause)?;
        let layers = (0..).take_while(|layer| weights.has(&format!("{prefix}.encoder.layers.{layer}.mlp.fc1.weight")));
        Ok(json!({
            "hidden_size": width, "num_attention_heads": width / head_width, "num_hidden_layers": layers.count(),
            "intermediate_size": length("encoder.layers.0.mlp.fc1", 0)?, "patch_size": patch,
            "image_size": length("embeddings.position_embedding", 0)?.isqrt().saturating_mul(patch),
        }))
    }

    pub fn layers(&self) -> usize {
        self.num_hidden_layers.0
    }

    pub fn grid(&self) -> CropGrid {
        CropGrid { patches: self.image_size.0 / self.patch_size.0, patch: self.patch_size.0 }
    }

    pub fn block(&self) -> Result<BlockSettings, ModelError> {
        let (width, heads) = (self.hidden_size.0, self.num_attention_heads.0);
        Ok(BlockSettings {
            names: BlockNames::CLIP,
            width,
            heads: Heads::new(heads, heads, width / heads),
            mlp_width: self.intermediate_size.0,
            activation: activation(&self.hidden_act)?,
            biases: Biases::ALL,
            norms: Norms::Layer,
            epsilon: self.layer_norm_eps.0,
            sandwich: None,
        })
    }
}

/// How many of a tower's layers give its features. `feature` counts the states from the layers' input on, or back from
/// their output if it is negative.
pub fn layers_before(feature: &Value, stored: usize) -> Result<usize, ModelError> {
    let only = feature.as_array().filter(|list| list.len() == 1).map_or(feature, |list| &list[0]);
    let index = only.as_i64().map(|index| if index < 0 { index + stored as i64 + 1 } else { index });
    let used = index.filter(|index| (0..=stored as i64).contains(index));
    require(CONFIG, used.is_some(), "the layer of the features is not one of the tower's")?;
    Ok(used.unwrap_or_default() as usize)
}
