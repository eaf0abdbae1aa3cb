//! SmolVLM and Idefics3: a SigLIP tower over square tiles, a pixel shuffle and a projection into a Llama decoder.

mod config;
mod positions;
mod tiles;

use super::Parts;
use crate::block::Block;
use crate::linear::Linear;
use crate::vision::{Projection, TowerParts};
use crate::{Decoder, ModelError, Network, Tower, Vision};
use config::Settings;

pub async fn load(parts: Parts<'_>) -> Result<Network, ModelError> {
    let Settings { decoder, block, layers, patching, tiling } = Settings::read(parts).await?;
    let (width, patch, side) = (block.width, patching.side, tiling.side / patching.side);
    parts.device.check_fits([side * side, width])?;
    let mut all = parts.weights().await?;
    let (weights, name) = (&mut all, |part: &str| format!("model.vision_model.{part}"));

    let table = weights.values(&name("embeddings.position_embedding.weight"), &[side * side, width]).await?;
    let projection = [decoder.block.width, width * patching.merge.pow(2)];
    let tower = TowerParts {
        patch_embedding: Linear::load(weights, &name("embeddings.patch_embedding"), &[width, 3, patch, patch], true)
            .await?,
        positions: Some(parts.device.floats(positions::by_patch(&table, side), [side * side, width])),
        first_norm: None,
        layers: Block::load_all(weights, &name("encoder.layers"), layers, &block).await?,
        last_norm: block.norm(weights, &name("post_layernorm")).await?,
        projector: vec![Projection {
            linear: Linear::load(weights, "model.connector.modality_projection.proj", &projection, false).await?,
            activation: None,
        }],
    };
    let decoder = Decoder::load(weights, &["model.text_model"], &["lm_head"], decoder).await?;
    all.finish().await?;
    let vision = Vision { preprocessor: Box::new(tiling), tower: Tower::new(tower, block, patching) };
    Ok(Network { decoder, vision: Some(vision) })
}
