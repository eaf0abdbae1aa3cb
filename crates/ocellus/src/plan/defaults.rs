//! The checkpoint's own generation settings.

use ocellus_checkpoint::Checkpoint;
use serde_json::Value;

use crate::config::as_meant;
use crate::{Error, Options};

pub const FILE: &str = "generation_config.json";

pub struct Defaults {
    /// Not yet checked against their ranges, since a request can override them.
    pub options: Options,
    /// Keys that no runtime that we know of defines.
    pub unknown: Vec<String>,
}

impl Defaults {
    /// Stop tokens come from the generation config, else from `config`, else from the tokenizer.
    pub async fn read(checkpoint: &Checkpoint, config: &Value, tokenizer_stop: Option<u32>) -> Result<Self, Error> {
        let json = checkpoint.json(FILE).await?.unwrap_or_else(|| Value::Object(Default::default()));
        let settings = json.as_object().ok_or_else(|| Error::invalid_file(FILE, "it is not a JSON object"))?;
        let (mut options, mut unknown) = (Options::default(), Vec::new());
        for (name, value) in settings {
            match options.set(name, &as_meant(name, value)) {
                Err(Error::UnknownOption(name)) => unknown.push(name),
                outcome => outcome.map_err(|error| Error::invalid_file(FILE, error))?,
            }
        }
        for ids in [&config["eos_token_id"], &config["text_config"]["eos_token_id"], &tokenizer_stop.into()] {
            if options.eos_token_id.is_none() {
                // Some configs hold -1 there, for none.
                options.set("eos_token_id", ids).ok();
            }
        }
        // As in transformers, a checkpoint's temperature alone does not turn sampling on.
        options.do_sample = options.do_sample.or(Some(false));
        Ok(Self { options, unknown })
    }
}
