//! MindSpeed-MM's inference config.

use serde_json::{Map, Value};

use super::architecture::{Claim, Fact};
use super::{Config, object, settings_of, text, texts};
use crate::Error;

/// Sections that are read below, or that only place the model on Ascend hardware.
const SECTIONS: &str = "pipeline_class img_context_token_id image_encoder text_decoder text_encoder video_encoder \
    tokenizer generation_config image_path prompts patch";

const CLAIMS: [(&str, Fact); 35] = [
    ("pipeline_class", Fact::ModelType),
    ("img_context_token_id", Fact::Text(&["image_token_id"])),
    ("generation_config.image_token_id", Fact::Text(&["image_token_id"])),
    ("generation_config.video_token_id", Fact::Text(&["video_token_id"])),
    ("generation_config.vision_start_token_id", Fact::Text(&["vision_start_token_id"])),
    ("text_decoder.num_layers", Fact::Text(&["num_hidden_layers"])),
    ("text_decoder.hidden_size", Fact::Text(&["hidden_size"])),
    ("text_decoder.ffn_hidden_size", Fact::Text(&["intermediate_size"])),
    ("text_decoder.num_attention_heads", Fact::Text(&["num_attention_heads"])),
    ("text_decoder.num_query_groups", Fact::Text(&["num_key_value_heads", "num_attention_heads"])),
    ("text_decoder.max_position_embeddings", Fact::Text(&["max_position_embeddings"])),
    ("text_decoder.vocab_size", Fact::Text(&["vocab_size"])),
    ("text_decoder.rope_theta", Fact::Text(&["rope_parameters.rope_theta", "rope_theta"])),
    ("text_decoder.mrope_section", Fact::MROPE_SECTION),
    ("text_decoder.layernorm_epsilon", Fact::Text(&["rms_norm_eps"])),
    ("text_decoder.activation_func", Fact::Text(&["hidden_act", "hidden_activation"])),
    ("text_decoder.add_qkv_bias", Fact::Text(&["attention_bias"])),
    ("text_decoder.add_bias_linear", Fact::Text(&["mlp_bias"])),
    ("text_decoder.is_encoder_decoder", Fact::Text(&["is_encoder_decoder"])),
    ("text_decoder.normalization", Fact::Norm),
    ("text_decoder.position_embedding_type", Fact::Positions),
    ("text_decoder.untie_embeddings_and_output_weights", Fact::Untied),
    ("image_encoder.vision_encoder.num_layers", Fact::Vision(&["depth", "num_hidden_layers"])),
    ("image_encoder.vision_encoder.hidden_size", Fact::Vision(&["embed_dim", "hidden_size"])),
    ("image_encoder.vision_encoder.ffn_hidden_size", Fact::VisionMlpWidth),
    ("image_encoder.vision_encoder.llm_hidden_size", Fact::Text(&["hidden_size"])),
    ("image_encoder.vision_encoder.num_attention_heads", Fact::Vision(&["num_heads", "num_attention_heads"])),
    ("image_encoder.vision_encoder.in_channels", Fact::Vision(&["in_chans", "in_channels", "num_channels"])),
    ("image_encoder.vision_encoder.activation_func", Fact::Vision(&["hidden_act"])),
    ("image_encoder.vision_encoder.layernorm_epsilon", Fact::Vision(&["layer_norm_eps"])),
    ("image_encoder.vision_encoder.patch_size", Fact::Vision(&["patch_size"])),
    ("image_encoder.vision_encoder.spatial_merge_size", Fact::Vision(&["spatial_merge_size"])),
    ("image_encoder.vision_encoder.temporal_patch_size", Fact::Vision(&["temporal_patch_size"])),
    ("image_encoder.vision_projector.input_size", Fact::Vision(&["embed_dim", "hidden_size"])),
    ("image_encoder.vision_projector.hidden_size", Fact::Text(&["hidden_size"])),
];

pub fn read(file: &Map<String, Value>) -> Result<Config, Error> {
    let json = Value::Object(file.clone());
    // The pixel limits stand beside the sections. Any other key there must be a setting too.
    let mut settings = file.clone();
    settings.retain(|key, _| !SECTIONS.split(' ').any(|section| section == key));
    if !json["generation_config"].is_null() {
        settings.extend(object("generation_config", &json["generation_config"])?.clone());
    }
    let mut options = settings_of(&settings)?;
    // Its pipeline samples whenever the temperature is positive.
    options.do_sample = options.do_sample.filter(|_| options.temperature.is_none());
    Ok(Config {
        stop_tokens: options.eos_token_id.take().unwrap_or_default(),
        options,
        model: text("tokenizer.from_pretrained", &json["tokenizer"]["from_pretrained"])?,
        prompt: text("prompts", &json["prompts"])?,
        images: texts("image_path", &json["image_path"])?,
        claims: Claim::all(&json, &CLAIMS),
        ..Config::default()
    })
}
