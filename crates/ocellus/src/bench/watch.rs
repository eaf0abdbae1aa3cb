//! Running an answer for a benchmark, and following its steps.

use std::future::poll_fn;
use std::pin::pin;

use web_time::Instant;

use crate::answer::milliseconds_since;
use crate::generate::{Events, Job, sample_prompt};
use crate::model::Loaded;
use crate::plan::{Layers, Plan, Sizes};
use crate::{Error, Event, Options, Stage, Timings};

/// Answers `prompt_tokens` arbitrary tokens under `options` alone, so that no token stops it. After each token of the
/// answer, `on_token` is told how many there are, and for how many milliseconds the host has been busy so far.
pub async fn watch(
    model: &Loaded,
    prompt_tokens: usize,
    options: &Options,
    mut on_token: impl FnMut(usize, f64),
) -> Result<Timings, Error> {
    let (prompt, none) = (sample_prompt(&model.network.decoder, prompt_tokens), &Options::default());
    model.limits.check_options(options)?;
    let sizes = Sizes::of(model, prompt.token_ids.len());
    let plan = Plan::new(Layers { request: options, config: none, checkpoint: none }, sizes)?;
    if options.max_new_tokens.is_some_and(|asked| asked > plan.max_new_tokens) {
        return Err(Error::InvalidRequest(format!(
            "the GPU's buffers leave room for {} new tokens; lower prompt_tokens, new_tokens or num_beams",
            plan.max_new_tokens - 1
        )));
    }
    model.conversation().take();

    let (events, mut busy) = (Events::default(), 0.0);
    let mut job = pin!(Job { model, prompt: &prompt, plan: &plan, events: &events, started: Instant::now() }.run());
    let watched = poll_fn(|context| {
        let start = Instant::now();
        let poll = job.as_mut().poll(context);
        busy += milliseconds_since(start);
        if let Some(Event::Progress { stage: Stage::Decode, done, .. }) = events.take() {
            on_token(done, busy);
        }
        poll
    });
    let timings = watched.await?.timings;
    model.conversation().take();
    Ok(timings)
}
