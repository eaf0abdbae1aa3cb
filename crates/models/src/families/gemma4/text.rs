//! The decoder's settings. Sliding and full layers differ in their heads and rotary frequencies.

use std::collections::BTreeMap;

use ocellus_shaders::{Aliases, Lookup};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::ModelError;
use crate::block::{BlockNames, Sandwich};
use crate::config::{CONFIG, Cap, Size, Small, overlay, parse, require};
use crate::decoder::{DecoderSettings, Dialect, FullLayers};

const FULL: &str = "full_attention";
const SLIDING: &str = "sliding_attention";

#[derive(Deserialize)]
struct Config {
    num_hidden_layers: Small,
    layer_types: Option<Vec<String>>,
    sliding_window: Size,
    /// The hub has these two, where current transformers saves `per_layer_config`.
    global_head_dim: Small,
    num_global_key_value_heads: Option<Small>,
    per_layer_config: Option<BTreeMap<String, Value>>,
    attention_k_eq_v: bool,
    num_kv_shared_layers: usize,
    use_double_wide_mlp: bool,
    hidden_size_per_layer_input: Option<u16>,
    vocab_size_per_layer_input: usize,
    final_logit_softcapping: Option<Cap>,
    pad_token_id: u32,
    enable_moe_block: bool,
    use_bidirectional_attention: Option<String>,
}

#[derive(Deserialize)]
struct Placeholders {
    image_token_id: Option<u32>,
    video_token_id: Option<u32>,
    audio_token_id: Option<u32>,
}

pub fn settings(whole: &Value) -> Result<DecoderSettings, ModelError> {
    let defaults = json!({
        "vocab_size": 262_144, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 30,
        "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "global_head_dim": 512,
        "hidden_activation": "gelu_pytorch_tanh", "max_position_embeddings": 131_072, "pad_token_id": 0,
        "tie_word_embeddings": true, "sliding_window": 512, "vocab_size_per_layer_input": 262_144,
        "hidden_size_per_layer_input": 256, "attention_k_eq_v": false, "num_kv_shared_layers": 0,
        "enable_moe_block": false, "use_double_wide_mlp": false,
        "rope_parameters": {
            SLIDING: {"rope_type": "default", "rope_theta": 1e4},
            FULL: {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6},
        },
    });
    let json = overlay([&defaults, &whole["text_config"]]);
    let config: Config = parse(CONFIG, &json)?;
    config.refuse_other_designs()?;
    let windowed = config.windowed()?;

    let kind = |name: &str, own: &Value| {
        let names = BlockNames { mlp_norm: "pre_feedforward_layernorm", ..Dialect::LLAMA_NAMES };
        let fixed = json!({
            "hidden_act": json["hidden_activation"], "rope_parameters": json["rope_parameters"][name], "layer_types": null,
        });
        let mut settings =
            DecoderSettings::read(&overlay([&json, own]), &Dialect { names, defaults: json!({}), fixed })?;
        settings.block.heads.scale = 1.0;
        Ok::<_, ModelError>(settings)
    };
    let (mut settings, full) = (kind(SLIDING, &json!({}))?, kind(FULL, &config.full_overrides(&windowed)?)?);

    let (reusing, input_width) = (config.num_kv_shared_layers, config.hidden_size_per_layer_input.unwrap_or(0).into());
    let owners = &windowed[..windowed.len().saturating_sub(reusing)];
    let provided = windowed.iter().all(|kind| owners.contains(kind));
    require(CONFIG, provided, "num_kv_shared_layers leaves a kind of layer with no cache to use")?;
    let covered = input_width == 0 || config.vocab_size_per_layer_input == settings.vocabulary;
    require(CONFIG, covered, "vocab_size_per_layer_input is not vocab_size")?;
    require(CONFIG, (config.pad_token_id as usize) < settings.vocabulary, "pad_token_id is not below vocab_size")?;

    // A placeholder is looked up as padding, in both tables.
    let ids: Placeholders = parse(CONFIG, whole)?;
    let tokens = [
        ids.image_token_id.unwrap_or(258_880),
        ids.video_token_id.unwrap_or(258_884),
        ids.audio_token_id.unwrap_or(258_881),
    ];
    let aliases = Some(Aliases { tokens, row: config.pad_token_id });
    settings.block.sandwich = Some(Sandwich { input_width, scaled: true, ..Sandwich::default() });
    Ok(DecoderSettings {
        window: if windowed.contains(&true) { config.sliding_window.0 } else { usize::MAX },
        windowed,
        full: Some(FullLayers { heads: full.block.heads, rope: full.rope, values_are_keys: config.attention_k_eq_v }),
        reusing,
        reusing_mlp_width: settings.block.mlp_width << usize::from(config.use_double_wide_mlp),
        lookup: Lookup { aliases, scale: Some((settings.block.width as f32).sqrt()) },
        logit_cap: config.final_logit_softcapping.map(|cap| cap.0),
        ..settings
    })
}

impl Config {
    fn refuse_other_designs(&self) -> Result<(), ModelError> {
        let what = match (self.enable_moe_block, &self.use_bidirectional_attention) {
            (true, _) => "Gemma 4's mixture of experts (enable_moe_block), as in the 26B-A4B,",
            (_, Some(_)) => "Gemma 4's bidirectional attention (use_bidirectional_attention), as in the 31B,",
            _ => return Ok(()),
        };
        Err(ModelError::Unsupported(what.into()))
    }

    /// The last layer is always a full one.
    fn windowed(&self) -> Result<Vec<bool>, ModelError> {
        let layers = self.num_hidden_layers.0;
        let Some(types) = &self.layer_types else {
            return Ok((1..=layers).map(|at| at % 6 != 0 && at < layers).collect());
        };
        let known = types.len() == layers && types.iter().all(|kind| kind == FULL || kind == SLIDING);
        require(CONFIG, known, "layer_types does not call each of num_hidden_layers sliding or full")?;
        Ok((1..).zip(types).map(|(at, kind)| kind == SLIDING && at < layers).collect())
    }

    /// The settings that the full layers have for themselves.
    fn full_overrides(&self, windowed: &[bool]) -> Result<Value, ModelError> {
        let Some(listed) = &self.per_layer_config else {
            let mut own = json!({"head_dim": self.global_head_dim.0});
            if let Some(heads) = self.num_global_key_value_heads.filter(|_| self.attention_k_eq_v) {
                own["num_key_value_heads"] = heads.0.into();
            }
            return Ok(own);
        };
        let of = |layer: usize| {
            listed.iter().find(|(key, _)| key.parse() == Ok(layer)).map_or(json!({}), |(_, own)| own.clone())
        };
        let own = of(windowed.len() - 1);
        let by_kind =
            (0..windowed.len()).all(|layer| of(layer) == if windowed[layer] { json!({}) } else { own.clone() });
        let is_heads = |key: &String| key == "head_dim" || key == "num_key_value_heads";
        match by_kind && own.as_object().is_some_and(|own| own.keys().all(is_heads)) {
            true => Ok(own),
            false => Err(ModelError::Unsupported(
                "a per_layer_config in config.json that sets more than the full layers' heads".into(),
            )),
        }
    }
}
