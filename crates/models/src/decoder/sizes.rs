//! What a decoder can hold on a device, and what a step costs.

use ocellus_shaders::Device;

use super::{CacheLimit, Decoder};
use crate::block::{Block, DISPATCH_WORK};

/// Fewer tokens would leave the products' tiles part empty.
const SHORTEST_CHUNK: u64 = 64;

impl Decoder {
    /// The most tokens that a sequence may have: the model's limit, or what the device's buffers can hold.
    pub fn context(&self, device: &Device) -> usize {
        let table = [false, true].map(|windowed| self.settings.rope(windowed).short.table_width());
        let positions = device.max_buffer() / (table[0].max(table[1]) as u64 * 4);
        (positions.min(self.settings.context as u64) as usize).min(self.cache_limit(device).room(0, 1))
    }

    /// What the device's buffers let a cache hold.
    pub fn cache_limit(&self, device: &Device) -> CacheLimit {
        let all_rings = self.settings.windowed.iter().all(|&windowed| windowed);
        let rows = (device.max_buffer() / self.settings.cache_row_bytes(all_rings)).min(u32::MAX.into());
        CacheLimit { rows: rows as usize, ring: if all_rings { self.settings.ring() } else { usize::MAX } }
    }

    /// The length beyond which a sequence has other rotary frequencies at every position, so that it must be run again.
    pub fn rope_switch(&self) -> Option<usize> {
        self.settings.rope.long.as_ref().map(|(length, _)| *length)
    }

    /// How many layers it has.
    pub fn depth(&self) -> usize {
        self.layers.len()
    }

    /// How many token ids there are.
    pub fn vocabulary(&self) -> usize {
        self.settings.vocabulary
    }

    /// The most tokens to give one call of [`Self::prefill`] on the way to `length`. It bounds the activations, and the
    /// time that attention takes in one dispatch.
    pub fn prefill_chunk(&self, device: &Device, length: usize) -> usize {
        let (settings, layers) = (&self.settings, 0..self.layers.len());
        // An adapter's change to the gate and the value is twice as wide as their product.
        let widths = layers.clone().map(|layer| settings.layer(layer).widest() * 2);
        let rows = device.max_buffer() / (widths.fold(self.row_width(), usize::max) as u64 * 4);
        let work = layers.map(|layer| 2 * settings.layer(layer).heads.query_width() as u64 * self.seen(layer, length));
        let affordable = DISPATCH_WORK / work.fold(1, u64::max);
        rows.min(affordable.max(SHORTEST_CHUNK)).clamp(1, settings.slack() as u64) as usize
    }

    /// The most tokens of a step whose logits, and whose rows from the host, fit a buffer.
    pub fn step_limit(&self, device: &Device) -> usize {
        let widest = self.settings.vocabulary.max(self.row_width()) as u64;
        (device.max_buffer() / (widest * 4)).min(u32::MAX.into()) as usize
    }

    /// The memory of the cache of one sequence of `length` tokens, with an encoder's source of that length.
    pub fn cache_bytes(&self, length: usize) -> u64 {
        let settings = &self.settings;
        let rows = |windowed: bool| (if windowed { length.min(settings.ring()) } else { length }) as u64;
        let layers = settings.windowed[..settings.cache_owners()].iter();
        let own: u64 = layers.map(|&windowed| rows(windowed) * settings.cache_row_bytes(windowed)).sum();
        let tables = [false, true].into_iter().take(1 + usize::from(settings.full.is_some()));
        let turns: usize = tables.map(|windowed| settings.rope(windowed).short.table_width()).sum();
        own * (1 + u64::from(self.has_encoder())) + 4 * turns as u64 * length as u64
    }

    /// An estimate of the memory that the activations of a prompt of `length` tokens take at a time.
    pub fn working_bytes(&self, length: usize) -> u64 {
        let widths = (0..self.layers.len()).map(|index| {
            let layer = self.settings.layer(index);
            layer.mlp_width + 3 * layer.heads.query_width() + 2 * layer.heads.key_width() + 4 * layer.width
        });
        let row = widths.max().unwrap_or(0) + 3 * self.row_width();
        4 * (row as u64 * length.min(self.settings.slack()) as u64 + 2 * self.settings.vocabulary as u64)
    }

    /// The bytes of weights and cache that a decode step reads for a sequence of `length` tokens.
    pub fn bytes_per_step(&self, length: usize) -> u64 {
        let kinds = self.settings.windowed.iter().enumerate();
        let cached: u64 =
            kinds.map(|(layer, &kind)| self.seen(layer, length) * self.settings.cache_row_bytes(kind)).sum();
        let inputs = self.layer_inputs.as_ref().map_or(0, |inputs| inputs.projection.weight.bytes());
        self.layers.iter().map(Block::bytes).sum::<u64>() + cached + inputs + self.head.weight.bytes()
    }

    /// What a step of an encoder-decoder reads beyond that, for a source of so many tokens.
    pub fn source_bytes_per_step(&self, tokens: usize) -> u64 {
        let cached = (tokens * self.layers.len()) as u64 * self.settings.cache_row_bytes(false);
        self.encoder.as_ref().map_or(0, |encoder| encoder.bytes_per_step() + cached)
    }

    /// The tokens that a layer attends to at this length.
    fn seen(&self, layer: usize, length: usize) -> u64 {
        (if self.settings.windowed[layer] { length.min(self.settings.window) } else { length }) as u64
    }
}
