//! The settings of the model and of its image and video processors.

use ocellus_shaders::{Heads, Rotary};
use serde::Deserialize;
use serde_json::json;

use super::resolution::{Limits, Resolution};
use crate::ModelError;
use crate::block::{Biases, BlockNames, BlockSettings, Norms, Qkv, Up};
use crate::config::{CONFIG, Size, Small, activation, overlay, parse, require};
use crate::decoder::{DecoderSettings, Dialect, plain_frequencies, tower_rope_base};
use crate::families::{Parts, text};
use crate::vision::{FrameRate, FrameSampling, Patching, PixelSettings, read_processor};

const NAMES: BlockNames = BlockNames {
    attention_norm: "norm1",
    qkv: Qkv::Fused("attn.qkv"),
    output: "attn.proj",
    mlp_norm: "norm2",
    up: Up::Plain("mlp.fc1"),
    down: "mlp.fc2",
};

/// Its `hidden_size` is not the tower's but the decoder's.
#[derive(Deserialize)]
struct VisionConfig {
    depth: Small,
    embed_dim: Small,
    mlp_ratio: f64,
    num_heads: Small,
    hidden_act: String,
    patch_size: Size<256>,
    spatial_merge_size: Size<16>,
    temporal_patch_size: Size<16>,
}

#[derive(Deserialize)]
struct Processor {
    min_pixels: Option<Pixels>,
    max_pixels: Option<Pixels>,
    size: Option<Edges>,
    patch_size: Option<usize>,
    merge_size: Option<usize>,
    temporal_patch_size: Option<usize>,
    fps: Option<f64>,
    min_frames: Option<Size>,
    max_frames: Option<Size>,
}

/// Areas, despite their names.
#[derive(Deserialize)]
struct Edges {
    shortest_edge: Option<Pixels>,
    longest_edge: Option<Pixels>,
}

type Pixels = Size<{ 1 << 31 }>;

#[derive(Clone)]
pub struct Settings {
    pub decoder: DecoderSettings,
    pub block: BlockSettings,
    pub layers: usize,
    pub patching: Patching,
    pub resolution: Resolution,
}

impl Settings {
    pub async fn read(parts: Parts<'_>) -> Result<Self, ModelError> {
        let config = parts.config;
        let text = if config["text_config"].is_object() { &config["text_config"] } else { config };
        let mut decoder = DecoderSettings::read(text, &dialect())?;
        decoder.tied |= config["tie_word_embeddings"] == true;

        let defaults = json!({
            "depth": 32, "embed_dim": 1280, "mlp_ratio": 4, "num_heads": 16, "hidden_act": "quick_gelu",
            "patch_size": 14, "spatial_merge_size": 2, "temporal_patch_size": 2,
        });
        let vision: VisionConfig = parse(CONFIG, &overlay([&defaults, &config["vision_config"]]))?;
        let (width, heads) = (vision.embed_dim.0, vision.num_heads.0);
        require(
            CONFIG,
            width.is_multiple_of(4 * heads),
            "the tower's embed_dim is not a multiple of 4 times num_heads",
        )?;
        let mlp_width = (width as f64 * vision.mlp_ratio) as usize;
        require(CONFIG, (1..1 << 20).contains(&mlp_width), "the tower's mlp_ratio is out of range")?;
        let block = BlockSettings {
            names: NAMES,
            width,
            heads: Heads::new(heads, heads, width / heads),
            mlp_width,
            activation: activation(&vision.hidden_act)?,
            biases: Biases::ALL,
            norms: Norms::Layer,
            epsilon: 1e-6,
            sandwich: None,
        };

        let (side, merge, frames) = (vision.patch_size.0, vision.spatial_merge_size.0, vision.temporal_patch_size.0);
        let factor = side * merge;
        let (_, pixels, images) = processor(parts, "image_processor", &vision, [56 * 56, 1280 * 28 * 28]).await?;
        let (video, _, videos) = processor(parts, "video_processor", &vision, [128 * 28 * 28, 768 * 28 * 28]).await?;
        let sampling = FrameSampling {
            step: frames,
            default: FrameRate::PerSecond(video.fps.filter(|&fps| fps > 0.0).unwrap_or(2.0)),
            least: video.min_frames.map_or(4, |count| count.0),
            most: video.max_frames.map_or(768, |count| count.0),
        };
        let frequencies = plain_frequencies(tower_rope_base(&config["vision_config"], 10_000.0)?, width / heads / 2);
        let pairs = [0, 1].into_iter().flat_map(|axis| frequencies.iter().map(move |&frequency| (frequency, axis)));
        let patching =
            Patching { side, frames, merge, normalization: pixels.normalization, rotary: Some(Rotary::new(pairs)) };
        let resolution = Resolution { factor, filter: pixels.filter, images, videos, sampling };
        Ok(Self { decoder, block, layers: vision.depth.0, patching, resolution })
    }
}

fn dialect() -> Dialect {
    let qwen2 = text::qwen2();
    let defaults = json!({
        "vocab_size": 152_064, "hidden_size": 8192, "intermediate_size": 29_568, "num_hidden_layers": 80,
        "num_attention_heads": 64, "num_key_value_heads": 8, "rms_norm_eps": 1e-5, "max_window_layers": 80,
        "rope_theta": 1e6, "default_mrope_section": [16, 24, 24],
    });
    Dialect { defaults: overlay([&qwen2.defaults, &defaults]), ..qwen2 }
}

async fn processor(
    parts: Parts<'_>,
    kind: &str,
    vision: &VisionConfig,
    [least, most]: [usize; 2],
) -> Result<(Processor, PixelSettings, Limits), ModelError> {
    let (file, json) = read_processor(parts.checkpoint, kind).await?;
    let (own, pixels): (Processor, _) = (parse(file, &json)?, PixelSettings::read(file, &json, &json!({}))?);
    let stated = [own.patch_size, own.merge_size, own.temporal_patch_size];
    let model = [vision.patch_size.0, vision.spatial_merge_size.0, vision.temporal_patch_size.0];
    let agree = stated.into_iter().zip(model).all(|(stated, model)| stated.is_none_or(|stated| stated == model));
    require(file, agree, "its patch or merge sizes are not those of config.json")?;
    require(file, pixels.resizes, "do_resize is off, and the tower takes only whole squares of patches")?;
    let edges = own.size.as_ref();
    let limits = Limits {
        least: own.min_pixels.or(edges.and_then(|size| size.shortest_edge)).map_or(least, |pixels| pixels.0),
        most: own.max_pixels.or(edges.and_then(|size| size.longest_edge)).map_or(most, |pixels| pixels.0),
    };
    Ok((own, pixels, limits))
}
