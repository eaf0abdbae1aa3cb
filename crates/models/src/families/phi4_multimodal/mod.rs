//! Phi-4-multimodal: a SigLIP tower over crops, a speech conformer, and a Phi-3 decoder with an adapter for each.

mod adapters;
mod canvas;
mod conformer;
mod hearing;
mod layout;
mod sight;

use serde_json::json;

use super::{Parts, Senses, text};
use crate::block::{BlockNames, Qkv, Up};
use crate::config::overlay;
use crate::decoder::{DecoderSettings, Dialect};
use crate::{Content, Decoder, Hearing, Input, Markup, ModelError, Network};
use conformer::Conformer;
use layout::Layout;

pub async fn load(parts: Parts<'_>) -> Result<Network, ModelError> {
    let layout = Layout::of(parts.config);
    let decoder = DecoderSettings::read(parts.config, &dialect(layout))?;
    let tokens = parts.checkpoint.json("tokenizer_config.json").await?.unwrap_or_default();
    let [image, audio] = [("image_token", "<|endoftext10|>"), ("audio_token", "<|endoftext11|>")]
        .map(|(name, published)| tokens[name].as_str().filter(|text| !text.is_empty()).unwrap_or(published));
    let eyes = if parts.sees() { Some(sight::Settings::read(parts, image).await?) } else { None };
    let ears = if parts.hears() { Some(hearing::Settings::read(parts, audio).await?) } else { None };

    let senses = Senses { vision: &[".image_embed.", ".vision.weight"], audio: &[".audio_embed.", ".speech.weight"] };
    let mut weights = parts.weights(senses).await?;
    if weights.has("language_model.model.embed_tokens.weight") {
        let what = "mlx-vlm's conversion of Phi-4-multimodal, which drops tensors and sums the two adapters,";
        return Err(ModelError::OtherQuantization(what.into()));
    }
    let (width, mut vision, mut hearing) = (decoder.block.width, None, None);
    let mut decoder = Decoder::load(&mut weights, &["model"], &["lm_head"], decoder).await?;
    if let Some(eyes) = eyes {
        let sight = vision.insert(eyes.vision(&mut weights, parts.config, width).await?);
        sight.adaptation = adapters::add(parts, &mut weights, &mut decoder, adapters::VISION).await?;
    }
    if let Some(ears) = ears {
        let listening = ears.listening.clone();
        let tower = weights.defer(move |weights| Box::pin(Conformer::load(weights, ears.clone(), width))).await?;
        let adaptation = adapters::add(parts, &mut weights, &mut decoder, adapters::SPEECH).await?;
        hearing = Some(Hearing { listening, tower, adaptation });
    }
    weights.finish().await?;
    let markup = Markup::new(&[(Input::Image, image), (Input::Audio, audio)], &[], Content::Inline(""));
    Ok(Network { decoder, markup: Some(markup), vision, hearing })
}

fn dialect(layout: Layout) -> Dialect {
    let phi3 = text::phi3();
    let defaults = json!({"vocab_size": 200_064, "num_key_value_heads": 8, "max_position_embeddings": 131_072});
    let wrapped = BlockNames {
        qkv: Qkv::Fused("self_attn.qkv_proj.base_layer"),
        output: "self_attn.o_proj.base_layer",
        up: Up::FusedGated("mlp.gate_up_proj.base_layer"),
        down: "mlp.down_proj.base_layer",
        ..phi3.names
    };
    Dialect { names: layout.pick(wrapped, phi3.names), defaults: overlay([&phi3.defaults, &defaults]), ..phi3 }
}
