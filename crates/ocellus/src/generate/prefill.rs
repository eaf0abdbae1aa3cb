//! Filling the cache: the tower, the prompt, and an answer so far that must be run again.

use burn::tensor::Tensor;
use web_time::Instant;

use super::conversation::{Conversation, Encoded};
use super::search::Search;
use super::{Job, Stage};
use crate::answer::milliseconds_since;
use crate::model::Loaded;
use crate::prompt::Media;
use crate::{Error, Timings};

impl<'a> Job<'a> {
    /// Runs what the cache lacks of the prompt. Unless it is cancelled, returns the last logits and when prefill began.
    pub(super) async fn prefill(
        self,
        conversation: &mut Conversation,
        timings: &mut Timings,
    ) -> Result<Option<(Tensor<2>, Instant)>, Error> {
        let Self { model: Loaded { device, network, .. }, prompt, events, .. } = self;
        let start = Instant::now();
        if !self.upload().await? {
            return Ok(None);
        }
        timings.load_ms += milliseconds_since(start);
        let Some(media) = self.encode(conversation, timings).await? else { return Ok(None) };
        if !self.see_source(&mut conversation.read, timings).await? {
            return Ok(None);
        }
        let start = Instant::now();
        if !self.read_source(conversation).await? {
            return Ok(None);
        }
        let (total, left) = (prompt.asked().len(), |done: usize| prompt.token_ids.len() - done);
        while events.progress(Stage::Prefill, total - left(conversation.token_ids.len()), total).await {
            if conversation.logits().is_none() {
                conversation.prefill_chunk(device, &network.decoder, prompt, &media).await?;
                device.finish().await?;
            }
            if let Some(logits) = conversation.logits() {
                return Ok(Some((logits, start)));
            }
        }
        Ok(None)
    }

    /// Runs the prompt and each open sequence into an empty cache. Returns whether that was not cancelled.
    pub(super) async fn refill(
        self,
        conversation: &mut Conversation,
        search: &mut (dyn Search<'a> + 'a),
    ) -> Result<bool, Error> {
        let Self { model: Loaded { device, network, .. }, prompt, events, .. } = self;
        if self.prefill(conversation, &mut Timings::default()).await?.is_none() {
            return Ok(false);
        }
        for (sequence, tokens) in search.forget_cache() {
            let length = prompt.token_ids.len();
            let cursors: Vec<_> =
                (length..).zip(&tokens).map(|(index, &token)| prompt.cursor(sequence, index, token)).collect();
            for chunk in cursors.chunks(network.decoder.prefill_chunk(device, length + tokens.len())) {
                if !events.progress(Stage::Prefill, chunk[0].index as usize, length + tokens.len()).await {
                    return Ok(false);
                }
                network
                    .decoder
                    .prefill(device, network.decoder.embed(device, chunk), chunk, &mut conversation.cache)
                    .await?;
                device.finish().await?;
            }
        }
        Ok(true)
    }

    /// The embeddings of the media that the cache lacks, unless it is cancelled.
    async fn encode(
        self,
        conversation: &Conversation,
        timings: &mut Timings,
    ) -> Result<Option<Vec<Encoded<'a>>>, Error> {
        let Self { model: Loaded { device, network, .. }, prompt, events, .. } = self;
        let (start, missing, mut media) = (Instant::now(), conversation.missing_media(prompt), Vec::new());
        for (done, placed) in missing.iter().enumerate() {
            if !events.progress(Stage::Encode, done, missing.len()).await {
                return Ok(None);
            }
            let encoding = match (&placed.media, &network.vision, &network.hearing) {
                (Media::Tile(tile), Some(vision), _) => vision.tower.upload(device).await?.encode(device, tile),
                (Media::Sound(sound), _, Some(hearing)) => hearing.tower.upload(device).await?.encode(device, sound),
                _ => unreachable!("a prompt has only media that the model takes"),
            };
            let Some(pieces) = events.unless_cancelled(encoding).await else {
                return Ok(None);
            };
            let mut rest = &placed.places[..];
            for piece in pieces? {
                let (own, later) = rest.split_at(piece.dims()[0]);
                media.push((own, piece));
                rest = later;
            }
            device.finish().await?;
            timings.encode_ms = milliseconds_since(start);
        }
        Ok(Some(media))
    }
}
