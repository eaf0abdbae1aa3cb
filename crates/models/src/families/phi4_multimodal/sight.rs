//! The settings of the vision tower and of its image processor.

use ocellus_media::Normalization;
use serde::Deserialize;
use serde_json::{Value, json};

use super::canvas::Canvas;
use super::layout::{EMBEDDERS, Layout};
use crate::config::{CONFIG, Size, overlay, parse, require};
use crate::families::Parts;
use crate::vision::{
    Backbone, BackboneConfig, CropSettings, CropTower, PixelSettings, check_order, layers_before, read_processor,
};
use crate::weights::Weights;
use crate::{ModelError, Vision};

/// SigLIP's, at the published size.
const HEAD_WIDTH: usize = 72;

#[derive(Deserialize)]
struct Processor {
    dynamic_hd: Size<1024>,
    patch_size: Option<usize>,
    size: Option<Square>,
}

#[derive(Deserialize)]
struct Square {
    height: usize,
    width: usize,
}

pub struct Settings {
    file: &'static str,
    processor: Processor,
    normalization: Normalization,
    placeholder: String,
}

impl Settings {
    pub async fn read(parts: Parts<'_>, placeholder: &str) -> Result<Self, ModelError> {
        check_order(&parts.config["embd_layer"]["image_embd_layer"])?;
        let (file, json) = read_processor(parts.checkpoint, "image_processor").await?;
        let defaults = json!({"dynamic_hd": 36, "image_mean": [0.5, 0.5, 0.5], "image_std": [0.5, 0.5, 0.5]});
        let normalization = PixelSettings::read(file, &json, &defaults)?.normalization;
        Ok(Self {
            file,
            processor: parse(file, &overlay([&defaults, &json]))?,
            normalization,
            placeholder: placeholder.into(),
        })
    }

    pub async fn vision(
        self,
        weights: &mut Weights<'_>,
        config: &Value,
        out_width: usize,
    ) -> Result<Vision, ModelError> {
        let (layout, name) = (Layout::of(config), |part: &str| format!("{EMBEDDERS}.image_embed.{part}"));
        let prefix = name("img_processor");
        let stated = match &config["vision_config"] {
            stated if stated.is_object() || layout == Layout::Native => stated.clone(),
            _ => BackboneConfig::implied(weights, &prefix, HEAD_WIDTH)?,
        };
        let defaults = json!({
            "hidden_size": 1152, "intermediate_size": 4304, "num_hidden_layers": 27, "num_attention_heads": 16,
            "image_size": 448, "patch_size": 14, "hidden_act": "gelu_pytorch_tanh", "layer_norm_eps": 1e-6,
        });
        let tower = BackboneConfig::read(&stated, &defaults)?;
        let (grid, Processor { dynamic_hd, patch_size, size }) = (tower.grid(), self.processor);
        require(CONFIG, grid.patches >= 2, "a crop has fewer than two patches along a side")?;
        let crops = [&stated["crop_size"], &config["embd_layer"]["image_embd_layer"]["crop_size"]];
        require(
            CONFIG,
            crops.iter().all(|&side| side.is_null() || *side == grid.side()),
            "crop_size is not what the tower takes",
        )?;
        let agree = patch_size.is_none_or(|side| side == grid.patch)
            && size.is_none_or(|it| [it.width, it.height] == [grid.side(); 2]);
        require(self.file, agree, "its size or patch_size is not what the tower of config.json takes")?;

        let feature =
            [&stated["feature_layer"], &config["img_processor"]["layer_idx"]].into_iter().find(|it| !it.is_null());
        let hub = ["sub_GN", "glb_GN", "img_projection.0", "img_projection.2"];
        let native =
            ["sub_img_feature_extensor", "global_img_feature_extensor", "img_projection_up", "img_projection_down"];
        let settings = CropSettings {
            backbone: Backbone::Siglip,
            block: tower.block()?,
            layers: layers_before(feature.unwrap_or(&json!(-2)), tower.layers())?,
            grid,
            normalization: self.normalization,
            out_width,
            prefix,
            names: layout.pick(hub, native).map(name),
        };
        let tower = weights.defer(move |weights| Box::pin(CropTower::load(weights, settings.clone()))).await?;
        Ok(Vision::new(Canvas { grid, crops: dynamic_hd.0, placeholder: self.placeholder }, tower))
    }
}
