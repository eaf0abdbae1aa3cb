//! The one generation loop: prompt, tower, prefill, decode.

mod batch;
mod conversation;
mod hypothesis;
mod joint;
mod logprobs;
mod prefill;
mod rehearsal;
mod scheduler;
mod search;
mod seat;
mod source;
mod stream;
mod upload;
mod windows;

use ocellus_models::{CacheShape, Input};
use web_time::Instant;

use crate::answer::milliseconds_since;
use crate::model::Loaded;
use crate::plan::Plan;
use crate::prompt::Prompt;
use crate::{Answer, Error, FinishReason, Request, Timings, findings};
use batch::{Batch, Setup};
pub(crate) use conversation::Conversation;
use hypothesis::Hypothesis;
use logprobs::Logprobs;
pub(crate) use rehearsal::{Trial, rehearse, sample_prompt, sample_sound, sample_tile};
pub use scheduler::{Scheduler, Ticket};
use search::Search;
pub(crate) use stream::Events;
pub use stream::{Event, Generation, Stage};
pub(crate) use upload::ready;

/// What stays the same throughout one request.
#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    pub model: &'a Loaded,
    pub prompt: &'a Prompt,
    pub plan: &'a Plan,
    pub events: &'a Events,
    pub started: Instant,
}

/// How much of the answer the caller has been given.
#[derive(Default)]
struct Streamed {
    bytes: usize,
    logprobs: usize,
}

async fn answer(model: &Loaded, request: Request, events: &Events) -> Result<Answer, Error> {
    let started = Instant::now();
    model.device.check_usable()?;
    match request.checked_options()?.audio_window.filter(|_| request.has(Input::Audio)) {
        Some(seconds) => windows::answer(model, request, seconds, events, started).await,
        None => answer_once(model, request, events, started).await,
    }
}

async fn answer_once(model: &Loaded, request: Request, events: &Events, started: Instant) -> Result<Answer, Error> {
    let start = Instant::now();
    let prompt = Prompt::build(model, &request.messages, &request.checked_options()?)?;
    let plan =
        Plan::for_request(model, &request, &prompt).map_err(|error| request.blame(error, Some(model.defaults.file)))?;
    drop(request);
    let preprocess_ms = milliseconds_since(start);
    let answer = Job { model, prompt: &prompt, plan: &plan, events, started }.run().await?;
    Ok(Answer { timings: Timings { preprocess_ms, ..answer.timings }, ..answer })
}

