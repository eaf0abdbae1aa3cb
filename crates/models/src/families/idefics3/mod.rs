//! SmolVLM and Idefics3: a SigLIP tower over square tiles, a pixel shuffle and a projection into a Llama decoder.

mod config;
mod tiles;

use super::{Parts, Senses};
use crate::block::Block;
use crate::linear::Linear;
use crate::vision::{PatchTower, Positions, Projection, TowerParts, positions_by_patch};
use crate::weights::Weights;
use crate::{Decoder, Encoder, ModelError, Network, Tile, Vision};
use config::Settings;

pub const MLX_NAMES: super::MlxNames = &[
    ("language_model.lm_head.", "lm_head."),
    ("language_model.", "model.text_model."),
    ("vision_model.", "model.vision_model."),
    ("connector.", "model.connector."),
];

pub async fn load(parts: Parts<'_>) -> Result<Network, ModelError> {
    let settings = Settings::read(parts).await?;
    let mut weights = parts.weights(Senses { vision: &["vision_model.", "connector."], audio: &[] }).await?;
    let (decoder, mut vision) = (settings.decoder.clone(), None);
    if parts.sees() {
        let preprocessor = settings.tiling.clone();
        let tower = weights.defer(move |weights| Box::pin(tower(weights, settings.clone()))).await?;
        vision = Some(Vision::new(preprocessor, tower));
    }
    let decoder = Decoder::load(&mut weights, &["model.text_model"], &["lm_head"], decoder).await?;
    weights.finish().await?;
    Ok(Network { decoder, markup: Some(tiles::markup()), vision, hearing: None })
}

async fn tower(weights: &mut Weights<'_>, settings: Settings) -> Result<Box<dyn Encoder<Tile>>, ModelError> {
    let Settings { decoder, block, layers, patching, tiling } = settings;
    let (width, patch, side) = (block.width, patching.side, tiling.side / patching.side);
    weights.device().check_fits([side * side, width])?;
    let name = |part: &str| format!("model.vision_model.{part}");
    let table = weights.values(&name("embeddings.position_embedding.weight"), &[side * side, width]).await?;
    let projection = [decoder.block.width, width * patching.merge.pow(2)];
    let tower = TowerParts {
        patch_embedding: Linear::load(weights, &name("embeddings.patch_embedding"), &[width, 3, patch, patch], true)
            .await?,
        positions: Some(Positions::Patches(
            weights.device().floats(positions_by_patch(&table, side), [side * side, width]),
        )),
        first_norm: None,
        layers: Block::load_all(weights, &name("encoder.layers"), layers, &block).await?,
        pooling: None,
        last_norm: block.norm(weights, &name("post_layernorm")).await?,
        projector: vec![Projection {
            linear: Linear::load(weights, "model.connector.modality_projection.proj", &projection, false).await?,
            activation: None,
        }],
    };
    Ok(PatchTower::boxed(tower, block, patching))
}
