//! Qwen2-VL: a tower with 2-D rotary over images and videos of any size, and a Qwen2 decoder with three position axes.

mod config;
mod frames;
mod resolution;

use ocellus_shaders::Activation;

use super::Parts;
use crate::block::Block;
use crate::linear::Linear;
use crate::vision::{Projection, TowerParts};
use crate::{Decoder, ModelError, Network, Tower, Vision};
use config::Settings;

pub async fn load(parts: Parts<'_>) -> Result<Network, ModelError> {
    let Settings { decoder, block, layers, patching, resolution } = Settings::read(parts).await?;
    let mut all = parts.weights().await?;
    let prefix = all.first_of(&["visual", "model.visual"], "patch_embed");
    let (weights, name) = (&mut all, |part: &str| format!("{prefix}.{part}"));

    let patch = [block.width, 3, patching.frames, patching.side, patching.side];
    let merged = block.width * patching.merge.pow(2);
    let tower = TowerParts {
        patch_embedding: Linear::load(weights, &name("patch_embed.proj"), &patch, false).await?,
        positions: None,
        first_norm: None,
        layers: Block::load_all(weights, &name("blocks"), layers, &block).await?,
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
    let decoder = Decoder::load(weights, &["model", "model.language_model"], &["lm_head"], decoder).await?;
    all.finish().await?;
    let vision = Vision { preprocessor: Box::new(resolution), tower: Tower::new(tower, block, patching) };
    Ok(Network { decoder, vision: Some(vision) })
}
