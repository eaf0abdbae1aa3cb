//! Other runtimes' settings: those that are ours by another name, those that change nothing, and those that we lack.

use serde_json::Value;

use crate::Error;

const ALIASES: [(&str, &str); 6] = [
    ("stop_strings", "stop_words"),
    ("stop", "stop_words"),
    ("structured_outputs_regex", "regex"),
    ("max_tokens", "max_new_tokens"),
    ("n", "num_return_sequences"),
    ("random_seed", "seed"),
];

/// Bookkeeping, what to return, ways to cache, compile or speculate, and ids that the template and the model decide.
const INERT: &str = "_commit_hash _from_model_config transformers_version \
    output_attentions output_hidden_states output_logits output_scores return_dict_in_generate return_legacy_cache \
    batch_size cache_config cache_implementation chunk_size compile_config continuous_batching_config disable_compile \
    kv_cache low_memory max_cache_len past_present_share_buffer prefill_chunk_size remove_invalid_values use_cache \
    assistant_confidence_threshold assistant_early_exit assistant_lookbehind is_assistant num_assistant_tokens \
    num_assistant_tokens_schedule speculation_type target_lookbehind use_mtp \
    bos_token_id image_token_id pad_token_id video_token_id vision_start_token_id";

/// A setting, the feature that it asks for, and the number that asks for nothing. `false` and `[]` never ask.
const LACKING: [(&str, &str, Option<f64>); 13] = [
    ("penalty_alpha", "contrastive search", Some(0.0)),
    ("dola_layers", "DoLa decoding", None),
    ("num_beam_groups", "group beam search", Some(1.0)),
    ("num_return_groups", "group beam search", Some(1.0)),
    ("diversity_penalty", "group beam search", Some(0.0)),
    ("guidance_scale", "classifier-free guidance", Some(1.0)),
    ("watermarking_config", "watermarking", None),
    ("constraints", "constrained beam search", None),
    ("force_words_ids", "constrained beam search", None),
    ("forced_decoder_ids", "forced decoder tokens", None),
    ("token_healing", "token healing", None),
    ("top_h", "top-h sampling", None),
    ("assistant_ensemble_weight", "ensembles with an assistant model", None),
];

pub fn own_name(name: &str) -> &str {
    ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, own)| own)
}

pub fn is_inert(name: &str) -> bool {
    INERT.split(' ').any(|inert| inert == name)
}

pub fn lacking(name: &str) -> Option<&'static str> {
    LACKING.iter().map(|(lacking, ..)| *lacking).find(|lacking| *lacking == name)
}

/// Each alias with our name for it, and each setting that we lack with none.
pub fn names() -> impl Iterator<Item = (&'static str, Option<&'static str>)> {
    ALIASES.into_iter().map(|(alias, own)| (alias, Some(own))).chain(LACKING.into_iter().map(|(name, ..)| (name, None)))
}

pub fn refuse_unless_neutral(name: &str, value: &Value) -> Result<(), Error> {
    let Some((name, feature, neutral)) = LACKING.into_iter().find(|(lacking, ..)| *lacking == name) else {
        return Ok(());
    };
    if *value == false
        || value.as_array().is_some_and(Vec::is_empty)
        || neutral.is_some_and(|neutral| *value == neutral)
    {
        return Ok(());
    }
    let neutral = neutral.map_or("false".into(), |number| number.to_string());
    Err(Error::UnsupportedOption { name, feature, neutral })
}
