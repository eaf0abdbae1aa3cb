//! The settings of the model and of its image processor.

use ocellus_media::{Filter, Normalization};
use ocellus_shaders::Heads;
use serde::Deserialize;

use super::tiles::Tiling;
use super::tower::TowerSettings;
use crate::ModelError;
use crate::config::{CONFIG, Size, Small, activation, parse, require};
use crate::decoder::DecoderSettings;
use crate::families::Parts;
use crate::vit::VitSettings;

const PREPROCESSOR: &str = "preprocessor_config.json";
const PROCESSOR: &str = "processor_config.json";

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
#[serde(default)]
struct ImageProcessor {
    do_resize: bool,
    do_image_splitting: bool,
    do_rescale: bool,
    do_normalize: bool,
    size: Edge,
    max_image_size: Edge,
    resample: u32,
    rescale_factor: f32,
    image_mean: [f32; 3],
    image_std: [f32; 3],
}

impl Default for ImageProcessor {
    fn default() -> Self {
        Self {
            do_resize: true,
            do_image_splitting: true,
            do_rescale: true,
            do_normalize: true,
            size: Edge { longest_edge: Size(4 * 364) },
            max_image_size: Edge { longest_edge: Size(364) },
            resample: 1,
            rescale_factor: 1.0 / 255.0,
            image_mean: [0.5; 3],
            image_std: [0.5; 3],
        }
    }
}

impl ImageProcessor {
    /// Current transformers saves these settings inside the processor's, where older versions gave them a file.
    async fn read(parts: Parts<'_>) -> Result<(&'static str, Self), ModelError> {
        match parts.checkpoint.json(PROCESSOR).await?.as_ref().and_then(|processor| processor.get("image_processor")) {
            Some(nested) => Ok((PROCESSOR, parse(PROCESSOR, nested)?)),
            None => Ok((PREPROCESSOR, parse(PREPROCESSOR, &parts.checkpoint.required_json(PREPROCESSOR).await?)?)),
        }
    }

    fn normalization(&self) -> Normalization {
        let (mean, std) = if self.do_normalize { (self.image_mean, self.image_std) } else { ([0.0; 3], [1.0; 3]) };
        Normalization { rescale: if self.do_rescale { self.rescale_factor } else { 1.0 }, mean, std }
    }
}

pub struct Settings {
    pub decoder: DecoderSettings,
    pub tower: TowerSettings,
    pub tiling: Tiling,
}

impl Settings {
    pub async fn read(parts: Parts<'_>) -> Result<Self, ModelError> {
        let Config { vision_config: vision, scale_factor, tie_word_embeddings } = parse(CONFIG, parts.config)?;
        let text = &parts.config["text_config"];
        require(CONFIG, text.is_object(), "it has no text_config")?;
        if let Some(other) = text["model_type"].as_str().filter(|&name| name != "llama") {
            return Err(ModelError::Unsupported(format!("an idefics3 text model of the type {other:?}")));
        }
        let mut decoder = DecoderSettings::llama(text)?;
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

        let (file, processor) = ImageProcessor::read(parts).await?;
        let tile = processor.max_image_size.longest_edge.0;
        require(file, tile / patch == side, "max_image_size is not the tower's image_size")?;
        require(
            file,
            processor.image_std.iter().all(|&std| std > 0.0) && processor.rescale_factor > 0.0,
            "image_std or rescale_factor is not positive",
        )?;
        let filter = Filter::from_pillow_code(processor.resample).ok_or_else(|| {
            ModelError::Unsupported(format!("the resampling filter {} in {file}", processor.resample))
        })?;

        let vit = VitSettings {
            layers: vision.num_hidden_layers.0,
            heads: Heads::new(heads, heads, width / heads),
            mlp_width: vision.intermediate_size.0,
            activation: activation(&vision.hidden_act)?,
            epsilon: vision.layer_norm_eps,
        };
        let tiling = Tiling {
            side: tile,
            longest_edge: processor.do_resize.then_some(processor.size.longest_edge.0),
            splitting: processor.do_image_splitting,
            tokens: (side / shuffle).pow(2),
            filter,
        };
        Ok(Self {
            decoder,
            tower: TowerSettings { vit, patch, side, shuffle, normalization: processor.normalization() },
            tiling,
        })
    }
}