impl<'a> Job<'a> {
    pub async fn run(self) -> Result<Answer, Error> {
        let Self { model, prompt, plan, events, .. } = self;
        let mut timings = Timings { load_ms: model.startup.load_ms(), ..Timings::default() };
        for note in plan.notes.iter().chain(&prompt.notes) {
            events.note(note).await;
        }
        if let Some(task) = prompt.reading.task() {
            events.send(Event::Task(task)).await;
        }

        let (device, decoder) = (&model.device, &model.network.decoder);
        let (setup, shape) = self.setup(prompt.token_ids.len());
        let earlier = model.conversation().take();
        let mut conversation = Conversation::resume(earlier, device, decoder, prompt, shape)?;
        let reused_tokens = conversation.reused(prompt);

        let (mut search, mut streamed) = (search::start(self), Streamed::default());
        let (mut reason, mut answer_is_cached) = (FinishReason::Cancelled, true);
        if let Some((logits, start)) = self.prefill(&mut conversation, &mut timings).await? {
            let mut batch = Batch::new(device, decoder, prompt, &[], &mut conversation.cache, setup).at(&events.seat);
            batch.begin(&logits);
            search.advance(batch.read().await?)?;
            timings.prefill_ms = milliseconds_since(start);
            let start = Instant::now();
            while let Some(answer) = self.report(search.as_mut(), &mut streamed).await {
                if let Some(interruption) = self.interruption() {
                    reason = interruption;
                    break;
                }
                // Past the rope switch every position turns otherwise, so all that is cached must be run again.
                let length = prompt.token_ids.len() + answer.len();
                if length > batch.longest() {
                    drop(batch);
                    let (setup, shape) = self.setup(length);
                    conversation = Conversation::resume(Some(conversation), device, decoder, prompt, shape)?;
                    answer_is_cached = self.refill(&mut conversation, search.as_mut()).await?;
                    if !answer_is_cached {
                        break;
                    }
                    batch =
                        Batch::new(device, decoder, prompt, &answer, &mut conversation.cache, setup).at(&events.seat);
                }
                search.queue(&mut batch)?;
                search.advance(batch.read().await?)?;
                timings.decode_ms = milliseconds_since(start);
            }
        }

        let ended = search.conclude(reason, plan.returned)?.into_iter().map(Hypothesis::into_sequence);
        let sequences = ended.collect::<Result<Vec<_>, _>>()?;
        let best = sequences[0].clone();
        if let (1, true, Some((_, cached))) = (plan.sequences(), answer_is_cached, best.token_ids.split_last()) {
            conversation.token_ids.extend(cached);
        }
        *model.conversation() = Some(conversation);
        events.text(&best.text, &mut streamed.bytes).await;
        if let Some(note) = findings::cut_off_note(&best) {
            events.note(&note).await;
        }
        Ok(Answer {
            thought: model.thought(&best)?,
            marks: prompt.reading.marks(model, &best)?,
            parsed: best.parsed,
            text: best.text,
            finish_reason: best.finish_reason,
            prompt_token_ids: prompt.reported_ids(),
            token_ids: best.token_ids,
            logprobs: best.logprobs,
            sequences: (plan.returned > 1).then_some(sequences),
            windows: None,
            reused_tokens,
            device: device.name(),
            peak_device_bytes: device.peak_memory(),
            timings,
        })
    }

    /// How to run sequences that have come to `length` tokens, as far as their rotary frequencies stay the same.
    fn setup(self, length: usize) -> (Setup, CacheShape) {
        let (plan, prompt, switch) = (self.plan, self.prompt.token_ids.len(), self.model.network.decoder.rope_switch());
        let long = switch.is_some_and(|switch| length > switch);
        let setup = Setup {
            choice: plan.on_device().map(|penalty| (plan.sampling, penalty)),
            reads_logits: plan.on_device().is_none() || plan.logprobs.is_some(),
            longest: (prompt + plan.max_new_tokens - 1).min(switch.filter(|_| !long).unwrap_or(usize::MAX)),
        };
        let shared = if plan.sequences() > 1 { prompt } else { 0 };
        (
            setup,
            CacheShape {
                sequences: plan.sequences(),
                shared,
                capacity: setup.capacity(shared, length),
                long,
                adapter: self.prompt.adapter,
            },
        )
    }

    /// Streams the text that every hypothesis begins with, and returns the tokens of one that is still open.
    async fn report(self, search: &mut (dyn Search<'a> + 'a), streamed: &mut Streamed) -> Option<Vec<u32>> {
        let hypotheses = search.hypotheses();
        let done = hypotheses.iter().map(|hypothesis| hypothesis.tokens.len()).max().unwrap_or(0);
        self.events.progress(Stage::Decode, done, self.plan.max_new_tokens).await;
        if let ([only], 1) = (&hypotheses[..], self.plan.sequences()) {
            let new = only.logprobs_from(streamed.logprobs);
            if !new.is_empty() {
                streamed.logprobs += new.len();
                self.events.send(Event::Logprobs(new)).await;
            }
        }
        let texts = hypotheses.iter().map(|hypothesis| hypothesis.certain_text());
        self.events.text(texts.reduce(common_start).unwrap_or_default(), &mut streamed.bytes).await;
        hypotheses.iter().find(|hypothesis| hypothesis.is_open()).map(|hypothesis| hypothesis.tokens.clone())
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
