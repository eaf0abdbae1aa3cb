//! From a request's settings, its config's and the checkpoint's to everything that decides the answer.

mod defaults;
mod layers;
mod notes;

use ocellus_models::CacheLimit;
use ocellus_shaders::Sampling;

use crate::constraint::{Constraint, Pattern};
use crate::model::Loaded;
use crate::prompt::Prompt;
use crate::rules::Rules;
use crate::text::StopWords;
use crate::{EarlyStopping, Error, Options, Request};
pub use defaults::Defaults;
pub use layers::Layers;

pub struct Plan {
    pub sampling: Sampling,
    pub rules: Rules,
    pub constraint: Option<Constraint>,
    pub beams: usize,
    pub returned: usize,
    pub length_penalty: f64,
    pub early_stopping: EarlyStopping,
    pub lookup: Option<Lookup>,
    pub min_new_tokens: usize,
    /// At least one, and within the context.
    pub max_new_tokens: usize,
    /// The last token that the limit allows is forced, so it is not the model that ends the answer there.
    pub forces_end: bool,
    pub max_seconds: f64,
    pub end_tokens: Vec<u32>,
    /// The special tokens that stop words spell. They end the answer, but the rules do not know them as ends.
    pub stop_tokens: Vec<u32>,
    pub stop_words: StopWords,
    /// How many alternatives to report, if log probabilities are wanted.
    pub logprobs: Option<usize>,
    pub notes: Vec<String>,
}

#[derive(Clone, Copy)]
pub struct Lookup {
    pub draft_tokens: usize,
    pub longest_match: usize,
}

/// Sizes in tokens. The prompt is shorter than the context, which the cache can hold.
#[derive(Clone, Copy)]
pub struct Sizes {
    pub prompt: usize,
    pub context: usize,
    pub cache: CacheLimit,
    pub vocabulary: usize,
    /// The most tokens of a step whose logits fit a buffer.
    pub step: usize,
}

impl Sizes {
    pub fn of(model: &Loaded, prompt: usize) -> Self {
        let (decoder, device) = (&model.network.decoder, &model.device);
        Self {
            prompt,
            // An encoder-decoder may use its last position to give one more token, as in transformers.
            context: model.context() + usize::from(decoder.has_encoder()),
            cache: decoder.cache_limit(device),
            vocabulary: decoder.vocabulary(),
            step: decoder.step_limit(device),
        }
    }
}

impl Plan {
    /// Adds what needs the tokenizer or the config to [`Self::new`].
    pub fn for_request(model: &Loaded, request: &Request, prompt: &Prompt) -> Result<Self, Error> {
        let (sizes, config) = (Sizes::of(model, prompt.token_ids.len()), request.config.clone().unwrap_or_default());
        let (mut own, mut checkpoint) = (request.options.clone(), model.defaults.options.clone());
        let merged = own.over(&config.options).over(&checkpoint);
        merged.check_values()?;

        let mut notes = Vec::new();
        let differences = config.differences(&model.config);
        if !differences.is_empty() {
            notes.push(format!("the config describes another model than {}: {}", model.name, differences.join("; ")));
        }
        if !model.defaults.unknown.is_empty() {
            notes.push(format!(
                "{} has unknown settings, not applied: {}",
                model.defaults.file,
                model.defaults.unknown.join(", ")
            ));
        }
        notes.extend(notes::idle_input_settings(&own.over(&config.options), model, request));
        let known = |id: &u32| (*id as usize) < sizes.vocabulary;
        if let Some(id) = config.stop_tokens.iter().find(|id| !known(id)) {
            notes.push(format!("the config's eos_token_id has {id}, which this model lacks"));
        }
        let end_tokens = checkpoint.eos_token_id.get_or_insert_default();
        end_tokens.extend(config.stop_tokens.iter().filter(|id| !end_tokens.contains(id)).collect::<Vec<_>>());
        end_tokens.retain(known);

        let mut banned = merged.bad_words_ids.unwrap_or_default();
        for word in merged.bad_words.iter().flatten() {
            for spelling in [word.clone(), format!(" {}", word.trim_start())] {
                banned.extend(Some(model.tokenizer.encode_text(&spelling)?).filter(|run| !run.is_empty()));
            }
        }
        own.bad_words_ids = Some(banned);

        let layers = Layers { request: &own, config: &config.options, checkpoint: &checkpoint };
        let mut plan = Self::new(layers, sizes)?;
        plan.notes.splice(0..0, notes);
        if let Some(source) = &prompt.source {
            let range = format!("a token id between 0 and {}", sizes.vocabulary - 1);
            Error::check_option("decoder_start_token_id", Some(prompt.token_ids[0]), |id| known(&id), &range)?;
            plan.rules.source = Some(source.token_ids.clone());
        }
        let spelt = plan.stop_words.words.iter().filter_map(|word| model.tokenizer.id(word));
        plan.stop_tokens = spelt.filter(|&id| !model.tokenizer.is_text(id)).collect();
        if let Some(pattern) = layers.in_order().into_iter().find_map(|layer| Pattern::of(layer).transpose()) {
            plan.constraint = Some(pattern?.compile(model.token_trie()?)?);
        }
        Ok(plan)
    }

