//! The checkpoint's generation settings, and how a request's options override them.

use ocellus_checkpoint::Checkpoint;
use ocellus_shaders::Sampling;
use serde::Deserialize;
use serde_json::Value;

use crate::{Error, Options};

const FILE: &str = "generation_config.json";

/// Settings that change an answer and are not applied, each with the number that makes it neutral.
const NOT_APPLIED: [(&str, Option<f64>); 15] = [
    ("num_beams", Some(1.0)),
    ("repetition_penalty", Some(1.0)),
    ("no_repeat_ngram_size", Some(0.0)),
    ("min_length", Some(0.0)),
    ("min_new_tokens", Some(0.0)),
    ("min_p", Some(0.0)),
    ("typical_p", Some(1.0)),
    ("epsilon_cutoff", Some(0.0)),
    ("eta_cutoff", Some(0.0)),
    ("bad_words_ids", None),
    ("suppress_tokens", None),
    ("begin_suppress_tokens", None),
    ("forced_bos_token_id", None),
    ("forced_eos_token_id", None),
    ("stop_strings", None),
];

#[derive(Deserialize)]
#[serde(untagged, expecting = "eos_token_id is neither a token id nor a list of them")]
enum TokenIds {
    One(u32),
    Many(Vec<u32>),
}

#[derive(Default, Deserialize)]
struct Stored {
    do_sample: Option<bool>,
    temperature: Option<f32>,
    /// Files saved for other runtimes have -1 for no cut.
    top_k: Option<f64>,
    top_p: Option<f32>,
    max_new_tokens: Option<usize>,
    max_length: Option<usize>,
    eos_token_id: Option<TokenIds>,
}

pub struct Defaults {
    options: Options,
    max_length: Option<usize>,
    stop_tokens: Vec<u32>,
    not_applied: Vec<&'static str>,
}

/// Everything that decides an answer's tokens.
pub struct Plan {
    pub sampling: Sampling,
    /// At least one, and within the context.
    pub max_new_tokens: usize,
    pub stop_tokens: Vec<u32>,
    /// How many alternatives to report, if log probabilities are wanted.
    pub logprobs: Option<usize>,
    pub notes: Vec<String>,
}

impl Plan {
    /// Exactly this many of the likeliest tokens.
    pub fn greedy(max_new_tokens: usize) -> Self {
        Self { sampling: Sampling::GREEDY, max_new_tokens, stop_tokens: Vec::new(), logprobs: None, notes: Vec::new() }
    }
}

impl Defaults {
    /// Stop tokens come from the generation config, else from `config`, else from the tokenizer.
    pub async fn read(checkpoint: &Checkpoint, config: &Value, tokenizer_stop: Option<u32>) -> Result<Self, Error> {
        let json = checkpoint.json(FILE).await?.unwrap_or_else(|| Value::Object(Default::default()));
        let stored = Stored::deserialize(&json).map_err(|error| Error::invalid_file(FILE, error))?;
        let in_config = [&config["eos_token_id"], &config["text_config"]["eos_token_id"]]
            .into_iter()
            .find_map(|ids| TokenIds::deserialize(ids).ok());
        let stop_tokens = match stored.eos_token_id.or(in_config) {
            Some(TokenIds::One(id)) => vec![id],
            Some(TokenIds::Many(ids)) => ids,
            None => tokenizer_stop.into_iter().collect(),
        };
        let temperature = stored.do_sample.unwrap_or_default().then(|| stored.temperature.unwrap_or(1.0));
        let options = Options {
            temperature,
            top_k: stored.top_k.map(|count| count as u32),
            top_p: stored.top_p,
            max_new_tokens: stored.max_new_tokens,
            ..Options::default()
        };
        options.validate().map_err(|error| Error::invalid_file(FILE, error))?;

        let is_set = |(name, neutral): &(&str, Option<f64>)| match &json[name] {
            Value::Null => false,
            Value::Array(items) => !items.is_empty(),
            value => neutral.is_none() || value.as_f64() != *neutral,
        };
        let not_applied = NOT_APPLIED.into_iter().filter(is_set).map(|(name, _)| name).collect();
        Ok(Self { options, max_length: stored.max_length, stop_tokens, not_applied })
    }

    /// `prompt_length` is below `context`.
    pub fn plan(&self, options: &Options, prompt_length: usize, context: usize) -> Plan {
        let temperature = options.temperature.or(self.options.temperature).unwrap_or(0.0);
        let sampling = Sampling {
            temperature,
            top_k: options.top_k.or(self.options.top_k).unwrap_or(50),
            top_p: options.top_p.or(self.options.top_p).unwrap_or(1.0),
            seed: options.seed.unwrap_or_else(random_seed),
        };
        let mut notes = Vec::new();
        if temperature == 0.0 && (options.top_k.is_some() || options.top_p.is_some()) {
            notes.push(
                "top-k and top-p have no effect, because sampling is off; a positive temperature turns it on".into(),
            );
        }
        if !self.not_applied.is_empty() {
            notes.push(format!("{FILE} sets {}, which Ocellus does not apply", self.not_applied.join(", ")));
        }

        // A `max_length` that the prompt already fills is a leftover of the library's old default, not a wish.
        let by_total = self.max_length.filter(|&total| total > prompt_length).map(|total| total - prompt_length);
        let limit = options.max_new_tokens.or(self.options.max_new_tokens).or(by_total).unwrap_or(usize::MAX);
        Plan {
            sampling,
            max_new_tokens: limit.min(context - prompt_length),
            stop_tokens: self.stop_tokens.clone(),
            logprobs: options.logprobs.then(|| options.top_logprobs.unwrap_or(0)),
            notes,
        }
    }
}

fn random_seed() -> u64 {
    let from_clock = |_| web_time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
    getrandom::u64().unwrap_or_else(from_clock)
}
