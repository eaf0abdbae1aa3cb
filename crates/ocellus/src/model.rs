//! A loaded model.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use ocellus_models::{Boxes, Input, Network};
use ocellus_shaders::Device;
use ocellus_tasks::ParseSettings;

use crate::constraint::TokenTrie;
use crate::generate::Conversation;
use crate::plan::Defaults;
use crate::prompt::{check_input, image_options};
use crate::text::{ChatTemplate, Tokenizer};
use crate::{Error, Generation, Limits, Request, Scheduler, Sequence, Startup, Task};

/// A shared handle to a model on a device. Clones are cheap, and requests may overlap.
#[derive(Clone)]
pub struct Model(pub(crate) Arc<Loaded>);

pub(crate) struct Loaded {
    pub name: String,
    pub device: Device,
    pub network: Network,
    /// The kinds of input that it was loaded for.
    pub inputs: Vec<Input>,
    pub limits: Limits,
    /// The token that ends a thought, in a family that has one.
    pub thought_end: Option<u32>,
    pub boxes: Option<Boxes>,
    pub parse_settings: ParseSettings,
    pub tokenizer: Tokenizer,
    pub template: Option<ChatTemplate>,
    pub defaults: Defaults,
    /// The contents of `config.json`.
    pub config: serde_json::Value,
    pub startup: Startup,
    pub token_trie: OnceLock<TokenTrie>,
    pub conversation: Mutex<Option<Conversation>>,
    /// Last, so that it is dropped after the weights.
    pub _release: ReleaseOnDrop,
}

impl Loaded {
    /// The most tokens of a sequence that the model, the device and the limit all allow.
    pub fn context(&self) -> usize {
        self.network.decoder.context(&self.device).min(usize::try_from(self.limits.context).unwrap_or(usize::MAX))
    }

    /// Whether the checkpoint has what a kind of input needs.
    pub fn could_take(&self, input: Input) -> bool {
        self.network.can_take(input)
    }

    pub fn takes(&self, input: Input) -> bool {
        input == Input::Text || (self.could_take(input) && self.inputs.contains(&input))
    }

    /// The start of an answer's text that comes before the end of a thought.
    pub fn thought(&self, answer: &Sequence) -> Result<Option<String>, Error> {
        let end = answer.token_ids.iter().position(|&token| Some(token) == self.thought_end);
        let thought = end.map(|end| self.tokenizer.decode(&answer.token_ids[..end])).transpose()?;
        Ok(thought.filter(|thought| answer.text.starts_with(thought)))
    }

    /// Built for the first request that has a pattern.
    pub fn token_trie(&self) -> Result<&TokenTrie, Error> {
        if let Some(trie) = self.token_trie.get() {
            return Ok(trie);
        }
        let trie = TokenTrie::new(&self.tokenizer, self.network.decoder.vocabulary())?;
        Ok(self.token_trie.get_or_init(|| trie))
    }

    /// What the last request left. A request takes it out, so one that overlaps starts afresh.
    pub fn conversation(&self) -> MutexGuard<'_, Option<Conversation>> {
        self.conversation.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Frees a dropped model's device memory at once, also when its load fails half-way.
pub(crate) struct ReleaseOnDrop(pub Device);

impl Drop for ReleaseOnDrop {
    fn drop(&mut self) {
        self.0.release_unused();
    }
}

impl Model {
    /// Loads a hub id or a folder onto the best device. [`Loader`](crate::Loader) has the choices.
    #[cfg(not(target_family = "wasm"))]
    pub async fn load(model: &str) -> Result<Self, Error> {
        crate::Loader::new().load(model).await
    }

    /// Starts answering. Nothing happens until the generation is polled.
    pub fn generate(&self, request: Request) -> Generation {
        Generation::start(self.0.clone(), request)
    }

    /// For answering many requests at once. Those of [`Self::generate`] take turns on the device instead.
    pub fn scheduler(&self) -> Scheduler {
        Scheduler::new(self.0.clone())
    }

    /// Its hub id, folder or URL.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The `model_type` of its config.
    pub fn family(&self) -> &str {
        self.0.config["model_type"].as_str().unwrap_or_default()
    }

    /// The tasks that its prompts can name: Florence-2's, or none.
    pub fn tasks(&self) -> &[Task] {
        if self.0.boxes == Some(Boxes::Tasks) { &Task::ALL } else { &[] }
    }

    /// The frames that it would look at, under a request's settings, of a video with so many at this rate. Of a video that is
    /// made of pictures, the others are never read.
    pub fn sampled_frames(&self, request: &Request, frames: usize, rate: Option<f64>) -> Result<Vec<usize>, Error> {
        check_input(&self.0, Input::Video)?;
        let vision = self.0.network.vision.as_ref().ok_or(Error::InputNotLoaded(Input::Video))?;
        let settings = image_options(&request.checked_options()?, self.0.context());
        Ok(vision.preprocessor.sampled_frames(frames, rate, settings)?)
    }

    /// Frees the cache and the media of the last request, which are otherwise kept for a follow-up.
    pub fn forget(&self) {
        self.0.conversation().take();
        self.0.device.release_unused();
    }

    /// The limits that it was loaded with.
    pub fn limits(&self) -> Limits {
        self.0.limits
    }

    /// The device that it runs on.
    pub fn device(&self) -> String {
        self.0.device.name()
    }

    /// Whether it takes a kind of input.
    pub fn takes(&self, input: Input) -> bool {
        self.0.takes(input)
    }

    /// Whether it takes several turns. Encoder-decoders and models without a chat template take one message.
    pub fn converses(&self) -> bool {
        self.0.template.is_some() && !self.0.network.decoder.has_encoder()
    }

    /// Whether its answers can have [`marks`](crate::Answer::marks).
    pub fn gives_marks(&self) -> bool {
        self.0.boxes.is_some()
    }
}

impl std::fmt::Debug for Model {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} on {}", self.0.name, self.device())
    }
}
