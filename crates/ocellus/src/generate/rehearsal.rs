//! Made-up work that has the driver compile the kernels before the first request.

use ocellus_media::{Audio, Image};
use ocellus_models::{CacheShape, Network, Sound, Tile, Vision};
use ocellus_shaders::{Device, Sampling};

use super::Conversation;
use super::batch::{Batch, Input, Setup};
use crate::Error;
use crate::prompt::Prompt;

/// Launches the decoder's kernels for one sequence, on a device that only compiles them.
pub async fn rehearse(device: &Device, network: &Network) -> Result<(), Error> {
    let (decoder, prompt) = (&network.decoder, Prompt::of_tokens(vec![0; 8]));
    let setup = Setup { choice: Some((Sampling::GREEDY, 2.0)), reads_logits: false, longest: 9 };
    let shape = CacheShape { sequences: 1, shared: 0, capacity: setup.longest, long: false, adapter: None };
    let mut conversation = Conversation::resume(None, device, decoder, &prompt, shape)?;
    while conversation.logits().is_none() {
        conversation.prefill_chunk(device, decoder, &prompt, &[]).await?;
    }
    let input = Input { sequence: 0, index: prompt.token_ids.len(), token: 0 };
    let mut batch = Batch::new(device, decoder, &prompt, &[], &mut conversation.cache, setup);
    batch.queue(&[input])?;
    batch.launch().await?;
    Ok(device.finish().await?)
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
