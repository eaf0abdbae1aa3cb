//! SmolVLM and Idefics3: a SigLIP tower over square tiles, a pixel shuffle and a projection into a Llama decoder.

mod config;
mod tiles;
mod tower;

use burn::tensor::Tensor;
use ocellus_media::Image;
use ocellus_shaders::Device;

use super::Parts;
use crate::{Decoder, ImageOptions, ModelError, Network, PreparedImage, Vision};
use config::Settings;
use tiles::Tiling;
use tower::Tower;

pub async fn load(parts: Parts<'_>) -> Result<Network, ModelError> {
    let Settings { decoder, tower, tiling } = Settings::read(parts).await?;
    let mut weights = parts.weights().await?;
    let tower = Tower::load(&mut weights, parts.device, tower, decoder.width).await?;
    let decoder = Decoder::load(&mut weights, "model.text_model", decoder).await?;
    weights.finish().await?;
    Ok(Network { decoder, vision: Some(Box::new(Idefics3 { tower, tiling })) })
}

struct Idefics3 {
    tower: Tower,
    tiling: Tiling,
}

impl Vision for Idefics3 {
    fn placeholder(&self) -> &str {
        tiles::PLACEHOLDER
    }

    fn markers(&self) -> &[&str] {
        &tiles::MARKERS
    }

    fn tile_size(&self) -> [usize; 2] {
        [self.tiling.side; 2]
    }

    fn prepare(&self, image: &Image, options: ImageOptions) -> Result<PreparedImage, ModelError> {
        self.tiling.prepare(image, options)
    }

    fn tokens(&self, _: &Image) -> usize {
        self.tiling.tokens
    }

    fn encode(&self, device: &Device, tile: &Image) -> Tensor<2> {
        self.tower.encode(device, tile)
    }
}
