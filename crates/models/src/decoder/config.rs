//! The decoder's settings, from a config in Llama's vocabulary.

use ocellus_shaders::{Activation, Heads};
use serde::Deserialize;
use serde_json::Value;

use super::rope::RopeConfig;
use crate::ModelError;
use crate::config::{CONFIG, Size, Small, activation, parse, require};

#[derive(Clone, Debug)]
pub struct DecoderSettings {
    pub vocabulary: usize,
    pub width: usize,
    pub mlp_width: usize,
    pub layers: usize,
    pub heads: Heads,
    pub context: usize,
    pub activation: Activation,
    pub epsilon: f32,
    pub attention_bias: bool,
    pub mlp_bias: bool,
    pub tied: bool,
    /// Each rotary pair's frequency and position axis.
    pub rotary_pairs: Vec<(f32, usize)>,
}

#[derive(Deserialize)]
#[serde(default)]
struct LlamaConfig {
    vocab_size: Size,
    hidden_size: Size,
    intermediate_size: Size,
    num_hidden_layers: Small,
    num_attention_heads: Small,
    num_key_value_heads: Option<Small>,
    head_dim: Option<Small>,
    max_position_embeddings: Size,
    hidden_act: String,
    rms_norm_eps: f32,
    attention_bias: bool,
    mlp_bias: bool,
    tie_word_embeddings: bool,
}

/// Published configs leave out values that equal transformers' defaults.
impl Default for LlamaConfig {
    fn default() -> Self {
        Self {
            vocab_size: Size(32_000),
            hidden_size: Size(4096),
            intermediate_size: Size(11_008),
            num_hidden_layers: Size(32),
            num_attention_heads: Size(32),
            num_key_value_heads: None,
            head_dim: None,
            max_position_embeddings: Size(2048),
            hidden_act: "silu".into(),
            rms_norm_eps: 1e-6,
            attention_bias: false,
            mlp_bias: false,
            tie_word_embeddings: false,
        }
    }
}

impl DecoderSettings {
    pub fn llama(json: &Value) -> Result<Self, ModelError> {
        let config: LlamaConfig = parse(CONFIG, json)?;
        let queries = config.num_attention_heads.0;
        let keys = config.num_key_value_heads.map_or(queries, |heads| heads.0);
        let head_width = config.head_dim.map_or(config.hidden_size.0 / queries, |width| width.0);
        require(CONFIG, queries.is_multiple_of(keys), "num_attention_heads is not a multiple of num_key_value_heads")?;
        require(
            CONFIG,
            head_width > 0 && head_width.is_multiple_of(2),
            "the width of a head is not a positive even number",
        )?;
        require(CONFIG, config.rms_norm_eps >= 0.0, "rms_norm_eps is negative")?;
        let frequencies = parse::<RopeConfig>(CONFIG, json)?.frequencies(head_width)?;
        Ok(Self {
            vocabulary: config.vocab_size.0,
            width: config.hidden_size.0,
            mlp_width: config.intermediate_size.0,
            layers: config.num_hidden_layers.0,
            heads: Heads::new(queries, keys, head_width),
            context: config.max_position_embeddings.0,
            activation: activation(&config.hidden_act)?,
            epsilon: config.rms_norm_eps,
            attention_bias: config.attention_bias,
            mlp_bias: config.mlp_bias,
            tied: config.tie_word_embeddings,
            rotary_pairs: frequencies.into_iter().map(|frequency| (frequency, 0)).collect(),
        })
    }
}
