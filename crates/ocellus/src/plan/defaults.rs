//! The checkpoint's own generation settings.

use ocellus_checkpoint::Checkpoint;
use ocellus_models::Family;
use serde_json::{Map, Value, json};

use super::layers::LIBRARY_MAX_LENGTH;
use crate::config::as_meant;
use crate::text::Tokenizer;
use crate::{Error, Options};

const FILE: &str = "generation_config.json";

/// What checkpoints from before that file keep in `config.json`.
const IN_OLD_CONFIGS: &str = "bad_words_ids begin_suppress_tokens diversity_penalty do_sample early_stopping \
    encoder_no_repeat_ngram_size exponential_decay_length_penalty forced_bos_token_id forced_eos_token_id \
    length_penalty max_length max_new_tokens min_length no_repeat_ngram_size num_beam_groups num_beams \
    num_return_sequences repetition_penalty suppress_tokens temperature top_k top_p typical_p";

pub struct Defaults {
    /// Where they come from.
    pub file: &'static str,
    /// Not yet checked against their ranges, since a request can override them.
    pub options: Options,
    /// Keys that no runtime that we know of defines.
    pub unknown: Vec<String>,
}

impl Defaults {
    /// Settings come from the generation config, or from `config` if there is none. Stop tokens come from the first of
    /// those two and the tokenizer that has any, and from the family.
    pub async fn read(
        checkpoint: &Checkpoint,
        config: &Value,
        family: Family,
        tokenizer: &Tokenizer,
    ) -> Result<Self, Error> {
        let (file, mut settings) = match checkpoint.json(FILE).await? {
            Some(Value::Object(settings)) => (FILE, settings),
            Some(_) => return Err(Error::invalid_file(FILE, "it is not a JSON object")),
            None => ("config.json", old_settings(config)),
        };
        if family.has_encoder {
            complete_for_encoder(&mut settings, file, config);
        }
        let (mut options, mut unknown) = (Options::default(), Vec::new());
        for (name, value) in &settings {
            match options.set(name, &as_meant(name, value)) {
                Err(Error::UnknownOption(name)) => unknown.push(name),
                outcome => outcome.map_err(|error| Error::invalid_file(file, error))?,
            }
        }
        let named_end = tokenizer.named("eos_token").and_then(|eos| tokenizer.id(eos));
        for ids in [&config["eos_token_id"], &config["text_config"]["eos_token_id"], &named_end.into()] {
            if options.eos_token_id.is_none() {
                // Some configs hold -1 there, for none.
                options.set("eos_token_id", ids).ok();
            }
        }
        let ends = options.eos_token_id.get_or_insert_default();
        ends.extend(
            family
                .turn_ends
                .iter()
                .filter_map(|end| tokenizer.id(end))
                .filter(|id| !ends.contains(id))
                .collect::<Vec<_>>(),
        );
        // As in transformers, a checkpoint's temperature alone does not turn sampling on.
        options.do_sample = options.do_sample.or(Some(false));
        Ok(Self { file, options, unknown })
    }
}

/// A generation config that does not say how the decoder starts, as Microsoft's for Florence-2, only amends `config`.
/// BART's own defaults lie under that.
fn complete_for_encoder(settings: &mut Map<String, Value>, file: &str, config: &Value) {
    const START: &str = "decoder_start_token_id";
    let start = [START, "bos_token_id"].into_iter().find_map(|name| settings.get(name).filter(|id| !id.is_null()));
    if let Some(start) = start.filter(|_| file == FILE).cloned() {
        settings.insert(START.into(), start);
        return;
    }
    let stated = |name: &str| config.get(name).or(config["text_config"].get(name)).cloned();
    let ids =
        [START, "eos_token_id", "forced_eos_token_id"].map(|name| (name.into(), stated(name).unwrap_or(json!(2))));
    settings.retain(|_, value| !value.is_null());
    for (name, value) in old_settings(config).into_iter().chain(ids) {
        settings.entry(name).or_insert(value);
    }
}

/// Such files spell out every default, the length among them.
fn old_settings(config: &Value) -> Map<String, Value> {
    let setting = |name: &str| {
        let value = [&config[name], &config["text_config"][name]].into_iter().find(|value| !value.is_null())?;
        (name != "max_length" || *value != LIBRARY_MAX_LENGTH).then(|| (name.into(), value.clone()))
    };
    IN_OLD_CONFIGS.split(' ').filter_map(setting).collect()
}
