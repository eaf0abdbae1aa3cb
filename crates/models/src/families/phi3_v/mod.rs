//! Phi-3-vision and Phi-3.5-vision: a CLIP tower over crops and an overview, and a Phi-3 decoder.

mod canvas;

use serde::Deserialize;
use serde_json::json;

use super::{Parts, Senses, text};
use crate::config::{CONFIG, Size, overlay, parse, require};
use crate::decoder::DecoderSettings;
use crate::vision::{
    Backbone, BackboneConfig, CropSettings, CropTower, PixelSettings, check_order, layers_before, read_processor,
};
use crate::{Content, Decoder, Input, Markup, ModelError, Network, Vision};
use canvas::Canvas;

const EMBEDDER: &str = "model.vision_embed_tokens";
/// CLIP's, at every size.
const HEAD_WIDTH: usize = 64;

#[derive(Deserialize)]
struct Processor {
    num_crops: Size<1024>,
}

pub async fn load(parts: Parts<'_>) -> Result<Network, ModelError> {
    let (config, name) = (parts.config, |part: &str| format!("{EMBEDDER}.{part}"));
    let decoder = DecoderSettings::read(config, &text::phi3())?;
    check_order(&config["embd_layer"])?;
    let (file, json) = read_processor(parts.checkpoint, "image_processor").await?;
    let normalization = PixelSettings::read(file, &json, &json!({}))?.normalization;
    let processor: Processor = parse(file, &overlay([&json!({"num_crops": 1}), &json]))?;

    let mut weights = parts.weights(Senses { vision: &[EMBEDDER], audio: &[] }).await?;
    // A second name for the token embedding.
    weights.skip(&name("wte."));
    let mut vision = None;
    if parts.sees() {
        let prefix = name("img_processor.vision_model");
        let stated = match &config["vision_config"] {
            stated if stated.as_object().is_some_and(|settings| !settings.is_empty()) => stated.clone(),
            _ => BackboneConfig::implied(&weights, &prefix, HEAD_WIDTH)?,
        };
        let defaults = json!({
            "hidden_size": 1024, "intermediate_size": 4096, "num_hidden_layers": 24, "num_attention_heads": 16,
            "image_size": 336, "patch_size": 14, "hidden_act": "quick_gelu", "layer_norm_eps": 1e-5,
        });
        let tower = BackboneConfig::read(&stated, &defaults)?;
        let grid = tower.grid();
        require(
            CONFIG,
            grid.patches > 0 && grid.patches.is_multiple_of(2),
            "the patches along a crop are not an even number",
        )?;
        let settings = CropSettings {
            backbone: Backbone::Clip,
            block: tower.block()?,
            layers: layers_before(config["img_processor"].get("layer_idx").unwrap_or(&json!(-2)), tower.layers())?,
            grid,
            normalization,
            out_width: decoder.block.width,
            prefix,
            names: ["sub_GN", "glb_GN", "img_projection.0", "img_projection.2"].map(name),
        };
        let tower = weights.defer(move |weights| Box::pin(CropTower::load(weights, settings.clone()))).await?;
        vision = Some(Vision::new(Canvas { grid, crops: processor.num_crops.0 }, tower));
    }
    let decoder = Decoder::load(&mut weights, &["model"], &["lm_head"], decoder).await?;
    weights.finish().await?;
    let markup = Markup {
        cuts_text: true,
        ..Markup::new(&[(Input::Image, canvas::IMAGE)], &["<|image_"], Content::Inline("\n"))
    };
    Ok(Network { decoder, markup: Some(markup), vision, hearing: None })
}
