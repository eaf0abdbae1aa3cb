//! The settings of the model and of its image processor.

use serde::Deserialize;
use serde_json::json;

use super::tiles::Tiling;
use crate::ModelError;
use crate::block::BlockSettings;
use crate::config::{CONFIG, Size, overlay, parse, require};
use crate::decoder::DecoderSettings;
use crate::families::{Parts, text};
use crate::vision::{BackboneConfig, CropGrid, Patching, PixelSettings, read_processor};

#[derive(Deserialize)]
struct Config {
    scale_factor: Option<Size<16>>,
    #[serde(default)]
    tie_word_embeddings: bool,
}

#[derive(Deserialize)]
struct Edge {
    longest_edge: Size,
}

#[derive(Deserialize)]
struct ImageProcessor {
    do_image_splitting: bool,
    size: Edge,
    max_image_size: Edge,
}

#[derive(Clone)]
pub struct Settings {
    pub decoder: DecoderSettings,
    pub block: BlockSettings,
    pub layers: usize,
    pub patching: Patching,
    pub tiling: Tiling,
}

impl Settings {
    pub async fn read(parts: Parts<'_>) -> Result<Self, ModelError> {
        let Config { scale_factor, tie_word_embeddings } = parse(CONFIG, parts.config)?;
        let mut decoder = text::inside(parts.config, &[("llama", text::llama())])?;
        decoder.tied |= tie_word_embeddings;

        let defaults = json!({
            "hidden_size": 1152, "intermediate_size": 3072, "num_hidden_layers": 12, "num_attention_heads": 16,
            "image_size": 224, "patch_size": 32, "hidden_act": "gelu_pytorch_tanh", "layer_norm_eps": 1e-6,
        });
        let vision = BackboneConfig::read(&parts.config["vision_config"], &defaults)?;
        let (CropGrid { patches: side, patch }, shuffle) = (vision.grid(), scale_factor.map_or(2, |factor| factor.0));
        require(
            CONFIG,
            side > 0 && side.is_multiple_of(shuffle),
            "the patches along a tile are not a multiple of scale_factor",
        )?;

        let (file, json) = read_processor(parts.checkpoint, "image_processor").await?;
        let defaults = json!({
            "do_image_splitting": true, "size": {"longest_edge": 4 * 364}, "max_image_size": {"longest_edge": 364},
            "resample": 1, "image_mean": [0.5, 0.5, 0.5], "image_std": [0.5, 0.5, 0.5],
        });
        let pixels = PixelSettings::read(file, &json, &defaults)?;
        let processor: ImageProcessor = parse(file, &overlay([&defaults, &json]))?;
        let tile = processor.max_image_size.longest_edge.0;
        require(file, tile / patch == side, "max_image_size is not the tower's image_size in config.json")?;

        let tiling = Tiling {
            side: tile,
            longest_edge: pixels.resizes.then_some(processor.size.longest_edge.0),
            splitting: processor.do_image_splitting,
            tokens: (side / shuffle).pow(2),
            filter: pixels.filter,
        };
        let patching =
            Patching { side: patch, frames: 1, merge: shuffle, normalization: pixels.normalization, rotary: None };
        Ok(Self { decoder, block: vision.block()?, layers: vision.layers(), patching, tiling })
    }
}
