//! BART: an encoder-decoder for text, and the language model of Florence-2.

use ocellus_shaders::{Heads, Lookup};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Parts, Senses};
use crate::block::{Biases, BlockNames, BlockSettings, Norms, Up};
use crate::config::{CONFIG, Size, Small, activation, overlay, parse, require};
use crate::decoder::DecoderSettings;
use crate::{Decoder, ModelError, Network};

const NAMES: BlockNames = BlockNames {
    attention_norm: "self_attn_layer_norm",
    mlp_norm: "final_layer_norm",
    up: Up::Plain("fc1"),
    down: "fc2",
    ..BlockNames::CLIP
};

#[derive(Deserialize)]
struct Config {
    vocab_size: Size,
    max_position_embeddings: Size,
    d_model: Small,
    encoder_layers: Small,
    encoder_ffn_dim: Size,
    encoder_attention_heads: Small,
    decoder_layers: Small,
    decoder_ffn_dim: Size,
    decoder_attention_heads: Small,
    activation_function: String,
    scale_embedding: bool,
    tie_word_embeddings: bool,
}

pub async fn load(parts: Parts<'_>) -> Result<Network, ModelError> {
    let class = parts.config["architectures"][0].as_str().unwrap_or_default();
    if ["ForSequenceClassification", "ForQuestionAnswering", "ForCausalLM"].iter().any(|end| class.ends_with(end)) {
        let cause =
            format!("{class}, which does not generate text from a source as BartForConditionalGeneration does,");
        return Err(ModelError::Unsupported(cause));
    }
    let (decoder, encoder) = settings(parts.config)?;
    let mut weights = parts.weights(Senses::default()).await?;
    let decoder = Decoder::load_with_encoder(&mut weights, &[["model.", ""], ["", ""]], decoder, encoder).await?;
    weights.finish().await?;
    Ok(Network { decoder, markup: None, vision: None, hearing: None })
}

/// The decoder's settings, and the encoder's with its number of layers.
pub fn settings(json: &Value) -> Result<(DecoderSettings, (BlockSettings, usize)), ModelError> {
    require(CONFIG, json.is_object(), "it has no settings for the text model")?;
    let defaults = json!({
        "vocab_size": 50_265, "max_position_embeddings": 1024, "d_model": 1024,
        "encoder_layers": 12, "encoder_ffn_dim": 4096, "encoder_attention_heads": 16,
        "decoder_layers": 12, "decoder_ffn_dim": 4096, "decoder_attention_heads": 16,
        "activation_function": "gelu", "scale_embedding": false, "tie_word_embeddings": true,
    });
    let config: Config = parse(CONFIG, &overlay([&defaults, json]))?;
    let (width, activation) = (config.d_model.0, activation(&config.activation_function)?);
    let block = |Size(heads): Small, Size(mlp_width): Size| {
        let fits = width.is_multiple_of(heads) && width > heads;
        require(CONFIG, fits, "d_model does not divide into attention heads of two or more values")?;
        Ok::<_, ModelError>(BlockSettings {
            names: NAMES,
            width,
            heads: Heads::new(heads, heads, width / heads),
            mlp_width,
            activation,
            biases: Biases::ALL,
            norms: Norms::LayerAfter,
            epsilon: 1e-5,
            sandwich: None,
        })
    };
    let layer = block(config.decoder_attention_heads, config.decoder_ffn_dim)?;
    let decoder = DecoderSettings {
        tied: config.tie_word_embeddings,
        lookup: Lookup { aliases: None, scale: config.scale_embedding.then(|| (width as f32).sqrt()) },
        ..DecoderSettings::plain(layer, config.decoder_layers.0, config.vocab_size.0, config.max_position_embeddings.0)
    };
    Ok((decoder, (block(config.encoder_attention_heads, config.encoder_ffn_dim)?, config.encoder_layers.0)))
}
