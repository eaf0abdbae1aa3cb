//! Settings files written for other runtimes.

mod architecture;
mod genai;
mod mindspeed;

use serde_json::{Map, Value};

use crate::constraint::Pattern;
use crate::error::unknown_setting;
use crate::{Error, Options};
use architecture::Claim;
pub(crate) use architecture::bare_type;

/// Where and how another runtime runs or trains the model. A name that ends in `_` stands for all that begin so.
const PLACEMENT_AND_TRAINING: &str = "attn_impl attn_implementation bf16 device device_map dtype fp16 infer_backend \
    max_batch_size max_memory model_type result_path torch_dtype use_hf \
    ddp_ lmdeploy_ sglang_ vllm_ \
    adam_ dataset deepspeed eval_ freeze_ gradient_ learning_rate logging_ lora_alpha lora_dropout lora_rank lr_ \
    num_train_epochs output_dir per_device_ save_ train_type tuner_type warmup_ weight_decay";

/// What the formats have beside settings.
const OTHER_KEYS: &str = "model system stream search generation_config prompts image_path tokenizer";

/// What a transformers `generation_config.json`, an ms-swift, MindSpeed-MM or onnxruntime-genai config asks for. In a
/// [`Request`](crate::Request), its options come after the request's own and before the checkpoint's.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Config {
    /// Its generation settings and pixel limits.
    pub options: Options,
    /// The model that it names: a folder, or a hub id. `.` is the file's own folder.
    pub model: Option<String>,
    /// The system prompt that it gives.
    pub system: Option<String>,
    /// Whether it asks for the answer as it comes.
    pub stream: Option<bool>,
    /// The question that it asks.
    pub prompt: Option<String>,
    /// The paths of the images that it shows.
    pub images: Vec<String>,
    /// The safetensors release of the model, where the file describes an export of it.
    pub release: Option<String>,
    /// A description of a model lists only some of its stop tokens, so these add to the checkpoint's.
    pub(crate) stop_tokens: Vec<u32>,
    claims: Vec<Claim>,
}

impl Config {
    /// Reads the text of a file, and tells the format by its keys.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let json = crate::parse_json(text.trim_start_matches('\u{feff}').as_bytes());
        Self::from_json(&json.map_err(|error| Error::InvalidConfig(format!("it is not valid JSON: {error}")))?)
    }

    /// As [`Self::parse`], for a file that is already parsed.
    pub fn from_json(json: &Value) -> Result<Self, Error> {
        let file = object("it", json)?;
        let config = if file.contains_key("search") || json["model"].is_object() {
            genai::read(file)
        } else if ["pipeline_class", "text_decoder", "generation_config"].iter().any(|key| file.contains_key(*key)) {
            mindspeed::read(file)
        } else {
            Self::flat(file)
        };
        let checked = config.and_then(|config| {
            Pattern::of(&config.options)?.map_or(Ok(()), |pattern| pattern.check())?;
            Ok(config)
        });
        checked.map_err(|error| match error {
            Error::InvalidConfig(_) => error,
            Error::UnknownOption(name) => {
                let others = OTHER_KEYS.split(' ').filter(|key| *key != name);
                Error::InvalidConfig(unknown_setting(&name, Options::names().chain(others)))
            }
            other => Error::InvalidConfig(other.to_string()),
        })
    }

    /// Names each architecture field that differs from a checkpoint's `config.json`, with both values.
    pub fn differences(&self, checkpoint_config: &Value) -> Vec<String> {
        architecture::differences(&self.claims, checkpoint_config)
    }

    /// transformers' generation config, or ms-swift's arguments, which can name the model too.
    fn flat(file: &Map<String, Value>) -> Result<Self, Error> {
        let mut settings = file.clone();
        let mut take = |name| settings.remove(name).unwrap_or_default();
        let (model, system) = (text("model", &take("model"))?, text("system", &take("system"))?);
        let stream = serde_json::from_value(take("stream"))
            .map_err(|_| Error::InvalidConfig("stream must be true or false".into()))?;
        Ok(Self { options: settings_of(&settings)?, model, system, stream, ..Self::default() })
    }
}

/// Files spell "no cut" and "no seed" as -1.
pub(crate) fn as_meant(name: &str, value: &Value) -> Value {
    match name {
        "top_k" if *value == -1 => 0.into(),
        "seed" | "random_seed" if *value == -1 => Value::Null,
        _ => value.clone(),
    }
}

fn settings_of(settings: &Map<String, Value>) -> Result<Options, Error> {
    let is_setting = |name: &str| {
        !PLACEMENT_AND_TRAINING
            .split(' ')
            .any(|known| name == known || (known.ends_with('_') && name.starts_with(known)))
    };
    let settings = settings.iter().filter(|(name, _)| is_setting(name));
    Options::from_json(&settings.map(|(name, value)| (name.clone(), as_meant(name, value))).collect())
}

fn object<'a>(name: &str, value: &'a Value) -> Result<&'a Map<String, Value>, Error> {
    value.as_object().ok_or_else(|| Error::InvalidConfig(format!("{name} must be a JSON object")))
}

fn text(name: &str, value: &Value) -> Result<Option<String>, Error> {
    match &texts(name, value)?[..] {
        [] => Ok(None),
        [only] => Ok(Some(only.clone())),
        _ => Err(Error::InvalidConfig(format!("{name} must be one text"))),
    }
}

fn texts(name: &str, value: &Value) -> Result<Vec<String>, Error> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    let texts: Option<_> =
        items.iter().filter(|item| !item.is_null()).map(|item| item.as_str().map(Into::into)).collect();
    texts.ok_or_else(|| Error::InvalidConfig(format!("{name} must be text")))
}
