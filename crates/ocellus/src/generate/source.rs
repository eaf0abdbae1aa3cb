//! Running an encoder-decoder's tower and encoder, as far as the last request has not.

use std::sync::Arc;

use burn::tensor::Tensor;
use ocellus_models::Tile;
use web_time::Instant;

use super::{Conversation, Job, Stage};
use crate::answer::milliseconds_since;
use crate::model::Loaded;
use crate::prompt::Source;
use crate::{Error, Timings};

/// What a conversation has of the last source.
#[derive(Default)]
pub struct Read {
    /// The source whose keys and values are in the cache.
    pub source: Option<Source>,
    /// A picture and its embeddings, since one picture is often given several tasks.
    picture: Option<(Arc<Tile>, Vec<Tensor<2>>)>,
}

impl Read {
    /// Drops what `next` cannot use.
    pub fn keep_for(&mut self, next: Option<&Source>) {
        self.source.take_if(|source| Some(&*source) != next);
        self.picture.take_if(|(tile, _)| Some(&*tile) != next.and_then(|next| next.picture.as_ref()));
    }

    /// How many of the `source`'s tokens need not be made again.
    pub fn reused(&self, source: &Source) -> usize {
        match self {
            Self { source: Some(_), .. } => source.token_ids.len(),
            Self { picture: Some(_), .. } => source.placeholders,
            _ => 0,
        }
    }
}

impl Job<'_> {
    /// Has the tower encode the source's picture, if there is one. Returns whether that was not cancelled.
    pub(super) async fn see_source(self, read: &mut Read, timings: &mut Timings) -> Result<bool, Error> {
        let Self { model: Loaded { device, network, .. }, prompt, events, .. } = self;
        let unseen =
            prompt.source.as_ref().and_then(|source| source.picture.as_ref()).filter(|_| read.picture.is_none());
        let Some((tile, vision)) = unseen.zip(network.vision.as_ref()) else { return Ok(true) };
        let (start, tower) = (Instant::now(), vision.tower.upload(device).await?);
        events.progress(Stage::Encode, 0, 1).await;
        let Some(embeddings) = events.unless_cancelled(tower.encode(device, tile)).await else { return Ok(false) };
        device.finish().await?;
        read.picture = Some((tile.clone(), embeddings?));
        timings.encode_ms = milliseconds_since(start);
        Ok(true)
    }

    /// Then has the encoder read the source, likewise.
    pub(super) async fn read_source(self, Conversation { cache, read, .. }: &mut Conversation) -> Result<bool, Error> {
        let Self { model: Loaded { device, network, .. }, prompt, events, .. } = self;
        let Some(source) = prompt.source.as_ref().filter(|_| read.source.is_none()) else { return Ok(true) };
        events.progress(Stage::Prefill, 0, source.token_ids.len()).await;
        let media = read.picture.as_ref().map_or(&[][..], |(_, embeddings)| embeddings);
        let reading = network.decoder.read_source(device, media, source.text(), cache);
        let Some(outcome) = events.unless_cancelled(reading).await else { return Ok(false) };
        outcome?;
        device.finish().await?;
        read.source = Some(source.clone());
        Ok(true)
    }
}
