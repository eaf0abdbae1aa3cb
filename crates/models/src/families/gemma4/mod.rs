//! Gemma 4: a decoder with per-layer embeddings and shared caches, a tower for images and frames, and a conformer.

mod budget;
mod conformer;
mod hearing;
mod sight;
mod text;

use super::{Parts, Senses};
use crate::{Adaptation, Content, Decoder, Hearing, Input, Markup, ModelError, Network, Vision};
use conformer::Conformer;

pub const MLX_NAMES: super::MlxNames = &[
    ("language_model.lm_head.", "lm_head."),
    ("language_model.model.", "model.language_model."),
    ("vision_tower.", "model.vision_tower."),
    ("audio_tower.", "model.audio_tower."),
    ("embed_vision.", "model.embed_vision."),
    ("embed_audio.", "model.embed_audio."),
];

pub async fn load(parts: Parts<'_>) -> Result<Network, ModelError> {
    let decoder = text::settings(parts.config)?;
    let (has_eyes, has_ears) = (parts.config["vision_config"].is_object(), parts.config["audio_config"].is_object());
    let eyes = if has_eyes && parts.sees() { Some(sight::Settings::read(parts).await?) } else { None };
    let ears = if has_ears && parts.hears() { Some(hearing::Settings::read(parts).await?) } else { None };

    let senses = Senses { vision: &[".vision_tower.", ".embed_vision."], audio: &[".audio_tower.", ".embed_audio."] };
    let mut weights = parts.weights(senses).await?;
    let (width, mut vision, mut hearing) = (decoder.block.width, None, None);
    if let Some(eyes) = eyes {
        let budget = eyes.budget.clone();
        let tower = weights.defer(move |weights| Box::pin(eyes.clone().tower(weights, width))).await?;
        vision = Some(Vision::new(budget, tower));
    }
    if let Some(ears) = ears {
        let listening = ears.listening.clone();
        let tower = weights.defer(move |weights| Box::pin(Conformer::load(weights, ears.clone(), width))).await?;
        hearing = Some(Hearing { listening, tower, adaptation: Adaptation::None });
    }
    let decoder = Decoder::load(&mut weights, &["model.language_model"], &["lm_head"], decoder).await?;
    weights.finish().await?;

    let mut placeholders =
        vec![(Input::Image, budget::IMAGE), (Input::Video, budget::VIDEO), (Input::Audio, hearing::AUDIO)];
    placeholders.retain(|(input, _)| if *input == Input::Audio { has_ears } else { has_eyes });
    let markers = &[budget::OPENING, budget::CLOSING, hearing::OPENING, hearing::CLOSING];
    Ok(Network { decoder, markup: Some(Markup::new(&placeholders, markers, Content::PartsWithMedia)), vision, hearing })
}
