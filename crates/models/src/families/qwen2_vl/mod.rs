//! Qwen2-VL: a tower with 2-D rotary over images and videos of any size, and a Qwen2 decoder with three position axes.

mod config;
mod resolution;

use ocellus_shaders::Activation;

use super::{Parts, Senses};
use crate::block::Block;
use crate::linear::Linear;
use crate::vision::{PatchTower, Projection, TowerParts};
use crate::weights::Weights;
use crate::{Decoder, Encoder, ModelError, Network, Tile, Vision};
use config::Settings;

pub const MLX_NAMES: super::MlxNames =
    &[("language_model.lm_head.", "lm_head."), ("language_model.model.", "model."), ("vision_tower.", "visual.")];

pub async fn load(parts: Parts<'_>) -> Result<Network, ModelError> {
    let settings = Settings::read(parts).await?;
    let mut weights = parts.weights(Senses { vision: &["visual."], audio: &[] }).await?;
    let (decoder, mut vision) = (settings.decoder.clone(), None);
    if parts.sees() {
        let preprocessor = settings.resolution.clone();
        let tower = weights.defer(move |weights| Box::pin(tower(weights, settings.clone()))).await?;
        vision = Some(Vision::new(preprocessor, tower));
    }
    let decoder = Decoder::load(&mut weights, &["model", "model.language_model"], &["lm_head"], decoder).await?;
    weights.finish().await?;
    Ok(Network { decoder, markup: Some(resolution::markup()), vision, hearing: None })
}

async fn tower(weights: &mut Weights<'_>, settings: Settings) -> Result<Box<dyn Encoder<Tile>>, ModelError> {
    let Settings { decoder, block, layers, patching, .. } = settings;
    let prefix = weights.first_of(&["visual", "model.visual"], "patch_embed");
    let name = |part: &str| format!("{prefix}.{part}");

    let patch = [block.width, 3, patching.frames, patching.side, patching.side];
    let merged = block.width * patching.merge.pow(2);
    let tower = TowerParts {
        patch_embedding: Linear::load(weights, &name("patch_embed.proj"), &patch, false).await?,
        positions: None,
        first_norm: None,
        layers: Block::load_all(weights, &name("blocks"), layers, &block).await?,
        pooling: None,
        last_norm: block.norm(weights, &name("merger.ln_q")).await?,
        projector: vec![
            Projection {
                linear: Linear::load(weights, &name("merger.mlp.0"), &[merged, merged], true).await?,
                activation: Some(Activation::Gelu),
            },
            Projection {
                linear: Linear::load(weights, &name("merger.mlp.2"), &[decoder.block.width, merged], true).await?,
                activation: None,
            },
        ],
    };
    Ok(PatchTower::boxed(tower, block, patching))
}
