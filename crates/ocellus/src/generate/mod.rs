//! The one generation loop: prompt, tower, prefill, decode.

mod logprobs;
mod sequence;
mod stream;

use ocellus_media::Image;
use ocellus_models::{Network, Vision};
use ocellus_shaders::Device;
use web_time::Instant;

use crate::answer::milliseconds_since;
use crate::defaults::Plan;
use crate::model::Loaded;
use crate::prompt::Prompt;
use crate::text::Detokenizer;
use crate::{Answer, Error, FinishReason, Request, Timings};
use sequence::Sequence;
pub(crate) use stream::Events;
pub use stream::{Event, Generation, Stage};

async fn answer(model: &Loaded, request: Request, events: &Events) -> Result<Answer, Error> {
    let start = Instant::now();
    request.options.validate()?;
    let prompt = Prompt::build(model, &request)?;
    let plan =
        model.defaults.plan(&request.options, prompt.token_ids.len(), model.network.decoder.context(&model.device));
    drop(request);
    let preprocess_ms = milliseconds_since(start);

    let mut answer = run(model, &prompt, &plan, events).await?;
    answer.timings.preprocess_ms = preprocess_ms;
    Ok(answer)
}

/// Answers a finished prompt.
pub(crate) async fn run(model: &Loaded, prompt: &Prompt, plan: &Plan, events: &Events) -> Result<Answer, Error> {
    let Loaded { device, network, tokenizer, .. } = model;
    let mut answer = Answer {
        text: String::new(),
        finish_reason: FinishReason::Cancelled,
        prompt_token_ids: prompt.token_ids.clone(),
        token_ids: Vec::new(),
        logprobs: plan.logprobs.map(|_| Vec::new()),
        device: device.name(),
        timings: Timings { load_ms: model.load_ms, ..Timings::default() },
    };
    for note in &plan.notes {
        events.send(Event::Note(note.clone())).await;
    }

    let start = Instant::now();
    let mut media = Vec::new();
    if let Some(vision) = network.vision.as_ref().filter(|_| !prompt.tiles.is_empty()) {
        for tile in &prompt.tiles {
            if !events.progress(Stage::Encode, media.len(), prompt.tiles.len()).await {
                return Ok(answer);
            }
            media.push(vision.encode(device, tile));
            device.finish().await?;
            answer.timings.encode_ms = milliseconds_since(start);
        }
    }

    let start = Instant::now();
    let mut sequence = Sequence::new(device, &network.decoder, prompt, media, plan)?;
    while sequence.prefilled() < prompt.token_ids.len() {
        if !events.progress(Stage::Prefill, sequence.prefilled(), prompt.token_ids.len()).await {
            return Ok(answer);
        }
        sequence.prefill_chunk();
        device.finish().await?;
    }
    let mut step = sequence.next().await?;
    answer.timings.prefill_ms = milliseconds_since(start);

    let start = Instant::now();
    let mut detokenizer = Detokenizer::new(tokenizer);
    answer.finish_reason = loop {
        answer.token_ids.push(step.token);
        if let (Some(entries), Some(logits), Some(top)) = (&mut answer.logprobs, &step.logits, plan.logprobs) {
            entries.push(logprobs::describe(tokenizer, logits, step.token, top));
        }
        if plan.stop_tokens.contains(&step.token) {
            break FinishReason::Stop;
        }
        events.text(&mut answer.text, detokenizer.push(step.token)?).await;
        if answer.token_ids.len() == plan.max_new_tokens {
            break FinishReason::Length;
        }
        if events.is_cancelled() {
            break FinishReason::Cancelled;
        }
        step = sequence.next().await?;
        answer.timings.decode_ms = milliseconds_since(start);
    };
    events.text(&mut answer.text, detokenizer.pending()?).await;
    Ok(answer)
}

/// Launches every kernel that a request will, on a device that only compiles them.
pub(crate) async fn rehearse(device: &Device, network: &Network) -> Result<(), Error> {
    if let Some(vision) = &network.vision {
        vision.encode(device, &sample_tile(vision.as_ref())?);
    }
    let prompt = Prompt { token_ids: vec![0; 8], ..Prompt::default() };
    let plan = Plan::greedy(2);
    let mut sequence = Sequence::new(device, &network.decoder, &prompt, Vec::new(), &plan)?;
    while sequence.prefilled() < prompt.token_ids.len() {
        sequence.prefill_chunk();
    }
    sequence.queue_step()?;
    Ok(device.finish().await?)
}

/// A tile of the usual size with a pattern on it.
pub(crate) fn sample_tile(vision: &dyn Vision) -> Result<Image, Error> {
    let [width, height] = vision.tile_size();
    Ok(Image::from_rgb(width, height, (0..width * height * 3).map(|index| (index % 251) as u8).collect())?)
}
