//! The tower's settings, from either layout's config and the image processor's.

use ocellus_shaders::{Activation, Sweep};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Parts;
use crate::ModelError;
use crate::config::{CONFIG, Size, Small, activation, overlay, parse, require};
use crate::vision::{MAX_EDGE, PixelSettings, read_processor};

#[derive(Clone)]
pub struct Settings {
    /// The width and height that a picture is scaled to.
    pub size: [usize; 2],
    pub pixels: PixelSettings,
    /// At least one.
    pub stages: Vec<Stage>,
    /// The points along a window.
    pub window: usize,
    pub qkv_bias: bool,
    pub activation: Activation,
    /// The width of an embedding.
    pub out: usize,
}

/// A convolution, and pairs of layers over the grid that it gives.
#[derive(Clone, Copy)]
pub struct Stage {
    pub sweep: Sweep,
    /// The convolution's norm takes its input, where otherwise it takes its output.
    pub norms_first: bool,
    /// The channels before the convolution, and after it.
    pub inputs: usize,
    pub width: usize,
    /// The rows and columns before the convolution, and after it.
    pub input_grid: [usize; 2],
    pub grid: [usize; 2],
    pub mlp_width: usize,
    pub heads: usize,
    pub groups: usize,
    pub depth: usize,
}

type Tiny = Size<64>;

#[derive(Deserialize)]
struct Config {
    depths: Vec<Small>,
    patch_size: Vec<Tiny>,
    patch_stride: Vec<Tiny>,
    patch_padding: Vec<u8>,
    patch_prenorm: Vec<bool>,
    embed_dim: Option<Vec<Small>>,
    /// Microsoft's name for it.
    dim_embed: Vec<Small>,
    num_heads: Vec<Small>,
    num_groups: Vec<Small>,
    window_size: Tiny,
    mlp_ratio: f64,
    qkv_bias: bool,
    activation_function: String,
    image_feature_source: Vec<String>,
}

#[derive(Deserialize)]
struct Processor {
    size: Sides,
    do_center_crop: Option<bool>,
    crop_size: Option<Value>,
    image_seq_length: Option<usize>,
}

#[derive(Deserialize)]
struct Sides {
    width: Size<{ MAX_EDGE as u64 }>,
    height: Size<{ MAX_EDGE as u64 }>,
}

/// The mean of the grid, and then its points.
const FEATURES: [&str; 2] = ["spatial_avg_pool", "temporal_avg_pool"];

impl Settings {
    pub async fn read(parts: Parts<'_>, out: usize) -> Result<Self, ModelError> {
        let (file, json) = read_processor(parts.checkpoint, "image_processor").await?;
        let (pixels, processor) = (PixelSettings::read(file, &json, &json!({}))?, parse::<Processor>(file, &json)?);
        let crops = processor.do_center_crop == Some(true) && processor.crop_size.as_ref() != Some(&json["size"]);
        if crops || !pixels.resizes {
            return Err(ModelError::Unsupported(format!("a Florence-2 whose {file} crops images or keeps their size")));
        }

        let defaults = json!({
            "depths": [1, 1, 9, 1], "patch_size": [7, 3, 3, 3], "patch_stride": [4, 2, 2, 2],
            "patch_padding": [3, 1, 1, 1], "patch_prenorm": [false, true, true, true],
            "dim_embed": [128, 256, 512, 1024], "num_heads": [4, 8, 16, 32], "num_groups": [4, 8, 16, 32],
            "window_size": 12, "mlp_ratio": 4.0, "qkv_bias": true, "activation_function": "gelu",
            "image_feature_source": FEATURES,
        });
        let config: Config = parse(CONFIG, &overlay([&defaults, &parts.config["vision_config"]]))?;
        if config.image_feature_source != FEATURES {
            return Err(ModelError::Unsupported(format!("the image_feature_source {:?}", config.image_feature_source)));
        }
        let size = [processor.size.width.0, processor.size.height.0];
        let settings = Self {
            size,
            pixels,
            stages: config.stages([size[1], size[0]])?,
            window: config.window_size.0,
            qkv_bias: config.qkv_bias,
            activation: activation(&config.activation_function)?,
            out,
        };
        let tokens = settings.tokens();
        let agrees = processor.image_seq_length.is_none_or(|stated| stated == tokens);
        require(
            file,
            agrees,
            &format!("image_seq_length is not the {tokens} embeddings that its size and config.json give"),
        )?;
        Ok(settings)
    }

    pub fn last(&self) -> Stage {
        self.stages[self.stages.len() - 1]
    }

    /// At its peak the device's pool holds about sixteen activations of the largest stage, as measured on the base model.
    pub fn working_bytes(&self) -> u64 {
        16 * 4 * self.stages.iter().map(|stage| stage.points() as u64 * stage.width as u64).max().unwrap_or(0)
    }

    /// How many embeddings a picture becomes.
    pub fn tokens(&self) -> usize {
        1 + self.last().points()
    }
}

impl Stage {
    pub fn points(self) -> usize {
        self.grid[0] * self.grid[1]
    }
}

impl Config {
    fn stages(&self, mut input_grid: [usize; 2]) -> Result<Vec<Stage>, ModelError> {
        let widths = self.embed_dim.as_ref().unwrap_or(&self.dim_embed);
        let lengths = [
            self.depths.len(),
            self.patch_size.len(),
            self.patch_stride.len(),
            self.patch_padding.len(),
            self.patch_prenorm.len(),
            self.num_heads.len(),
            self.num_groups.len(),
        ];
        let alike = !widths.is_empty() && lengths.iter().all(|&length| length == widths.len());
        require(CONFIG, alike, "the lists in vision_config do not each have an entry for every stage")?;

        let (mut stages, mut inputs) = (Vec::new(), 3);
        for (at, &Size(width)) in widths.iter().enumerate() {
            let (taps, padding) = (self.patch_size[at].0, usize::from(self.patch_padding[at]));
            let fits = 2 * padding < taps && input_grid.iter().all(|length| length + 2 * padding >= taps);
            require(CONFIG, fits, "a patch_size does not suit its patch_padding, or the image processor's size")?;
            let (heads, groups) = (self.num_heads[at].0, self.num_groups[at].0);
            let divides = width.is_multiple_of(heads) && width.is_multiple_of(groups);
            require(CONFIG, divides, "the width of a stage is not a multiple of its num_heads and num_groups")?;
            let mlp_width = (width as f64 * self.mlp_ratio) as usize;
            require(CONFIG, mlp_width > 0 && self.mlp_ratio <= 64.0, "mlp_ratio is too small, or above 64")?;

            let sweep = Sweep { taps, stride: self.patch_stride[at].0, padding: [padding; 2] };
            let grid = input_grid.map(|length| sweep.outputs(length));
            let (norms_first, depth) = (self.patch_prenorm[at], self.depths[at].0);
            stages.push(Stage { sweep, norms_first, inputs, width, input_grid, grid, mlp_width, heads, groups, depth });
            (inputs, input_grid) = (width, grid);
        }
        Ok(stages)
    }
}
