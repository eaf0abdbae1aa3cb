//! The shared decoder: layers of causal attention and an MLP, and in an encoder-decoder attention to the source.

mod cache;
mod config;
mod encoder;
mod layer_inputs;
mod party;
mod rope;
mod sizes;

use std::ops::Range;

use burn::tensor::{Int, Tensor};
use ocellus_shaders::{
    CacheRows, Cursor, Device, DeviceError, Fused, Heads, KeysAndValues, Limit, Norm, Operand, Weight, attention,
    decode_attention, embed, rotate_and_cache, select_rows,
};

use crate::block::{AdapterNames, Block, BlockAdapter, Extras};
use crate::linear::Linear;
use crate::weights::Weights;
use crate::{Deferred, ModelError};
pub use cache::{Cache, CacheLimit, CacheShape};
pub(crate) use config::{DecoderSettings, Dialect, FullLayers};
use encoder::TextEncoder;
use layer_inputs::LayerInputs;
pub use party::Party;
use party::by_party;
pub(crate) use rope::{plain_frequencies, tower_rope_base};

/// The most tokens that one prefill takes.
const LONGEST_CHUNK: usize = 512;

/// A language model from token ids to logits.
pub struct Decoder {
    embedding: Weight,
    layer_inputs: Option<LayerInputs>,
    layers: Vec<Block>,
    /// Layers that end with a norm need none.
    norm: Option<Norm>,
    /// Shares the embedding's buffers when they are tied.
    head: Linear,
    encoder: Option<TextEncoder>,
    adapters: Vec<Adapter>,
    settings: DecoderSettings,
}

/// Low-rank changes to a decoder's layers.
pub struct Adapter(Deferred<Vec<BlockAdapter>>);

impl Adapter {
    /// Whether it is on the device.
    pub fn is_uploaded(&self) -> bool {
        self.0.get().is_some()
    }

    /// This comes before a cache for it is used.
    pub async fn upload(&self, device: &Device) -> Result<(), ModelError> {
        self.0.upload(device).await.map(drop)
    }
}

