//! The vision tower: its settings and its tensors.

use ocellus_media::Normalization;
use ocellus_shaders::{Heads, Rotary};
use serde::Deserialize;
use serde_json::json;

use super::budget::Budget;
use crate::block::{Biases, Block, BlockNames, BlockSettings, Norms, Qkv, Sandwich, Up};
use crate::config::{CONFIG, Epsilon, Size, Small, activation, overlay, parse, require};
use crate::decoder::{plain_frequencies, tower_rope_base};
use crate::families::Parts;
use crate::linear::Linear;
use crate::vision::{
    FrameRate, FrameSampling, MAX_EDGE, PatchTower, Patching, PixelSettings, Positions, Projection, TowerParts,
    averaging, read_processor,
};
use crate::weights::Weights;
use crate::{Encoder, ModelError, Tile};

const NAMES: BlockNames = BlockNames {
    attention_norm: "input_layernorm",
    qkv: Qkv::Apart(["self_attn.q_proj.linear", "self_attn.k_proj.linear", "self_attn.v_proj.linear"]),
    output: "self_attn.o_proj.linear",
    mlp_norm: "pre_feedforward_layernorm",
    up: Up::Gated(["mlp.gate_proj.linear", "mlp.up_proj.linear"]),
    down: "mlp.down_proj.linear",
};

#[derive(Clone, Deserialize)]
struct Config {
    hidden_size: Small,
    intermediate_size: Size,
    num_hidden_layers: Small,
    num_attention_heads: Small,
    num_key_value_heads: Small,
    head_dim: Small,
    hidden_activation: String,
    rms_norm_eps: Epsilon,
    pooling_kernel_size: Size<16>,
    patch_size: Size<256>,
    position_embedding_size: Size,
    use_clipped_linears: bool,
    standardize: bool,
}

#[derive(Deserialize)]
struct Processor {
    patch_size: usize,
    pooling_kernel_size: usize,
    max_soft_tokens: Small,
    num_frames: Option<Size>,
}

#[derive(Clone)]
pub struct Settings {
    config: Config,
    block: BlockSettings,
    patching: Patching,
    pub budget: Budget,
}

impl Settings {
    pub async fn read(parts: Parts<'_>) -> Result<Self, ModelError> {
        let defaults = json!({
            "hidden_size": 768, "intermediate_size": 3072, "num_hidden_layers": 16, "num_attention_heads": 12,
            "num_key_value_heads": 12, "head_dim": 64, "hidden_activation": "gelu_pytorch_tanh", "rms_norm_eps": 1e-6,
            "pooling_kernel_size": 3, "patch_size": 16, "position_embedding_size": 10_240, "use_clipped_linears": false,
            "standardize": false,
        });
        let config: Config = parse(CONFIG, &overlay([&defaults, &parts.config["vision_config"]]))?;
        let (heads, head_width) = (config.num_attention_heads.0, config.head_dim.0);
        require(CONFIG, head_width.is_multiple_of(4), "the tower's head_dim is not a multiple of 4")?;
        if config.num_key_value_heads.0 != heads {
            return Err(ModelError::Unsupported(
                "a vision tower with grouped heads (num_key_value_heads in config.json)".into(),
            ));
        }
        let block = BlockSettings {
            names: NAMES,
            width: config.hidden_size.0,
            heads: Heads { scale: 1.0, ..Heads::new(heads, heads, head_width) },
            mlp_width: config.intermediate_size.0,
            activation: activation(&config.hidden_activation)?,
            biases: Biases::NONE,
            norms: Norms::Rms,
            epsilon: config.rms_norm_eps.0,
            sandwich: Some(Sandwich { clips: config.use_clipped_linears, ..Sandwich::default() }),
        };

        let (images, pixels) = config.processor(parts, "image_processor", 280).await?;
        let (videos, _) = config.processor(parts, "video_processor", 70).await?;
        // The model maps the processor's values from 0..1 to -1..1.
        let Normalization { rescale, mean, std } = pixels.normalization;
        let mean = [0, 1, 2].map(|channel| mean[channel] + std[channel] / 2.0);
        let normalization = Normalization { rescale, mean, std: std.map(|std| std / 2.0) };
        // The first half of a head turns by the column, and the second by the row.
        let frequencies = plain_frequencies(tower_rope_base(&parts.config["vision_config"], 100.0)?, head_width / 2);
        let pairs = [1, 0].into_iter().flat_map(|axis| frequencies.iter().map(move |&frequency| (frequency, axis)));
        let rotary = Some(Rotary { span: head_width / 4, ..Rotary::new(pairs) });

        let (side, merge) = (config.patch_size.0, config.pooling_kernel_size.0);
        let default = FrameRate::InAll(videos.num_frames.map_or(32, |count| count.0));
        let budget = Budget {
            factor: side * merge,
            longest: config.position_embedding_size.0 / merge,
            filter: pixels.filter,
            image_tokens: images.max_soft_tokens.0,
            frame_tokens: videos.max_soft_tokens.0,
            sampling: FrameSampling { step: 1, default, least: 1, most: usize::MAX },
        };
        require(CONFIG, budget.longest > 0, "position_embedding_size is below pooling_kernel_size")?;
        Ok(Self { config, block, patching: Patching { side, frames: 1, merge, normalization, rotary }, budget })
    }

