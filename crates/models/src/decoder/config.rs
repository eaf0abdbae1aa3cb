//! The decoder's settings, from a config in Llama's vocabulary or in a dialect of it.

use ocellus_shaders::{Heads, Lookup, Rotary};
use serde::Deserialize;
use serde_json::{Value, json};

use super::LONGEST_CHUNK;
use super::rope::Rope;
use crate::ModelError;
use crate::block::{Biases, BlockNames, BlockSettings, Norms, Qkv, Sandwich, Up};
use crate::config::{CONFIG, Epsilon, MAX_SMALL, Size, Small, activation, overlay, parse, require};

#[derive(Clone, Debug)]
pub struct DecoderSettings {
    pub block: BlockSettings,
    /// For each layer, whether it has the sliding window.
    pub windowed: Vec<bool>,
    /// The tokens that such a layer sees, the current one included; `usize::MAX` if there is none.
    pub window: usize,
    pub vocabulary: usize,
    pub context: usize,
    pub tied: bool,
    pub rope: Rope,
    /// What the layers without the window have in place of the above, if it differs.
    pub full: Option<FullLayers>,
    /// How many of the last layers have no cache, and use that of the last layer of their kind before them.
    pub reusing: usize,
    /// The width of their MLP.
    pub reusing_mlp_width: usize,
    pub lookup: Lookup,
    pub logit_cap: Option<f32>,
}

#[derive(Clone, Debug)]
pub struct FullLayers {
    pub heads: Heads,
    pub rope: Rope,
    pub values_are_keys: bool,
}

/// How a family's text model departs from Llama.
pub struct Dialect {
    pub names: BlockNames,
    /// What its configs may leave out, where transformers' default differs from Llama's.
    pub defaults: Value,
    /// What its code fixes, whatever a config says.
    pub fixed: Value,
}

impl Dialect {
    pub const LLAMA_NAMES: BlockNames = BlockNames {
        attention_norm: "input_layernorm",
        qkv: Qkv::Apart(["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"]),
        output: "self_attn.o_proj",
        mlp_norm: "post_attention_layernorm",
        up: Up::Gated(["mlp.gate_proj", "mlp.up_proj"]),
        down: "mlp.down_proj",
    };
}

#[derive(Deserialize)]
struct Config {
    vocab_size: Size,
    hidden_size: Size,
    intermediate_size: Size,
    num_hidden_layers: Small,
    num_attention_heads: Small,
    num_key_value_heads: Option<Small>,
    head_dim: Option<Small>,
    max_position_embeddings: Size,
    hidden_act: String,
    rms_norm_eps: Epsilon,
    attention_bias: bool,
    /// No config has it. It sets q, k and v apart from the output.
    qkv_bias: Option<bool>,
    mlp_bias: bool,
    tie_word_embeddings: bool,
    use_sliding_window: Option<bool>,
    sliding_window: Option<Size>,
    /// The layers before this one have no window.
    max_window_layers: Option<usize>,
    layer_types: Option<Vec<LayerType>>,
}

#[derive(Deserialize, PartialEq)]
enum LayerType {
    #[serde(rename = "full_attention")]
    Full,
    #[serde(rename = "sliding_attention")]
    Sliding,
}

