//! Mistral 3: a Pixtral tower over images of any size, a patch merger, and a Mistral or Ministral decoder.

mod config;
mod rows;

use super::{Parts, Senses};
use crate::block::Block;
use crate::linear::Linear;
use crate::vision::{PatchTower, Projection, TowerParts};
use crate::weights::Weights;
use crate::{Decoder, Encoder, ModelError, Network, Tile, Vision};
use config::Settings;

pub const MLX_NAMES: super::MlxNames = &[("vision_tower.vision_model.", "vision_tower.")];

pub async fn load(parts: Parts<'_>) -> Result<Network, ModelError> {
    let settings = Settings::read(parts).await?;
    let mut weights =
        parts.weights(Senses { vision: &["vision_tower.", "multi_modal_projector."], audio: &[] }).await?;
    let (decoder, mut vision) = (settings.decoder.clone(), None);
    if parts.sees() {
        let preprocessor = settings.rows.clone();
        let tower = weights.defer(move |weights| Box::pin(tower(weights, settings.clone()))).await?;
        vision = Some(Vision::new(preprocessor, tower));
    }
    let decoder = Decoder::load(
        &mut weights,
        &["language_model.model", "model.language_model"],
        &["language_model.lm_head", "lm_head"],
        decoder,
    )
    .await?;
    weights.finish().await?;
    Ok(Network { decoder, markup: Some(rows::markup()), vision, hearing: None })
}

async fn tower(weights: &mut Weights<'_>, settings: Settings) -> Result<Box<dyn Encoder<Tile>>, ModelError> {
    let Settings { decoder, block, layers, activation, projector_bias, patching, .. } = settings;
    let tower = weights.first_of(&["vision_tower", "model.vision_tower"], "patch_conv");
    let projector = weights.first_of(&["multi_modal_projector", "model.multi_modal_projector"], "norm");
    let (width, out) = (block.width, decoder.block.width);

    // The layers after the one whose features are used are stored, and never run.
    (layers.used..layers.stored).for_each(|layer| weights.skip(&format!("{tower}.transformer.layers.{layer}.")));
    let (patch, area) = ([width, 3, patching.side, patching.side], patching.merge.pow(2));
    let merger = format!("{projector}.patch_merger.merging_layer");
    let tower = TowerParts {
        patch_embedding: Linear::load(weights, &format!("{tower}.patch_conv"), &patch, false).await?,
        positions: None,
        first_norm: Some(block.norm(weights, &format!("{tower}.ln_pre")).await?),
        layers: Block::load_all(weights, &format!("{tower}.transformer.layers"), layers.used, &block).await?,
        pooling: None,
        last_norm: weights.rms_norm(&format!("{projector}.norm"), width, decoder.block.epsilon).await?,
        projector: vec![
            Projection {
                linear: Linear::channel_major(weights, &merger, &[width, width * area], width, false).await?,
                activation: None,
            },
            Projection {
                linear: Linear::load(weights, &format!("{projector}.linear_1"), &[out, width], projector_bias).await?,
                activation: Some(activation),
            },
            Projection {
                linear: Linear::load(weights, &format!("{projector}.linear_2"), &[out, out], projector_bias).await?,
                activation: None,
            },
        ],
    };
    Ok(PatchTower::boxed(tower, block, patching))
}
