//! Made-up work: to have the driver compile the kernels before the first request, and to measure them.

use ocellus_media::{Audio, Image};
use ocellus_models::{CacheShape, Decoder, Sound, Tile, Vision};
use ocellus_shaders::{Device, Sampling};

use super::Conversation;
use super::batch::{Batch, Input, Setup};
use crate::Error;
use crate::prompt::{Prompt, Source};

/// Launches the decoder's kernels for one sequence, on a device that only compiles them.
pub async fn rehearse(device: &Device, decoder: &Decoder) -> Result<(), Error> {
    let mut trial = Trial::new(device, decoder, decoder.context(device).min(8), 1)?;
    trial.setup.choice = Some((Sampling::GREEDY, 2.0));
    trial.prefill(device).await?;
    trial.step(device).await
}

/// A prompt and one step after it, each through any handle of the device.
pub struct Trial<'a> {
    decoder: &'a Decoder,
    prompt: Prompt,
    setup: Setup,
    conversation: Conversation,
}

impl<'a> Trial<'a> {
    pub fn new(device: &Device, decoder: &'a Decoder, tokens: usize, sequences: usize) -> Result<Self, Error> {
        let (prompt, alone) = (sample_prompt(decoder, tokens), sequences == 1);
        let length = prompt.token_ids.len();
        let setup =
            Setup { choice: alone.then_some((Sampling::GREEDY, 1.0)), reads_logits: false, longest: length + 1 };
        let shared = if alone { 0 } else { length };
        let shape = CacheShape { sequences, shared, capacity: setup.longest, long: false, adapter: None };
        Ok(Self { decoder, conversation: Conversation::resume(None, device, decoder, &prompt, shape)?, prompt, setup })
    }

    pub async fn prefill(&mut self, device: &Device) -> Result<(), Error> {
        let Self { decoder, prompt, conversation, .. } = self;
        if let Some(source) = &prompt.source {
            decoder.read_source(device, &[], source.text(), &mut conversation.cache).await?;
        }
        while conversation.logits().is_none() {
            conversation.prefill_chunk(device, decoder, prompt, &[]).await?;
        }
        Ok(())
    }

    pub async fn step(&mut self, device: &Device) -> Result<(), Error> {
        let (cache, index) = (&mut self.conversation.cache, self.prompt.token_ids.len());
        let inputs: Vec<_> = (0..cache.shape().sequences).map(|sequence| Input { sequence, index, token: 0 }).collect();
        let mut batch = Batch::new(device, self.decoder, &self.prompt, &[], cache, self.setup);
        batch.queue(&inputs)?;
        batch.launch().await?;
        Ok(device.finish().await?)
    }
}

/// So many arbitrary tokens, as what the model is asked.
pub fn sample_prompt(decoder: &Decoder, tokens: usize) -> Prompt {
    let token_ids = (0..tokens as u64).map(|index| (index * 7919 % decoder.vocabulary() as u64) as u32).collect();
    match decoder.has_encoder() {
        true => Prompt::of_source(Source { token_ids, ..Source::default() }, 0),
        false => Prompt::of_tokens(token_ids),
    }
}

/// A tile of the usual size with a pattern on it.
pub fn sample_tile(vision: &Vision) -> Result<Tile, Error> {
    let [width, height] = vision.preprocessor.tile_size();
    Ok(Image::from_rgb(width, height, (0..width * height * 3).map(|index| (index % 251) as u8).collect())?.into())
}

/// Silence.
pub fn sample_sound(seconds: usize) -> Result<Sound, Error> {
    let audio = Audio::from_samples(&vec![0.0; seconds * Audio::SAMPLE_RATE as usize], Audio::SAMPLE_RATE, 1)?;
    Ok(Sound { audio, beside_images: false })
}
