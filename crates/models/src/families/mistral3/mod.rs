//! Mistral 3: a Pixtral tower over images of any size, a patch merger, and a Mistral or Ministral decoder.

mod config;
mod rows;

use super::Parts;
use crate::block::Block;
use crate::linear::Linear;
use crate::vision::{Projection, TowerParts};
use crate::{Decoder, ModelError, Network, Tower, Vision};
use config::Settings;

pub async fn load(parts: Parts<'_>) -> Result<Network, ModelError> {
    let Settings { decoder, block, layers, activation, projector_bias, patching, rows } = Settings::read(parts).await?;
    let mut all = parts.weights().await?;
    let tower = all.first_of(&["vision_tower", "model.vision_tower"], "patch_conv");
    let projector = all.first_of(&["multi_modal_projector", "model.multi_modal_projector"], "norm");
    let (weights, width, out) = (&mut all, block.width, decoder.block.width);

    // The layers after the one whose features are used are stored, and never run.
    (layers.used..layers.stored).for_each(|layer| weights.skip(&format!("{tower}.transformer.layers.{layer}.")));
    let (patch, area) = ([width, 3, patching.side, patching.side], patching.merge.pow(2));
    let merger = format!("{projector}.patch_merger.merging_layer");
    let tower = TowerParts {
        patch_embedding: Linear::load(weights, &format!("{tower}.patch_conv"), &patch, false).await?,
        positions: None,
        first_norm: Some(block.norm(weights, &format!("{tower}.ln_pre")).await?),
        layers: Block::load_all(weights, &format!("{tower}.transformer.layers"), layers.used, &block).await?,
        last_norm: weights.rms_norm(&format!("{projector}.norm"), width, decoder.block.epsilon).await?,
        projector: vec![
            Projection {
                linear: Linear::channel_major(weights, &merger, width, [width, area]).await?,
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
    let (prefixes, heads) = (["language_model.model", "model.language_model"], ["language_model.lm_head", "lm_head"]);
    let decoder = Decoder::load(weights, &prefixes, &heads, decoder).await?;
    all.finish().await?;
    let vision = Vision { preprocessor: Box::new(rows), tower: Tower::new(tower, block, patching) };
    Ok(Network { decoder, vision: Some(vision) })
}
