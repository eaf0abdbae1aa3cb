//! A cache and what is in it. A model keeps its last one, so that a follow-up runs only what is new.

use std::sync::Arc;

use burn::tensor::Tensor;
use ocellus_models::{Cache, CacheShape, Decoder};
use ocellus_shaders::{Cursor, Device, gather_rows};

use super::source::Read;
use crate::Error;
use crate::prompt::{Placed, Prompt};

pub struct Conversation {
    pub cache: Cache,
    /// The tokens of the cache's first sequence.
    pub token_ids: Vec<u32>,
    pub read: Read,
    /// What stands for the placeholders among them, and perhaps for later ones.
    media: Arc<[Placed]>,
    /// The last prompt's length and final logits. With them, asking it again repeats the answer bit for bit.
    prompt_end: Option<(usize, Tensor<2>)>,
}

/// Places in the prompt, and the embeddings that take them.
pub type Encoded<'a> = (&'a [usize], Tensor<2>);

impl Conversation {
    /// Starts on `prompt`, with as much of it as `earlier` has run.
    pub fn resume(
        earlier: Option<Self>,
        device: &Device,
        decoder: &Decoder,
        prompt: &Prompt,
        shape: CacheShape,
    ) -> Result<Self, Error> {
        let media = prompt.media.clone();
        let Some(mut earlier) = earlier else {
            let cache = decoder.cache(device, shape)?;
            return Ok(Self { cache, token_ids: Vec::new(), read: Read::default(), media, prompt_end: None });
        };
        earlier.read.keep_for(prompt.source.as_ref());
        if earlier.read.source != prompt.source {
            earlier.token_ids.clear();
        }
        let (shared, length) = (earlier.shared_with(prompt), prompt.token_ids.len());
        earlier.prompt_end.take_if(|(end, _)| *end != length || shared < length);
        let wanted = if earlier.prompt_end.is_some() { length } else { shared.min(length - 1) };
        let kept = earlier.cache.reshape(device, shape, wanted)?;
        earlier.prompt_end.take_if(|_| kept < length);
        earlier.token_ids.truncate(kept);
        Ok(Self { media, ..earlier })
    }

    /// Placeholders do not tell media apart, so the shared part also ends at the first that differ.
    fn shared_with(&self, prompt: &Prompt) -> usize {
        let tokens = self.token_ids.iter().zip(&prompt.token_ids).take_while(|(old, new)| old == new).count();
        let same = self.media.iter().zip(&*prompt.media).take_while(|(old, new)| old == new).count();
        let others = [&self.media, &prompt.media].map(|media| media.get(same)?.places.first().copied());
        others.into_iter().flatten().fold(tokens, usize::min)
    }

    /// How many of the tokens that `prompt` reports need not be run.
    pub fn reused(&self, prompt: &Prompt) -> usize {
        prompt.source.as_ref().map_or(self.token_ids.len(), |source| self.read.reused(source))
    }

    /// The media that are not wholly in the cache.
    pub fn missing_media<'a>(&self, prompt: &'a Prompt) -> &'a [Placed] {
        let cached = |placed: &Placed| placed.places.iter().all(|&place| place < self.token_ids.len());
        &prompt.media[prompt.media.partition_point(cached)..]
    }

    /// The logits of the prompt's last token, once it has been queued.
    pub fn logits(&self) -> Option<Tensor<2>> {
        self.prompt_end.as_ref().map(|(_, logits)| logits.clone())
    }

    /// Queues the next part of the prompt.
    pub async fn prefill_chunk(
        &mut self,
        device: &Device,
        decoder: &Decoder,
        prompt: &Prompt,
        media: &[Encoded<'_>],
    ) -> Result<(), Error> {
        // Equal chunks, since a short last one would cost nearly as much as a full one.
        let (first, left) = (self.token_ids.len(), prompt.token_ids.len() - self.token_ids.len());
        let count = left.div_ceil(left.div_ceil(decoder.prefill_chunk(device, first + left)));
        let chunk = first..first + count;
        let cursor = |index| prompt.cursor(0, index, prompt.token_ids[index]);
        let cursors: Vec<Cursor> = chunk.clone().map(cursor).collect();

        let mut x = decoder.embed(device, &cursors);
        for (places, embeddings) in media {
            let rows: Vec<(usize, usize)> =
                places.iter().copied().enumerate().filter(|(_, place)| chunk.contains(place)).collect();
            for run in rows.chunk_by(|(_, place), (_, next)| place + 1 == *next) {
                gather_rows(device, embeddings, run.iter().map(|(row, _)| *row), &mut x, run[0].1 - first);
            }
        }
        let hidden = decoder.prefill(device, x, &cursors, &mut self.cache).await?;
        self.token_ids.extend(&prompt.token_ids[chunk]);
        if count == left {
            let logits = decoder.logits(device, &hidden);
            self.prompt_end = Some((self.token_ids.len(), logits));
        }
        Ok(())
    }
}
