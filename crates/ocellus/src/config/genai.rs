//! onnxruntime-genai's `genai_config.json`.

use serde_json::{Map, Value};

use super::architecture::{Claim, Fact};
use super::{Config, object, settings_of};
use crate::{Error, other_formats};

/// `vision.spatial_merge_size` is left out: that runtime writes its default for families that merge otherwise.
const CLAIMS: [(&str, Fact); 12] = [
    ("model.type", Fact::ModelType),
    ("model.vocab_size", Fact::Text(&["vocab_size"])),
    ("model.context_length", Fact::Text(&["max_position_embeddings"])),
    ("model.decoder.hidden_size", Fact::Text(&["hidden_size"])),
    ("model.decoder.head_size", Fact::HeadWidth),
    ("model.decoder.num_attention_heads", Fact::Text(&["num_attention_heads"])),
    ("model.decoder.num_key_value_heads", Fact::Text(&["num_key_value_heads", "num_attention_heads"])),
    ("model.decoder.num_hidden_layers", Fact::Text(&["num_hidden_layers"])),
    ("model.image_token_id", Fact::Text(&["image_token_id"])),
    ("model.video_token_id", Fact::Text(&["video_token_id"])),
    ("model.audio_token_id", Fact::Text(&["audio_token_id"])),
    ("model.boa_token_id", Fact::Text(&["boa_token_id"])),
];

pub fn read(file: &Map<String, Value>) -> Result<Config, Error> {
    let json = Value::Object(file.clone());
    let mut settings = file.clone();
    settings.retain(|key, _| !matches!(key.as_str(), "model" | "search" | "engine"));
    if !json["search"].is_null() {
        settings.extend(object("search", &json["search"])?.clone());
    }
    let mut options = settings_of(&settings)?;
    options.set("eos_token_id", &json["model"]["eos_token_id"])?;
    // There a temperature alone does not turn sampling on, and a top-p of 0 cuts nothing.
    options.do_sample = options.do_sample.or(options.temperature.map(|_| false));
    options.top_p = options.top_p.map(|share| if share == 0.0 { 1.0 } else { share });
    Ok(Config {
        stop_tokens: options.eos_token_id.take().unwrap_or_default(),
        options,
        model: Some(".".into()),
        release: other_formats::release_of(&json),
        claims: Claim::all(&json, &CLAIMS),
        ..Config::default()
    })
}
