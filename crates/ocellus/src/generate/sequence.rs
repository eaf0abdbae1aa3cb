//! One sequence on the device: its cache, its prefill and its recorded decode step.

use std::collections::VecDeque;

use burn::tensor::{Int, Tensor};
use ocellus_checkpoint::BoxFuture;
use ocellus_models::{Cache, Decoder};
use ocellus_shaders::{Cursor, Device, NO_TOKEN, Recording, Sampling, choose_tokens, gather_rows, select_rows};

use crate::Error;
use crate::defaults::Plan;
use crate::prompt::Prompt;

/// A cache's capacity is a multiple of this, unless the longest possible answer needs less.
const CACHE_STEP: usize = 256;

pub struct Step {
    pub token: u32,
    /// Read back only when log probabilities are wanted.
    pub logits: Option<Vec<f32>>,
}

pub struct Sequence<'a> {
    device: &'a Device,
    decoder: &'a Decoder,
    prompt: &'a Prompt,
    plan: &'a Plan,
    /// The embeddings of each tile.
    media: Vec<Tensor<2>>,
    cache: Cache,
    /// Tokens that are in the cache, or queued to be.
    length: usize,
    /// The token that the next step runs; during prefill, the prompt's last.
    cursor: Tensor<2, Int>,
    sampling: Tensor<2, Int>,
    recording: Recording<Tensor<2>>,
    unread: VecDeque<BoxFuture<'static, Result<Step, Error>>>,
}

impl<'a> Sequence<'a> {
    pub fn new(
        device: &'a Device,
        decoder: &'a Decoder,
        prompt: &'a Prompt,
        media: Vec<Tensor<2>>,
        plan: &'a Plan,
    ) -> Result<Self, Error> {
        let tokens = prompt.token_ids.len();
        let capacity = (tokens + CACHE_STEP / 4).next_multiple_of(CACHE_STEP).min(longest(prompt, plan));
        Ok(Self {
            device,
            decoder,
            prompt,
            plan,
            media,
            cache: decoder.cache(device, 1, capacity)?,
            length: 0,
            cursor: Cursor::upload(device, &[cursor_at(prompt, tokens - 1)]),
            sampling: Sampling::upload(device, &[plan.sampling]),
            recording: Recording::default(),
            unread: VecDeque::new(),
        })
    }

    /// How many of the prompt's tokens have been queued.
    pub fn prefilled(&self) -> usize {
        self.length.min(self.prompt.token_ids.len())
    }

    /// Queues the next part of the prompt and, after the last, the choice of the first token.
    pub fn prefill_chunk(&mut self) {
        // Equal chunks, since a short last one would cost nearly as much as a full one.
        let left = self.prompt.token_ids.len() - self.length;
        let count = left.div_ceil(left.div_ceil(self.decoder.prefill_chunk(self.device)));
        let cursors: Vec<Cursor> =
            (self.length..self.length + count).map(|index| cursor_at(self.prompt, index)).collect();
        let mut x = self.decoder.embed(self.device, &cursors);
        self.splice_media(&mut x);
        let hidden = self.decoder.prefill(self.device, x, &cursors, &mut self.cache);
        self.length += count;

        if count == left {
            self.media.clear();
            let logits = self.decoder.logits(self.device, &select_rows(self.device, &hidden, count - 1..count));
            choose_tokens(self.device, &logits, &self.sampling, &mut self.cursor);
            self.queue_read(&logits);
        }
    }

    /// Writes the tiles' embeddings over their placeholders in the chunk `x`.
    fn splice_media(&self, x: &mut Tensor<2>) {
        let chunk = self.length..self.length + x.dims()[0];
        let mut places = self.prompt.media_places.iter().copied();
        for tile in &self.media {
            let rows: Vec<(usize, usize)> =
                places.by_ref().take(tile.dims()[0]).enumerate().filter(|(_, place)| chunk.contains(place)).collect();
            for run in rows.chunk_by(|(_, place), (_, next)| place + 1 == *next) {
                gather_rows(self.device, tile, run.iter().map(|(row, _)| *row), x, run[0].1 - chunk.start);
            }
        }
    }

    /// The next token, of at most the plan's number.
    pub async fn next(&mut self) -> Result<Step, Error> {
        // A GPU gets the step after this one before this one is read, so it never waits for the host. The first token is
        // not held up for that.
        let first = self.length == self.prompt.token_ids.len() && !self.unread.is_empty();
        let depth = if self.device.is_gpu() && !first { 2 } else { 1 };
        while self.unread.len() < depth && self.length < longest(self.prompt, self.plan) {
            self.queue_step()?;
        }
        self.unread.pop_front().expect("the loop stops at the plan's length").await
    }

    pub fn queue_step(&mut self) -> Result<(), Error> {
        if self.length == self.cache.capacity() {
            let capacity = (self.length * 3 / 2).next_multiple_of(CACHE_STEP).min(longest(self.prompt, self.plan));
            self.recording = Recording::default();
            self.cache.grow(self.device, capacity)?;
        }
        let Self { decoder, cache, cursor, sampling, .. } = self;
        let logits = self.recording.run(self.device, |device| {
            let logits = decoder.step(device, cursor, cache);
            choose_tokens(device, &logits, sampling, cursor);
            logits
        })?;
        self.length += 1;
        self.queue_read(&logits);
        Ok(())
    }

    fn queue_read(&mut self, logits: &Tensor<2>) {
        let cursors = Cursor::read(self.device, &self.cursor);
        let logits = self.plan.logprobs.map(|_| self.device.read(logits));
        self.unread.push_back(Box::pin(async move {
            let token = cursors.await?[0].token;
            let logits = match logits {
                Some(logits) => Some(logits.await?),
                None => None,
            };
            if token == NO_TOKEN { Err(Error::NotANumber) } else { Ok(Step { token, logits }) }
        }));
    }
}

/// The most tokens that pass through the decoder. The answer's last one never does.
fn longest(prompt: &Prompt, plan: &Plan) -> usize {
    prompt.token_ids.len() + plan.max_new_tokens - 1
}

fn cursor_at(prompt: &Prompt, index: usize) -> Cursor {
    Cursor { token: prompt.token_ids[index], position: [index as u32; 3], start: 0, index: index as u32 }
}