    pub async fn tower(
        self,
        weights: &mut Weights<'_>,
        out_width: usize,
    ) -> Result<Box<dyn Encoder<Tile>>, ModelError> {
        let Self { config, block, patching, .. } = self;
        let (width, area, name) =
            (block.width, patching.side.pow(2), |part: &str| format!("model.vision_tower.{part}"));
        // A stored patch goes by pixel and then by channel.
        let stored_column = |column: usize| column % area * 3 + column / area;
        let patches =
            Linear::reordered(weights, &name("patch_embedder.input_proj"), &[width, 3 * area], stored_column).await?;
        let table = name("patch_embedder.position_embedding_table");
        let positions = weights.flattened(&table, [config.position_embedding_size.0, width]).await?;
        if positions.storage() == ocellus_shaders::Storage::Fp8 {
            return Err(ModelError::Unsupported("a position table in FP8".into()));
        }

        let (mut scales, mut biases) = (vec![1.0; width], vec![0.0; width]);
        if config.standardize {
            scales = weights.values(&name("std_scale"), &[width]).await?;
            biases = weights.values(&name("std_bias"), &[width]).await?;
        }
        let gains: Vec<f32> = scales.iter().map(|scale| scale * (width as f32).sqrt()).collect();
        let shifts = biases.iter().zip(&scales).map(|(bias, scale)| -bias * scale).collect();
        let linear =
            Linear::load(weights, "model.embed_vision.embedding_projection", &[out_width, width], false).await?;
        let tower = TowerParts {
            patch_embedding: patches,
            positions: Some(Positions::Axes(positions)),
            first_norm: None,
            layers: Block::load_all(weights, &name("encoder.layers"), config.num_hidden_layers.0, &block).await?,
            pooling: Some(averaging(&weights.device(), patching.merge.pow(2), &gains, shifts)),
            last_norm: weights.norm_of(vec![1.0; width], block.epsilon),
            projector: vec![Projection { linear, activation: None }],
        };
        Ok(PatchTower::boxed(tower, block, patching))
    }
}

impl Config {
    async fn processor(
        &self,
        parts: Parts<'_>,
        kind: &str,
        tokens: usize,
    ) -> Result<(Processor, PixelSettings), ModelError> {
        let (file, json) = read_processor(parts.checkpoint, kind).await?;
        let defaults = json!({
            "patch_size": 16, "pooling_kernel_size": 3, "max_soft_tokens": tokens, "image_mean": [0, 0, 0], "image_std": [1, 1, 1],
        });
        let pixels = PixelSettings::read(file, &json, &defaults)?;
        let own: Processor = parse(file, &overlay([&defaults, &json]))?;
        let agree = (own.patch_size, own.pooling_kernel_size) == (self.patch_size.0, self.pooling_kernel_size.0);
        require(file, agree, "its patch or pooling sizes are not those of config.json")?;
        let side = (own.patch_size * own.pooling_kernel_size) as u64;
        let fits = own.max_soft_tokens.0 as u64 * side * side <= (MAX_EDGE as u64).pow(2);
        require(file, fits, "max_soft_tokens would enlarge every picture to more than 16 megapixels")?;
        require(file, pixels.resizes, "do_resize is off, and the tower takes only whole squares of patches")?;
        Ok((own, pixels))
    }
}