    /// Each value is within its own range. This checks them against one another and against the model.
    pub fn new(layers: Layers, sizes: Sizes) -> Result<Self, Error> {
        let options = layers.asked().over(layers.checkpoint);
        check_token_ids(&options, sizes.vocabulary)?;
        let sampling = Sampling {
            temperature: layers.temperature(),
            top_k: options.top_k.unwrap_or(50),
            top_p: options.top_p.unwrap_or(1.0),
            seed: options.seed.unwrap_or_else(random_seed),
        };
        let (beams, returned) = (options.num_beams.unwrap_or(1), options.num_return_sequences.unwrap_or(1));
        if returned > beams && (beams > 1 || sampling.temperature == 0.0) {
            let range = format!("at most num_beams ({beams}), unless one beam samples");
            return Err(Error::invalid_option("num_return_sequences", returned, range));
        }

        let range = format!("at most {}, for the logits to fit in one of the device's buffers", sizes.step);
        for (name, count) in [("num_beams", beams), ("num_return_sequences", returned)] {
            Error::check_option(name, Some(count), |count| count <= sizes.step.max(1), &range)?;
        }

        let (mut notes, sequences) = (Vec::new(), beams.max(returned));
        // The last token of an answer is never cached.
        let cached = if sequences > 1 { sizes.cache.room(sizes.prompt, sequences) } else { usize::MAX };
        let room = (sizes.context - sizes.prompt).min(cached.saturating_add(1));
        let max_new_tokens = layers.max_new_tokens(sizes.prompt, &mut notes)?.unwrap_or(room).min(room);
        let min_new_tokens = layers.min_new_tokens(sizes.prompt);
        let draft_tokens = options.prompt_lookup_num_tokens.filter(|&count| count > 0 && sequences == 1);
        let longest_match = options.max_matching_ngram_size.unwrap_or(2);
        let mut plan = Self {
            sampling,
            rules: Rules::new(&options, sampling, sizes.prompt, [min_new_tokens, max_new_tokens]),
            constraint: None,
            beams,
            returned,
            length_penalty: options.length_penalty.unwrap_or(1.0),
            early_stopping: options.early_stopping.unwrap_or_default(),
            lookup: draft_tokens.map(|draft_tokens| Lookup { draft_tokens, longest_match }),
            min_new_tokens,
            max_new_tokens,
            forces_end: options.forced_eos_token_id.is_some_and(|ids| !ids.is_empty()),
            max_seconds: options.max_time.unwrap_or(f64::INFINITY),
            end_tokens: options.eos_token_id.unwrap_or_default(),
            stop_tokens: Vec::new(),
            stop_words: StopWords {
                words: options.stop_words.unwrap_or_default(),
                dropped: options.drop_stop_word.unwrap_or(false),
            },
            logprobs: (options.logprobs == Some(true)).then(|| options.top_logprobs.unwrap_or(0)),
            notes,
        };
        plan.notes.extend(notes::idle_settings(&plan, layers, sizes.prompt));
        Ok(plan)
    }

    pub fn samples(&self) -> bool {
        self.sampling.temperature > 0.0
    }

    /// How many sequences a step takes at most.
    pub fn sequences(&self) -> usize {
        self.beams.max(self.returned)
    }

    /// The repetition penalty, if the device can choose the tokens with no other help. A draft's tokens would each
    /// need their own marks for it.
    pub fn on_device(&self) -> Option<f32> {
        let alone = self.sequences() == 1 && self.constraint.is_none();
        self.rules.only_repetition_penalty().filter(|&penalty| alone && (penalty == 1.0 || self.lookup.is_none()))
    }
}

fn check_token_ids(options: &Options, vocabulary: usize) -> Result<(), Error> {
    let largest = |ids: &Option<Vec<u32>>| ids.iter().flatten().max().copied();
    let by_option = [
        ("eos_token_id", largest(&options.eos_token_id)),
        ("forced_bos_token_id", options.forced_bos_token_id),
        ("forced_eos_token_id", largest(&options.forced_eos_token_id)),
        ("suppress_tokens", largest(&options.suppress_tokens)),
        ("begin_suppress_tokens", largest(&options.begin_suppress_tokens)),
        ("bad_words_ids", options.bad_words_ids.iter().flatten().flatten().max().copied()),
        ("sequence_bias", options.sequence_bias.iter().flatten().flat_map(|(run, _)| run).max().copied()),
    ];
    let range = format!("token ids between 0 and {}", vocabulary - 1);
    by_option
        .into_iter()
        .try_for_each(|(name, id)| Error::check_option(name, id, |id| (id as usize) < vocabulary, &range))
}

fn random_seed() -> u64 {
    let from_clock = |_| web_time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
    getrandom::u64().unwrap_or_else(from_clock)
}
