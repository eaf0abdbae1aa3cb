//! The settings of the model and of its image processor.

use ocellus_shaders::{Activation, Heads, Rotary};
use serde::Deserialize;
use serde_json::{Value, json};

use super::rows::Rows;
use crate::ModelError;
use crate::block::{Biases, BlockNames, BlockSettings, Norms, Qkv, Up};
use crate::config::{CONFIG, Size, Small, activation, overlay, parse, require};
use crate::decoder::{DecoderSettings, plain_frequencies, tower_rope_base};
use crate::families::{Parts, text};
use crate::vision::{Patching, PixelSettings, layers_before, read_processor};

const NAMES: BlockNames = BlockNames {
    attention_norm: "attention_norm",
    qkv: Qkv::Apart(["attention.q_proj", "attention.k_proj", "attention.v_proj"]),
    output: "attention.o_proj",
    mlp_norm: "ffn_norm",
    up: Up::Gated(["feed_forward.gate_proj", "feed_forward.up_proj"]),
    down: "feed_forward.down_proj",
};

#[derive(Deserialize)]
struct Config {
    projector_hidden_act: String,
    multimodal_projector_bias: bool,
    spatial_merge_size: Size<16>,
    vision_feature_layer: Value,
    tie_word_embeddings: bool,
}

#[derive(Deserialize)]
struct VisionConfig {
    hidden_size: Small,
    intermediate_size: Size,
    num_hidden_layers: Small,
    num_attention_heads: Small,
    patch_size: Size<256>,
    hidden_act: String,
}

#[derive(Deserialize)]
struct Edge {
    longest_edge: Small,
}

#[derive(Clone, Copy)]
pub struct Layers {
    pub used: usize,
    pub stored: usize,
}

#[derive(Clone)]
pub struct Settings {
    pub decoder: DecoderSettings,
    pub block: BlockSettings,
    pub layers: Layers,
    /// The projector's.
    pub activation: Activation,
    pub projector_bias: bool,
    pub patching: Patching,
    pub rows: Rows,
}

impl Settings {
    pub async fn read(parts: Parts<'_>) -> Result<Self, ModelError> {
        let defaults = json!({
            "projector_hidden_act": "gelu", "multimodal_projector_bias": false, "spatial_merge_size": 2,
            "vision_feature_layer": -1, "tie_word_embeddings": true,
        });
        let config: Config = parse(CONFIG, &overlay([&defaults, parts.config]))?;
        let mut decoder =
            text::inside(parts.config, &[("mistral", text::mistral()), ("ministral3", text::ministral3())])?;
        decoder.tied |= config.tie_word_embeddings;

        let defaults = json!({
            "hidden_size": 1024, "intermediate_size": 4096, "num_hidden_layers": 24, "num_attention_heads": 16,
            "patch_size": 16, "hidden_act": "gelu",
        });
        let vision: VisionConfig = parse(CONFIG, &overlay([&defaults, &parts.config["vision_config"]]))?;
        let (width, heads) = (vision.hidden_size.0, vision.num_attention_heads.0);
        let even = width.is_multiple_of(4 * heads);
        require(CONFIG, even, "the tower's hidden_size is not a multiple of 4 times its num_attention_heads")?;
        let block = BlockSettings {
            names: NAMES,
            width,
            heads: Heads::new(heads, heads, width / heads),
            mlp_width: vision.intermediate_size.0,
            activation: activation(&vision.hidden_act)?,
            biases: Biases::NONE,
            norms: Norms::Rms,
            epsilon: 1e-5,
            sandwich: None,
        };

        let (file, processor) = read_processor(parts.checkpoint, "image_processor").await?;
        let pixels = PixelSettings::read(file, &processor, &json!({}))?;
        require(file, pixels.resizes, "do_resize is off, and the tower takes only whole squares of patches")?;
        let size: Edge = parse(file, &overlay([&json!({"longest_edge": 1024}), &processor["size"]]))?;

        // Rows take the even frequencies, and columns the odd.
        let frequencies = plain_frequencies(tower_rope_base(&parts.config["vision_config"], 10_000.0)?, width / heads);
        let pairs =
            [0, 1].into_iter().flat_map(|axis| frequencies[axis..].iter().step_by(2).map(move |&turn| (turn, axis)));
        let (side, merge) = (vision.patch_size.0, config.spatial_merge_size.0);
        Ok(Self {
            decoder,
            block,
            layers: Layers {
                used: layers_before(&config.vision_feature_layer, vision.num_hidden_layers.0)?,
                stored: vision.num_hidden_layers.0,
            },
            activation: activation(&config.projector_hidden_act)?,
            projector_bias: config.multimodal_projector_bias,
            patching: Patching {
                side,
                frames: 1,
                merge,
                normalization: pixels.normalization,
                rotary: Some(Rotary::new(pairs)),
            },
            rows: Rows { factor: side * merge, longest_edge: size.longest_edge.0, filter: pixels.filter },
        })
    }
}
