//! Comparing what another runtime's config says of a model with the checkpoint's `config.json`.

use serde_json::{Value, json};

/// Where `config.json` states something. A list holds the keys that families use for it, in order of preference.
#[derive(Clone, Copy, Debug)]
pub enum Fact {
    ModelType,
    /// In `text_config`, or else at the top.
    Text(&'static [&'static str]),
    Vision(&'static [&'static str]),
    Untied,
    Norm,
    Positions,
    HeadWidth,
    VisionMlpWidth,
}

/// One architecture field of a config.
#[derive(Clone, Debug)]
pub struct Claim {
    path: &'static str,
    value: Value,
    fact: Fact,
}

impl Claim {
    /// Those of `fields` that `file` has.
    pub fn all(file: &Value, fields: &[(&'static str, Fact)]) -> Vec<Self> {
        fields.iter().filter_map(|&(path, fact)| Some(Self { path, value: at(file, path)?.clone(), fact })).collect()
    }

    fn agrees(&self, stated: &Value) -> bool {
        match (self.fact, &self.value, stated) {
            (Fact::ModelType, Value::String(claimed), Value::String(stated)) => bare_type(claimed) == bare_type(stated),
            (_, Value::Number(claimed), Value::Number(stated)) => claimed.as_f64() == stated.as_f64(),
            (_, claimed, stated) => claimed == stated,
        }
    }
}

/// A field that the checkpoint leaves to its family's default cannot differ unless the model type does.
pub fn differences(claims: &[Claim], config: &Value) -> Vec<String> {
    let difference = |claim: &Claim| {
        let stated = claim.fact.in_config(config).filter(|stated| !claim.agrees(stated))?;
        Some(format!("{} is {} (the checkpoint has {stated})", claim.path, claim.value))
    };
    claims.iter().filter_map(difference).collect()
}

/// Runtimes spell one family `qwen2_vl`, `qwen2vl` and `Qwen2VlPipeline`.
pub fn bare_type(name: &str) -> String {
    name.to_lowercase().trim_end_matches("pipeline").replace(['_', '-'], "")
}

impl Fact {
    pub const MROPE_SECTION: Self = Self::Text(&["rope_parameters.mrope_section", "rope_scaling.mrope_section"]);

    fn in_config(self, config: &Value) -> Option<Value> {
        let number = |fact: Self| fact.in_config(config)?.as_f64();
        match self {
            Self::ModelType => at(config, "model_type").cloned(),
            Self::Text(keys) => {
                keys.iter().find_map(|key| at(&config["text_config"], key).or(at(config, key))).cloned()
            }
            Self::Vision(keys) => keys.iter().find_map(|key| at(&config["vision_config"], key)).cloned(),
            Self::Untied => Some(json!(!Self::Text(&["tie_word_embeddings"]).in_config(config)?.as_bool()?)),
            Self::Norm => number(Self::Text(&["rms_norm_eps"])).map(|_| json!("RMSNorm")),
            Self::Positions => {
                Some(json!(if Self::MROPE_SECTION.in_config(config).is_some() { "mrope" } else { "rope" }))
            }
            Self::HeadWidth => Self::Text(&["head_dim"]).in_config(config).or_else(|| {
                let width = number(Self::Text(&["hidden_size"]))? / number(Self::Text(&["num_attention_heads"]))?;
                Some(json!(width as u64))
            }),
            Self::VisionMlpWidth => Self::Vision(&["intermediate_size"]).in_config(config).or_else(|| {
                Some(json!((number(Self::Vision(&["embed_dim"]))? * number(Self::Vision(&["mlp_ratio"]))?) as u64))
            }),
        }
    }
}

fn at<'a>(json: &'a Value, path: &str) -> Option<&'a Value> {
    Some(path.split('.').fold(json, |json, key| &json[key])).filter(|value| !value.is_null())
}
