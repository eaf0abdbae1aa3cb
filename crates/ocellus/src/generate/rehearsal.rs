//! Made-up work that has the driver compile the kernels before the first request.

use ocellus_media::{Audio, Image};
use ocellus_models::{CacheShape, Decoder, Network, Sound, Tile, Vision};
use ocellus_shaders::{Device, Sampling};

use super::Conversation;
use super::batch::{Batch, Input, Setup};
use crate::Error;
use crate::prompt::{Prompt, Source};

/// Launches the decoder's kernels for one sequence, on a device that only compiles them.
pub async fn rehearse(device: &Device, network: &Network) -> Result<(), Error> {
    let (decoder, tokens) = (&network.decoder, vec![0; network.decoder.context(device).min(8)]);
    let prompt = sample_prompt(decoder, tokens);
    let setup =
        Setup { choice: Some((Sampling::GREEDY, 2.0)), reads_logits: false, longest: prompt.token_ids.len() + 1 };
    let shape = CacheShape { sequences: 1, shared: 0, capacity: setup.longest, long: false, adapter: None };
    let mut conversation = Conversation::resume(None, device, decoder, &prompt, shape)?;
    if let Some(source) = &prompt.source {
        decoder.read_source(device, &[], source.text(), &mut conversation.cache).await?;
    }
    while conversation.logits().is_none() {
        conversation.prefill_chunk(device, decoder, &prompt, &[]).await?;
    }
    let input = Input { sequence: 0, index: prompt.token_ids.len(), token: 0 };
    let mut batch = Batch::new(device, decoder, &prompt, &[], &mut conversation.cache, setup);
    batch.queue(&[input])?;
    batch.launch().await?;
    Ok(device.finish().await?)
}

/// These tokens as what the model is asked.
pub fn sample_prompt(decoder: &Decoder, token_ids: Vec<u32>) -> Prompt {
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

/// A second of silence.
pub fn sample_sound() -> Result<Sound, Error> {
    let audio = Audio::from_samples(&vec![0.0; Audio::SAMPLE_RATE as usize], Audio::SAMPLE_RATE, 1)?;
    Ok(Sound { audio, beside_images: false })
}
