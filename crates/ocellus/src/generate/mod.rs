//! The one generation loop: prompt, tower, prefill, decode.

mod batch;
mod conversation;
mod hypothesis;
mod logprobs;
mod rehearsal;
mod search;
mod stream;

use burn::tensor::Tensor;
use ocellus_models::CacheShape;
use web_time::Instant;

use crate::answer::milliseconds_since;
use crate::model::Loaded;
use crate::plan::Plan;
use crate::prompt::Prompt;
use crate::{Answer, Error, FinishReason, Request, Timings};
use batch::{Batch, Setup};
pub(crate) use conversation::Conversation;
use hypothesis::Hypothesis;
use logprobs::Logprobs;
pub(crate) use rehearsal::{rehearse, sample_tile};
use search::Search;
pub(crate) use stream::Events;
pub use stream::{Event, Generation, Stage};

/// What stays the same throughout one request.
#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    pub model: &'a Loaded,
    pub prompt: &'a Prompt,
    pub plan: &'a Plan,
    pub events: &'a Events,
    pub started: Instant,
}

async fn answer(model: &Loaded, request: Request, events: &Events) -> Result<Answer, Error> {
    let started = Instant::now();
    let prompt = Prompt::build(model, &request.messages, &request.checked_options()?)?;
    let plan = Plan::for_request(model, &request, prompt.token_ids.len())
        .map_err(|error| request.blame(error, Some(model.defaults.file)))?;
    drop(request);
    Job { model, prompt: &prompt, plan: &plan, events, started }.run().await
}

impl<'a> Job<'a> {
    pub async fn run(self) -> Result<Answer, Error> {
        let Self { model, prompt, plan, events, started } = self;
        let mut timings =
            Timings { load_ms: model.load_ms, preprocess_ms: milliseconds_since(started), ..Timings::default() };
        for note in &plan.notes {
            events.send(Event::Note(note.clone())).await;
        }

        let (device, decoder, length) = (&model.device, &model.network.decoder, prompt.token_ids.len());
        let setup = Setup {
            choice: plan.on_device().map(|penalty| (plan.sampling, penalty)),
            reads_logits: plan.on_device().is_none() || plan.logprobs.is_some(),
            longest: length + plan.max_new_tokens - 1,
        };
        let shared = if plan.sequences() > 1 { length } else { 0 };
        let shape = CacheShape { sequences: plan.sequences(), shared, capacity: setup.capacity(shared, length) };
        let earlier = model.conversation().take();
        let mut conversation = Conversation::resume(earlier, device, decoder, prompt, shape)?;
        let reused_tokens = conversation.token_ids.len();

        let (mut search, mut streamed) = (search::start(self), 0);
        let mut reason = FinishReason::Cancelled;
        if let Some((logits, start)) = self.prefill(&mut conversation, &mut timings).await? {
            let mut batch = Batch::new(device, decoder, &prompt.token_ids, &mut conversation.cache, setup, &logits);
            search.advance(batch.read().await?)?;
            timings.prefill_ms = milliseconds_since(start);
            let start = Instant::now();
            while self.report(search.as_mut(), &mut streamed).await {
                if let Some(interruption) = self.interruption() {
                    reason = interruption;
                    break;
                }
                search.queue(&mut batch)?;
                search.advance(batch.read().await?)?;
                timings.decode_ms = milliseconds_since(start);
            }
        }

        let sequences: Vec<_> =
            search.conclude(reason, plan.returned)?.into_iter().map(Hypothesis::into_sequence).collect();
        let best = sequences[0].clone();
        if let (1, Some((_, cached))) = (plan.sequences(), best.token_ids.split_last()) {
            conversation.token_ids.extend(cached);
        }
        *model.conversation() = Some(conversation);
        events.text(&best.text, &mut streamed).await;
        Ok(Answer {
            text: best.text,
            finish_reason: best.finish_reason,
            prompt_token_ids: prompt.token_ids.clone(),
            token_ids: best.token_ids,
            logprobs: best.logprobs,
            sequences: (plan.returned > 1).then_some(sequences),
            reused_tokens,
            device: device.name(),
            timings,
        })
    }

    /// Runs what the cache lacks of the prompt. Unless it is cancelled, returns the last logits and when prefill began.
    async fn prefill(
        self,
        conversation: &mut Conversation,
        timings: &mut Timings,
    ) -> Result<Option<(Tensor<2>, Instant)>, Error> {
        let Self { model: Loaded { device, network, .. }, prompt, events, .. } = self;
        let (start, tiles, mut media) = (Instant::now(), conversation.missing_tiles(prompt), Vec::new());
        if let Some(vision) = &network.vision {
            for tile in tiles {
                if !events.progress(Stage::Encode, media.len(), tiles.len()).await {
                    return Ok(None);
                }
                media.push((&tile.places[..], vision.encode(device, &tile.image)));
                device.finish().await?;
                timings.encode_ms = milliseconds_since(start);
            }
        }

        let start = Instant::now();
        while events.progress(Stage::Prefill, conversation.token_ids.len(), prompt.token_ids.len()).await {
            if conversation.logits().is_none() {
                conversation.prefill_chunk(device, &network.decoder, prompt, &media);
                device.finish().await?;
            }
            if let Some(logits) = conversation.logits() {
                return Ok(Some((logits, start)));
            }
        }
        Ok(None)
    }

    /// Streams the text that every hypothesis begins with, and returns whether any is still open.
    async fn report(self, search: &mut (dyn Search<'a> + 'a), streamed: &mut usize) -> bool {
        let hypotheses = search.hypotheses();
        let done = hypotheses.iter().map(|hypothesis| hypothesis.tokens.len()).max().unwrap_or(0);
        self.events.progress(Stage::Decode, done, self.plan.max_new_tokens).await;
        let texts = hypotheses.iter().map(|hypothesis| hypothesis.certain_text());
        self.events.text(texts.reduce(common_start).unwrap_or_default(), streamed).await;
        hypotheses.iter().any(|hypothesis| hypothesis.is_open())
    }

    fn interruption(self) -> Option<FinishReason> {
        if self.events.is_cancelled() {
            return Some(FinishReason::Cancelled);
        }
        (self.started.elapsed().as_secs_f64() >= self.plan.max_seconds).then_some(FinishReason::Time)
    }

    fn logprobs(self, logits: &[f32]) -> Logprobs<'a> {
        Logprobs::new(&self.model.tokenizer, logits, self.plan.logprobs.unwrap_or(0))
    }
}

fn common_start<'a>(text: &'a str, other: &'a str) -> &'a str {
    &text[..text.floor_char_boundary(text.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count())]
}