/// The rows that go through the layers together.
struct Pass {
    x: Tensor<2>,
    layer_inputs: Option<Tensor<2>>,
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
        let shape = [settings.vocabulary, settings.block.width];
        let embedding = weights.lookup_table(&format!("{prefix}.embed_tokens.weight"), shape).await?;
        let mut layers = Vec::new();
        for index in 0..settings.windowed.len() {
            layers.push(Block::load(weights, &format!("{prefix}.layers.{index}"), &settings.layer(index)).await?);
            if index == 0 {
                weights.compile_meanwhile(|device| layers[0].rehearse(device, &settings.layer(0), true));
            }
        }
        let norm = Some(settings.block.norm(weights, &format!("{prefix}.norm")).await?);
        let head = Self::load_head(weights, head, &embedding, &settings).await?;
        let layer_inputs = LayerInputs::load(weights, prefix, &settings).await?;
        Ok(Self { embedding, layer_inputs, layers, norm, head, encoder: None, adapters: Vec::new(), settings })
    }

    /// Configs are unreliable about tying, so a stored head always counts.
    async fn load_head(
        weights: &mut Weights<'_>,
        name: &str,
        embedding: &Weight,
        settings: &DecoderSettings,
    ) -> Result<Linear, ModelError> {
        if settings.tied && !weights.has(&format!("{name}.weight")) {
            let whole = [(name.into(), settings.vocabulary)];
            return Linear::new(embedding.clone()).tuned(weights, &whole, &[settings.block.width]).await;
        }
        Linear::load(weights, name, &[settings.vocabulary, settings.block.width], false).await
    }

    /// Returns the new adapter's number.
    pub(crate) async fn add_adapter(
        &mut self,
        weights: &mut Weights<'_>,
        names: AdapterNames,
    ) -> Result<usize, ModelError> {
        let (block, count) = (self.settings.block, self.layers.len());
        let deferred = weights.defer(move |weights| {
            let names = names.clone();
            Box::pin(async move {
                let mut layers = Vec::new();
                for layer in 0..count {
                    layers.push(BlockAdapter::load(weights, &names, layer, &block).await?);
                }
                Ok(layers)
            })
        });
        self.adapters.push(Adapter(deferred.await?));
        Ok(self.adapters.len() - 1)
    }

    /// The adapter that an [`Adaptation`](crate::Adaptation) names.
    pub fn adapter(&self, number: usize) -> &Adapter {
        &self.adapters[number]
    }

    /// An empty cache.
    pub fn cache(&self, device: &Device, shape: CacheShape) -> Result<Cache, DeviceError> {
        Cache::new(device, &self.settings, shape)
    }

    /// The embeddings of the cursors' tokens.
    pub fn embed(&self, device: &Device, cursors: &[Cursor]) -> Tensor<2> {
        embed(device, &self.embedding, &Cursor::upload(device, cursors), self.settings.lookup)
    }

    /// The values that the host must look up for each token. Unless it is zero, a step cannot be queued before its tokens
    /// are known.
    pub fn row_width(&self) -> usize {
        self.settings.layer_input_width() * self.layers.len()
    }

    /// Those values for the cursors' tokens, if there are any.
    pub async fn rows(&self, cursors: &[Cursor]) -> Result<Option<Vec<f32>>, ModelError> {
        let Some(inputs) = &self.layer_inputs else { return Ok(None) };
        let tokens: Vec<u32> = cursors.iter().map(|cursor| self.settings.lookup.row(cursor.token)).collect();
        inputs.rows(&tokens).await.map(Some)
    }

    /// Runs the embeddings `x` of consecutive tokens of one sequence, whose earlier tokens are in the cache, and returns
    /// the last one's hidden state.
    pub async fn prefill(
        &self,
        device: &Device,
        x: Tensor<2>,
        cursors: &[Cursor],
        cache: &mut Cache,
    ) -> Result<Tensor<2>, ModelError> {
        assert!(cursors.len() <= self.settings.slack() && cursors.iter().all(|cursor| cache.holds(cursor)));
        let device = &device.for_prompts();
        let (count, sequence, first) = (cursors.len(), cursors[0].sequence as usize, cursors[0].index as usize);
        let rows = self.rows(cursors).await?.map(|rows| device.floats(rows, [count, self.row_width()]));
        let (end, owners) = (first + count, self.settings.cache_owners());
        cache.reach(end);
        let all = &Cursor::upload(device, cursors);
        let (pass, party) = (self.start(device, x, all, rows.as_ref()), Party { cursors: all, cache });
        let attend = |queries: &_, cached: &_, heads, _: &_, layout: CacheRows| {
            device.flush();
            let seen = ((first + 1).saturating_sub(layout.window)..end).map(|index| layout.row(sequence, index));
            let (start, count) = (seen.clone().next().unwrap_or(0), seen.len());
            // The kernel takes consecutive rows, which a ring or a shared beginning may not give.
            let unrolled = (!seen.clone().eq(start..start + count)).then(|| select_rows(device, cached, seen));
            let (tensor, start) = unrolled.as_ref().map_or((cached, start), |unrolled| (unrolled, 0));
            let source = KeysAndValues { tensor, rows: start..start + count, causal_window: Some(layout.window) };
            attention(device, queries, source, heads)
        };
        let pass = device.in_pool(|| self.run_layers(device, pass, 0..owners, &mut [party], attend));
        // The layers that reuse keys and values leave nothing in the cache, so only the last token needs them.
        let last = |all: &Tensor<2>| select_rows(device, all, count - 1..count);
        let (x, layer_inputs) = (last(&pass.x), pass.layer_inputs.as_ref().map(last));
        let party = Party { cursors: &Cursor::upload(device, &cursors[count - 1..]), cache };
        Ok(self.decode(device, Pass { x, layer_inputs }, owners..self.layers.len(), &mut [party]))
    }

    /// Runs each cursor's token, with its [`Self::rows`], and returns its logits. Cursors may be of different sequences, or
    /// follow one another in one. It depends on nothing but the tensors, so it can be recorded. The caller sees to it that
    /// the cache has room, and calls [`Cache::reach`].
    pub fn step(
        &self,
        device: &Device,
        cursors: &Tensor<2, Int>,
        rows: Option<&Tensor<2>>,
        cache: &mut Cache,
    ) -> Tensor<2> {
        self.joint_step(device, cursors, rows, &mut [Party { cursors, cache }]).remove(0)
    }

    /// The same for several caches of one adapter. `cursors` and `rows` are those of the `parties`, in their order.
    /// Returns each party's logits.
    pub fn joint_step(
        &self,
        device: &Device,
        cursors: &Tensor<2, Int>,
        rows: Option<&Tensor<2>>,
        parties: &mut [Party],
    ) -> Vec<Tensor<2>> {
        assert!(parties.iter().all(|party| party.cache.shape().adapter == parties[0].cache.shape().adapter));
        let pass = self.start(device, embed(device, &self.embedding, cursors, self.settings.lookup), cursors, rows);
        let logits = self.logits(device, &self.decode(device, pass, 0..self.layers.len(), parties));
        party::divide(device, &logits, parties)
    }

    /// The logits of each row of hidden states.
    pub fn logits(&self, device: &Device, hidden: &Tensor<2>) -> Tensor<2> {
        let limit = self.settings.logit_cap.map(Limit::Soft);
        self.head.forward(device, hidden, Fused { norm: self.norm.as_ref(), limit, ..Fused::default() })
    }

    fn start(&self, device: &Device, x: Tensor<2>, cursors: &Tensor<2, Int>, rows: Option<&Tensor<2>>) -> Pass {
        assert_eq!(self.layer_inputs.is_some(), rows.is_some());
        let layer_inputs = self.layer_inputs.as_ref().zip(rows).map(|(inputs, rows)| inputs.combine(device, &x, rows));
        let x = self.encoder.iter().fold(x, |x, encoder| encoder.enter_decoder(device, x, cursors));
        Pass { x, layer_inputs }
    }

    fn decode(&self, device: &Device, pass: Pass, layers: Range<usize>, parties: &mut [Party]) -> Tensor<2> {
        let attend = |queries: &_, cached: &_, heads, cursors: &_, layout| {
            decode_attention(device, queries, cached, heads, cursors, layout)
        };
        self.run_layers(device, pass, layers, parties, attend).x
    }

    fn run_layers(
        &self,
        device: &Device,
        mut pass: Pass,
        layers: Range<usize>,
        parties: &mut [Party],
        attend: impl Fn(&Tensor<2>, &Tensor<2>, Heads, &Tensor<2, Int>, CacheRows) -> Tensor<2>,
    ) -> Pass {
        let adapter = parties[0].cache.shape().adapter;
        let adapter = adapter.map(|number| self.adapters[number].0.get().expect("the adapter is uploaded"));
        for index in layers {
            let first_column = index * self.settings.layer_input_width();
            let own_input = pass.layer_inputs.as_ref().map(|values| Operand { values, first_column });
            let (layer, extras) = (&self.layers[index], Extras { adapter: adapter.map(|all| &all[index]), own_input });
            let (qkv, heads) =
                (layer.project(device, &pass.x, extras), self.settings.heads(self.settings.windowed[index]));
            let attended = by_party(device, &qkv, parties, |Party { cursors, cache }, qkv| {
                let (cached, rotary, layout) = cache.for_layer(index);
                let queries = rotate_and_cache(device, qkv, heads, rotary, cursors, cached, layout);
                attend(&queries, cached, heads, cursors, layout)
            });
            let x = layer.add_attended(device, &pass.x, &attended, extras);
            let x = self.encoder.iter().fold(x, |x, encoder| encoder.consult(device, index, &x, parties));
            pass.x = layer.feed_forward(device, x, extras);
        }
        pass
    }
}
