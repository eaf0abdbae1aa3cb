//! The settings of the model and of its image processor.

use ocellus_shaders::Heads;
use serde::Deserialize;
use serde_json::json;

use super::tiles::Tiling;
use crate::ModelError;
use crate::block::{Biases, BlockNames, BlockSettings, Qkv, Up};
use crate::config::{CONFIG, Size, Small, activation, overlay, parse, require};
use crate::decoder::DecoderSettings;
use crate::families::{Parts, text};
use crate::vision::{Patching, PixelSettings, read_processor};

const NAMES: BlockNames = BlockNames {
    attention_norm: "layer_norm1",
    qkv: Qkv::Apart(["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"]),
    output: "self_attn.out_proj",
    mlp_norm: "layer_norm2",
    up: Up::Plain("mlp.fc1"),
    down: "mlp.fc2",
};

#[derive(Deserialize)]
struct Config {
    #[serde(default)]
    vision_config: VisionConfig,
    scale_factor: Option<Size<16>>,
    #[serde(default)]
    tie_word_embeddings: bool,
}

#[derive(Deserialize)]
#[serde(default)]
struct VisionConfig {
    hidden_size: Small,
    intermediate_size: Size,
    num_hidden_layers: Small,
    num_attention_heads: Small,
    image_size: Small,
    patch_size: Small,
    hidden_act: String,
    layer_norm_eps: f32,
}

impl Default for VisionConfig {
    fn default() -> Self {
        Self {
            hidden_size: Size(1152),
            intermediate_size: Size(3072),
            num_hidden_layers: Size(12),
            num_attention_heads: Size(16),
            image_size: Size(224),
            patch_size: Size(32),
            hidden_act: "gelu_pytorch_tanh".into(),
            layer_norm_eps: 1e-6,
        }
    }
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

pub struct Settings {
    pub decoder: DecoderSettings,
    pub block: BlockSettings,
    pub layers: usize,
    pub patching: Patching,
    pub tiling: Tiling,
}

impl Settings {
    pub async fn read(parts: Parts<'_>) -> Result<Self, ModelError> {
        let Config { vision_config: vision, scale_factor, tie_word_embeddings } = parse(CONFIG, parts.config)?;
        let mut decoder = text::inside(parts.config, &[("llama", text::llama())])?;
        decoder.tied |= tie_word_embeddings;

        let (width, heads, shuffle) =
            (vision.hidden_size.0, vision.num_attention_heads.0, scale_factor.map_or(2, |factor| factor.0));
        let (patch, side) = (vision.patch_size.0, vision.image_size.0 / vision.patch_size.0);
        require(
            CONFIG,
            width.is_multiple_of(heads),
            "the tower's hidden_size is not a multiple of its num_attention_heads",
        )?;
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
        require(file, tile / patch == side, "max_image_size is not the tower's image_size")?;

        let block = BlockSettings {
            names: NAMES,
            width,
            heads: Heads::new(heads, heads, width / heads),
            mlp_width: vision.intermediate_size.0,
            activation: activation(&vision.hidden_act)?,
            biases: Biases::ALL,
            centred: true,
            epsilon: vision.layer_norm_eps,
        };
        let tiling = Tiling {
            side: tile,
            longest_edge: pixels.resizes.then_some(processor.size.longest_edge.0),
            splitting: processor.do_image_splitting,
            tokens: (side / shuffle).pow(2),
            filter: pixels.filter,
        };
        let patching =
            Patching { side: patch, frames: 1, merge: shuffle, normalization: pixels.normalization, rotary: None };
        Ok(Self { decoder, block, layers: vision.num_hidden_layers.0, patching, tiling })
    }
}
