//! The shared decoder: layers of causal rotary attention and a gated MLP.

mod cache;
mod config;
mod rope;

use burn::module::Module;
use burn::tensor::{Int, Tensor};
use ocellus_shaders::{
    CacheRows, Cursor, Device, DeviceError, Fused, KeysAndValues, Norm, Storage, Weight, attention, decode_attention,
    embed, linear, rotate_and_cache, select_rows,
};

use crate::ModelError;
use crate::block::{Block, DISPATCH_WORK};
use crate::weights::Weights;
pub use cache::{Cache, CacheLimit, CacheShape};
pub(crate) use config::{DecoderSettings, Dialect};
pub(crate) use rope::{plain_frequencies, tower_rope_base};

/// The most tokens that one prefill takes.
const LONGEST_CHUNK: usize = 512;
/// Fewer tokens would leave the products' tiles part empty.
const SHORTEST_CHUNK: u64 = 64;

/// A language model from token ids to logits.
#[derive(Module, Debug)]
pub struct Decoder {
    embedding: Weight,
    layers: Vec<Block>,
    norm: Norm,
    /// Shares the embedding's buffers when they are tied.
    head: Weight,
    #[module(skip)]
    settings: DecoderSettings,
}

impl Decoder {
    /// `prefixes` and `heads` are the names under which checkpoints keep the model and its head, the published first.
    pub(crate) async fn load(
        weights: &mut Weights<'_>,
        prefixes: &[&str],
        heads: &[&str],
        settings: DecoderSettings,
    ) -> Result<Self, ModelError> {
        let (prefix, head) = (weights.first_of(prefixes, "embed_tokens"), weights.first_of(heads, "weight"));
        let table = |name: String| [(name, vec![settings.vocabulary, settings.block.width])];
        let (embedding, head) = (format!("{prefix}.embed_tokens.weight"), format!("{head}.weight"));
        let embedding = weights.stacked(&table(embedding)).await?;
        if embedding.storage() == Storage::Fp8 {
            return Err(ModelError::Unsupported("a token embedding in FP8".into()));
        }
        let layers =
            Block::load_all(weights, &format!("{prefix}.layers"), settings.windowed.len(), &settings.block).await?;
        let norm = settings.block.norm(weights, &format!("{prefix}.norm")).await?;
        // Configs are unreliable about tying, so a stored head always counts.
        let head = if settings.tied && !weights.has(&head) {
            embedding.clone()
        } else {
            weights.stacked(&table(head)).await?
        };
        Ok(Self { embedding, layers, norm, head, settings })
    }

    /// The most tokens that a sequence may have: the model's limit, or what the device's buffers can hold.
    pub fn context(&self, device: &Device) -> usize {
        let positions = device.max_buffer() / (self.settings.rope.short.table_width() as u64 * 4);
        (positions.min(self.settings.context as u64) as usize).min(self.cache_limit(device).room(0, 1))
    }

    /// What the device's buffers let a cache hold.
    pub fn cache_limit(&self, device: &Device) -> CacheLimit {
        let rows = (device.max_buffer() / (2 * self.settings.block.heads.key_width() as u64 * 4)).min(u32::MAX.into());
        let all_rings = self.settings.windowed.iter().all(|&windowed| windowed);
        CacheLimit { rows: rows as usize, ring: if all_rings { self.settings.ring() } else { usize::MAX } }
    }

    /// The length beyond which a sequence has other rotary frequencies at every position, so that it must be run again.
    pub fn rope_switch(&self) -> Option<usize> {
        self.settings.rope.long.as_ref().map(|(length, _)| *length)
    }

    /// How many token ids there are.
    pub fn vocabulary(&self) -> usize {
        self.settings.vocabulary
    }

    /// The most tokens to give one call of [`Self::prefill`] on the way to `length`. It bounds the activations, and the
    /// time that attention takes in one dispatch.
    pub fn prefill_chunk(&self, device: &Device, length: usize) -> usize {
        let rows = device.max_buffer() / (self.settings.block.widest() as u64 * 4);
        let seen = self.seen_by_layer(length).max().unwrap_or(length) as u64;
        let affordable = DISPATCH_WORK / (2 * self.settings.block.heads.query_width() as u64 * seen.max(1));
        rows.min(affordable.max(SHORTEST_CHUNK)).clamp(1, self.settings.slack() as u64) as usize
    }

