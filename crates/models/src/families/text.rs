//! The text models. Each is a dialect of the one decoder, and a vision family can have any of them inside.

use serde_json::{Value, json};

use super::{Parts, Senses};
use crate::block::{BlockNames, Qkv, Up};
use crate::config::overlay;
use crate::decoder::{DecoderSettings, Dialect};
use crate::{Decoder, ModelError, Network};

pub async fn load(parts: Parts<'_>, dialect: Dialect) -> Result<Network, ModelError> {
    let settings = DecoderSettings::read(parts.config, &dialect)?;
    let mut weights = parts.weights(Senses::default()).await?;
    let decoder = Decoder::load(&mut weights, &["model"], &["lm_head"], settings).await?;
    weights.finish().await?;
    Ok(Network { decoder, markup: None, vision: None, hearing: None })
}

/// The settings of the `text_config` in a vision model, whose type must be one of `known`, or else is the first.
pub fn inside(config: &Value, known: &[(&str, Dialect)]) -> Result<DecoderSettings, ModelError> {
    let text = &config["text_config"];
    let model_type = text["model_type"].as_str().unwrap_or(known[0].0);
    match known.iter().find(|(name, _)| *name == model_type) {
        Some((_, dialect)) => DecoderSettings::read(text, dialect),
        None => Err(ModelError::Unsupported(format!(
            "a text model of the type {model_type:?} inside {}",
            config["model_type"]
        ))),
    }
}

pub fn llama() -> Dialect {
    Dialect { names: Dialect::LLAMA_NAMES, defaults: json!({}), fixed: json!({"sliding_window": null}) }
}

pub fn mistral() -> Dialect {
    Dialect {
        names: Dialect::LLAMA_NAMES,
        defaults: json!({
            "intermediate_size": 14_336, "num_key_value_heads": 8, "max_position_embeddings": 131_072,
            "sliding_window": 4096,
        }),
        fixed: json!({"attention_bias": false, "mlp_bias": false, "use_sliding_window": true, "max_window_layers": 0}),
    }
}

pub fn ministral3() -> Dialect {
    let defaults = json!({
        "vocab_size": 131_072, "num_hidden_layers": 34, "head_dim": 128, "max_position_embeddings": 262_144,
        "rms_norm_eps": 1e-5, "sliding_window": null,
        "rope_parameters": {
            "rope_type": "yarn", "rope_theta": 1e6, "factor": 16.0, "original_max_position_embeddings": 16_384,
            "mscale": 1.0, "mscale_all_dim": 1.0, "llama_4_scaling_beta": 0.1,
        },
    });
    Dialect { defaults: overlay([&mistral().defaults, &defaults]), ..mistral() }
}

pub fn qwen2() -> Dialect {
    Dialect {
        names: Dialect::LLAMA_NAMES,
        defaults: json!({
            "vocab_size": 151_936, "intermediate_size": 22_016, "num_key_value_heads": 32,
            "max_position_embeddings": 32_768, "use_sliding_window": false, "sliding_window": 4096,
            "max_window_layers": 28,
        }),
        fixed: json!({"qkv_bias": true, "attention_bias": false, "mlp_bias": false}),
    }
}

pub fn phi3() -> Dialect {
    let (qkv, up) = (Qkv::Fused("self_attn.qkv_proj"), Up::FusedGated("mlp.gate_up_proj"));
    Dialect {
        names: BlockNames { qkv, up, ..Dialect::LLAMA_NAMES },
        defaults: json!({
            "vocab_size": 32_064, "hidden_size": 3072, "intermediate_size": 8192, "max_position_embeddings": 4096,
            "original_max_position_embeddings": 4096, "rms_norm_eps": 1e-5,
        }),
        fixed: overlay([&mistral().fixed, &json!({"yarn_is_longrope": true})]),
    }
}
