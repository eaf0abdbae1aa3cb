//! Putting on the device the towers and the adapter that a request is the first to need.

use ocellus_models::{Encoder, Tower};
use ocellus_shaders::Device;

use super::rehearsal::{sample_sound, sample_tile};
use super::{Job, Stage};
use crate::Error;
use crate::prompt::Media;

impl Job<'_> {
    /// Returns whether that was not cancelled.
    pub(super) async fn upload(self) -> Result<bool, Error> {
        let (device, network, prompt) = (&self.model.device, &self.model.network, self.prompt);
        let has = |sound: bool| prompt.media.iter().any(|placed| matches!(placed.media, Media::Sound(_)) == sound);
        let sees = has(false) || prompt.source.as_ref().is_some_and(|source| source.picture.is_some());
        let vision = network.vision.as_ref().filter(|vision| sees && vision.tower.get().is_none());
        let hearing = network.hearing.as_ref().filter(|hearing| has(true) && hearing.tower.get().is_none());
        let adapter = prompt.adapter.map(|number| network.decoder.adapter(number)).filter(|it| !it.is_uploaded());
        if vision.is_none() && hearing.is_none() && adapter.is_none() {
            return Ok(true);
        }
        self.events.progress(Stage::Upload, 0, 1).await;
        let work = async {
            if let Some(vision) = vision {
                ready(device, &vision.tower, &sample_tile(vision)?).await?;
            }
            if let Some(hearing) = hearing {
                ready(device, &hearing.tower, &sample_sound(1)?).await?;
            }
            if let Some(adapter) = adapter {
                adapter.upload(device).await?;
            }
            Ok(true)
        };
        self.events.unless_cancelled(work).await.unwrap_or(Ok(false))
    }
}

/// Uploads a tower, and has the driver compile its kernels.
pub async fn ready<'a, I>(device: &Device, tower: &'a Tower<I>, sample: &I) -> Result<&'a dyn Encoder<I>, Error> {
    let tower = tower.upload(device).await?;
    if let Some(rehearsal) = device.rehearsal() {
        tower.encode(&rehearsal, sample).await?;
        device.finish().await?;
    }
    Ok(tower.as_ref())
}