    fn seen_by_layer(&self, length: usize) -> impl Iterator<Item = usize> {
        self.settings
            .windowed
            .iter()
            .map(move |&windowed| if windowed { length.min(self.settings.window) } else { length })
    }

    /// The bytes of weights and cache that a decode step reads for a sequence of `length` tokens.
    pub fn bytes_per_step(&self, length: usize) -> u64 {
        let seen: u64 = self.seen_by_layer(length).map(|tokens| tokens as u64).sum();
        let cached = seen * 2 * self.settings.block.heads.key_width() as u64 * 4;
        self.layers.iter().map(Block::bytes).sum::<u64>() + cached + self.head.bytes()
    }

    /// An empty cache.
    pub fn cache(&self, device: &Device, shape: CacheShape) -> Result<Cache, DeviceError> {
        Cache::new(device, &self.settings, shape)
    }

    /// The embeddings of the cursors' tokens.
    pub fn embed(&self, device: &Device, cursors: &[Cursor]) -> Tensor<2> {
        embed(device, &self.embedding, &Cursor::upload(device, cursors))
    }

    /// Runs the embeddings `x` of consecutive tokens of one sequence, whose earlier tokens are in the cache, and returns
    /// their hidden states.
    pub fn prefill(&self, device: &Device, x: Tensor<2>, cursors: &[Cursor], cache: &mut Cache) -> Tensor<2> {
        assert!(cursors.len() <= self.settings.slack() && cursors.iter().all(|cursor| cache.holds(cursor)));
        let (sequence, first) = (cursors[0].sequence as usize, cursors[0].index as usize);
        let end = first + cursors.len();
        cache.reach(end);
        self.run_layers(device, x, &Cursor::upload(device, cursors), cache, |queries, cached, layout| {
            device.flush();
            let seen = ((first + 1).saturating_sub(layout.window)..end).map(|index| layout.row(sequence, index));
            let (start, count) = (seen.clone().next().unwrap_or(0), seen.len());
            // The kernel takes consecutive rows, which a ring or a shared beginning may not give.
            let unrolled = (!seen.clone().eq(start..start + count)).then(|| select_rows(device, cached, seen));
            let (tensor, start) = unrolled.as_ref().map_or((cached, start), |unrolled| (unrolled, 0));
            let source = KeysAndValues { tensor, rows: start..start + count, causal_window: Some(layout.window) };
            attention(device, queries, source, self.settings.block.heads)
        })
    }

    /// Runs each cursor's token and returns its logits. Cursors may be of different sequences, or follow one another in
    /// one. It depends on nothing but the tensors, so it can be recorded. The caller sees to it that the cache has room,
    /// and calls [`Cache::reach`].
    pub fn step(&self, device: &Device, cursors: &Tensor<2, Int>, cache: &mut Cache) -> Tensor<2> {
        let x = embed(device, &self.embedding, cursors);
        let hidden = self.run_layers(device, x, cursors, cache, |queries, cached, layout| {
            decode_attention(device, queries, cached, self.settings.block.heads, cursors, layout)
        });
        self.logits(device, &hidden)
    }

    /// The logits of each row of hidden states.
    pub fn logits(&self, device: &Device, hidden: &Tensor<2>) -> Tensor<2> {
        linear(device, hidden, &self.head, Fused { norm: Some(&self.norm), ..Fused::default() })
    }

    fn run_layers(
        &self,
        device: &Device,
        mut x: Tensor<2>,
        cursors: &Tensor<2, Int>,
        cache: &mut Cache,
        attend: impl Fn(&Tensor<2>, &Tensor<2>, CacheRows) -> Tensor<2>,
    ) -> Tensor<2> {
        for (index, layer) in self.layers.iter().enumerate() {
            let (qkv, layout) = (layer.project(device, &x), cache.layout(index));
            let (heads, cached) = (self.settings.block.heads, &mut cache.layers[index]);
            let queries = rotate_and_cache(device, &qkv, heads, &cache.rotary, cursors, cached, layout);
            x = layer.finish(device, &x, &attend(&queries, cached, layout));
        }
        x
    }
}
