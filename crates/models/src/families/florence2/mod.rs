//! Florence-2: a DaViT tower over one picture of a fixed size, whose embeddings lead the source of a BART.

mod config;
mod layer;
mod names;
mod tower;

use ocellus_media::{Filter, Image};

use super::{Parts, Senses, bart};
use crate::{Content, Decoder, ImageOptions, Input, Markup, ModelError, Network, Prepared, Preprocessor, Vision};
use config::Settings;

const IMAGE: &str = "<image>";

pub async fn load(parts: Parts<'_>) -> Result<Network, ModelError> {
    let text = &parts.config["text_config"];
    if let Some(other) = text["model_type"].as_str().filter(|name| !["bart", "florence2_language", ""].contains(name)) {
        return Err(ModelError::Unsupported(format!("a text model of the type {other:?} inside Florence-2")));
    }
    let (decoder, encoder) = bart::settings(text)?;
    let sight = if parts.sees() { Some(Settings::read(parts, decoder.block.width).await?) } else { None };
    let mut weights = parts.weights(Senses { vision: names::VISION, audio: &[] }).await?;
    let mut vision = None;
    if let Some(settings) = sight {
        let stretch = Stretch {
            size: settings.size,
            filter: settings.pixels.filter,
            tokens: settings.tokens(),
            working_bytes: settings.working_bytes(),
        };
        let tower = weights.defer(move |weights| Box::pin(tower::load(weights, settings.clone()))).await?;
        vision = Some(Vision::new(stretch, tower));
    }
    let decoder = Decoder::load_with_encoder(&mut weights, names::LANGUAGE, decoder, encoder).await?;
    weights.finish().await?;
    let markup = Markup::new(&[(Input::Image, IMAGE)], &[], Content::Inline(""));
    Ok(Network { decoder, markup: Some(markup), vision, hearing: None })
}

/// Scales every picture to one width and height, whatever its own proportions.
struct Stretch {
    size: [usize; 2],
    filter: Filter,
    tokens: usize,
    working_bytes: u64,
}

impl Preprocessor for Stretch {
    fn tile_size(&self) -> [usize; 2] {
        self.size
    }

    fn working_bytes(&self) -> u64 {
        self.working_bytes
    }

    fn ignores(&self) -> &'static [&'static str] {
        &["image_splitting", "max_soft_tokens", "min_pixels", "max_pixels"]
    }

    fn prepare(&self, image: &Image, options: ImageOptions) -> Result<Prepared, ModelError> {
        if let Some(given) = options.max_tokens.filter(|&given| given < self.tokens) {
            return Err(ModelError::ImageBudget { given, least: self.tokens });
        }
        let tiles = vec![image.resize(self.size[0], self.size[1], self.filter).into()];
        Ok(Prepared { prompt: IMAGE.repeat(self.tokens), tiles, tokens_per_tile: self.tokens, grid: None })
    }
}
