//! Made-up work that has the driver compile the kernels before the first request.

use ocellus_media::Image;
use ocellus_models::{CacheShape, Network, Vision};
use ocellus_shaders::{Device, Sampling};

use super::Conversation;
use super::batch::{Batch, Input, Setup};
use crate::Error;
use crate::prompt::Prompt;

/// Launches the kernels of a request for one sequence, on a device that only compiles them.
pub async fn rehearse(device: &Device, network: &Network) -> Result<(), Error> {
    if let Some(vision) = &network.vision {
        vision.encode(device, &sample_tile(vision.as_ref())?);
    }
    let (decoder, prompt) = (&network.decoder, Prompt { token_ids: vec![0; 8], ..Prompt::default() });
    let setup = Setup { choice: Some((Sampling::GREEDY, 2.0)), reads_logits: false, longest: 9 };
    let shape = CacheShape { sequences: 1, shared: 0, capacity: setup.longest };
    let mut conversation = Conversation::resume(None, device, decoder, &prompt, shape)?;
    let logits = loop {
        conversation.prefill_chunk(device, decoder, &prompt, &[]);
        if let Some(logits) = conversation.logits() {
            break logits;
        }
    };
    let input = Input { sequence: 0, index: prompt.token_ids.len(), token: 0 };
    Batch::new(device, decoder, &prompt.token_ids, &mut conversation.cache, setup, &logits).queue(&[input])?;
    Ok(device.finish().await?)
}

/// A tile of the usual size with a pattern on it.
pub fn sample_tile(vision: &dyn Vision) -> Result<Image, Error> {
    let [width, height] = vision.tile_size();
    Ok(Image::from_rgb(width, height, (0..width * height * 3).map(|index| (index % 251) as u8).collect())?)
}