impl DecoderSettings {
    pub fn read(json: &Value, dialect: &Dialect) -> Result<Self, ModelError> {
        require(CONFIG, json.is_object(), "it has no settings for the text model")?;
        let llama = json!({
            "vocab_size": 32_000, "hidden_size": 4096, "intermediate_size": 11_008, "num_hidden_layers": 32,
            "num_attention_heads": 32, "max_position_embeddings": 2048, "hidden_act": "silu", "rms_norm_eps": 1e-6,
            "attention_bias": false, "mlp_bias": false, "tie_word_embeddings": false, "use_sliding_window": true,
        });
        let json = overlay([&llama, &dialect.defaults, json, &dialect.fixed]);
        let config: Config = parse(CONFIG, &json)?;
        let (queries, layers) = (config.num_attention_heads.0, config.num_hidden_layers.0);
        let keys = config.num_key_value_heads.map_or(queries, |heads| heads.0);
        let head_width = config.head_dim.map_or(config.hidden_size.0 / queries, |width| width.0);
        require(CONFIG, queries.is_multiple_of(keys), "num_attention_heads is not a multiple of num_key_value_heads")?;
        require(
            CONFIG,
            head_width > 0 && head_width.is_multiple_of(2),
            "the width of a head is not a positive even number",
        )?;
        // The rotary frequencies are worked out before any tensor has confirmed it.
        require(CONFIG, head_width as u64 <= MAX_SMALL, "hidden_size is too large for num_attention_heads")?;

        let context = config.max_position_embeddings.0;
        let window =
            config.sliding_window.filter(|window| config.use_sliding_window == Some(true) && window.0 < context);
        let sliding: Vec<bool> = match config.layer_types {
            Some(types) => types.into_iter().map(|kind| kind == LayerType::Sliding).collect(),
            None => (0..layers).map(|layer| layer >= config.max_window_layers.unwrap_or(0)).collect(),
        };
        require(CONFIG, sliding.len() == layers, "layer_types does not have num_hidden_layers entries")?;
        let window = window.filter(|_| sliding.contains(&true));
        let qkv = config.qkv_bias.unwrap_or(config.attention_bias);
        let block = BlockSettings {
            names: dialect.names,
            width: config.hidden_size.0,
            heads: Heads::new(queries, keys, head_width),
            mlp_width: config.intermediate_size.0,
            activation: activation(&config.hidden_act)?,
            biases: Biases { qkv, output: config.attention_bias, mlp: config.mlp_bias },
            norms: Norms::Rms,
            epsilon: config.rms_norm_eps.0,
            sandwich: None,
        };
        Ok(Self {
            windowed: sliding.into_iter().map(|sliding| sliding && window.is_some()).collect(),
            window: window.map_or(usize::MAX, |window| window.0),
            tied: config.tie_word_embeddings,
            rope: Rope::read(&json, head_width, context)?,
            ..Self::plain(block, layers, config.vocab_size.0, context)
        })
    }

    /// Equal layers that see all earlier tokens and turn nothing, with a tied head.
    pub fn plain(block: BlockSettings, layers: usize, vocabulary: usize, context: usize) -> Self {
        Self {
            block,
            windowed: vec![false; layers],
            window: usize::MAX,
            vocabulary,
            context,
            tied: true,
            rope: Rope { short: Rotary::new([(0.0, 0)]), long: None },
            full: None,
            reusing: 0,
            reusing_mlp_width: block.mlp_width,
            lookup: Lookup::default(),
            logit_cap: None,
        }
    }

    pub(super) fn layer(&self, index: usize) -> BlockSettings {
        let (reuses_cache, windowed) = (index >= self.cache_owners(), self.windowed[index]);
        let values_are_keys = self.full_layers(windowed).is_some_and(|full| full.values_are_keys);
        BlockSettings {
            heads: self.heads(windowed),
            mlp_width: if reuses_cache { self.reusing_mlp_width } else { self.block.mlp_width },
            sandwich: self.block.sandwich.map(|sandwich| Sandwich { reuses_cache, values_are_keys, ..sandwich }),
            ..self.block
        }
    }

    fn full_layers(&self, windowed: bool) -> Option<&FullLayers> {
        self.full.as_ref().filter(|_| !windowed)
    }

    pub(super) fn heads(&self, windowed: bool) -> Heads {
        self.full_layers(windowed).map_or(self.block.heads, |full| full.heads)
    }

    pub(super) fn rope(&self, windowed: bool) -> &Rope {
        self.full_layers(windowed).map_or(&self.rope, |full| &full.rope)
    }

    /// How many layers have a cache. They come first.
    pub(super) fn cache_owners(&self) -> usize {
        self.windowed.len() - self.reusing
    }

    pub(super) fn cache_row_bytes(&self, windowed: bool) -> u64 {
        2 * self.heads(windowed).key_width() as u64 * 4
    }

    pub(super) fn layer_input_width(&self) -> usize {
        self.block.sandwich.map_or(0, |sandwich| sandwich.input_width)
    }

    /// The rows that a ring has beyond the window: for a chunk of a prompt, or for a draft and its rollback.
    pub(super) fn slack(&self) -> usize {
        self.window.clamp(128, LONGEST_CHUNK)
    }

    pub(super) fn ring(&self) -> usize {
        self.window.saturating_add(self.slack())
    }
}
