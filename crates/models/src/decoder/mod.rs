//! The shared decoder: pre-norm layers of causal rotary attention and a gated MLP.

mod cache;
mod config;
mod rope;

use burn::module::Module;
use burn::tensor::{Int, Tensor};
use ocellus_shaders::{
    Cursor, Device, DeviceError, Fused, KeysAndValues, Norm, Weight, attention, decode_attention, embed, linear,
    rotate_and_cache,
};

use crate::ModelError;
use crate::linear::Linear;
use crate::weights::Weights;
pub use cache::{Cache, CacheShape};
pub(crate) use config::DecoderSettings;

/// A language model from token ids to logits.
#[derive(Module, Debug)]
pub struct Decoder {
    embedding: Weight,
    layers: Vec<Layer>,
    norm: Norm,
    /// Shares the embedding's buffers when they are tied.
    head: Weight,
    #[module(skip)]
    settings: DecoderSettings,
}

#[derive(Module, Debug)]
struct Layer {
    attention_norm: Norm,
    qkv: Linear,
    output: Linear,
    mlp_norm: Norm,
    gate_up: Linear,
    down: Linear,
}

impl Layer {
    async fn load(weights: &mut Weights<'_>, prefix: &str, settings: &DecoderSettings) -> Result<Self, ModelError> {
        let &DecoderSettings { width, mlp_width, heads, epsilon, attention_bias, mlp_bias, .. } = settings;
        let name = |part: &str| format!("{prefix}.{part}");
        let qkv = [("q", heads.query_width()), ("k", heads.key_width()), ("v", heads.key_width())];
        let qkv = qkv.map(|(part, outputs)| (format!("{prefix}.self_attn.{part}_proj"), outputs));
        weights.read_ahead(prefix).await?;
        Ok(Self {
            attention_norm: weights.rms_norm(&name("input_layernorm"), width, epsilon).await?,
            qkv: Linear::joined(weights, &qkv, &[width], attention_bias).await?,
            output: Linear::load(weights, &name("self_attn.o_proj"), &[width, heads.query_width()], attention_bias)
                .await?,
            mlp_norm: weights.rms_norm(&name("post_attention_layernorm"), width, epsilon).await?,
            gate_up: Linear::gated(weights, [name("mlp.gate_proj"), name("mlp.up_proj")], [mlp_width, width], mlp_bias)
                .await?,
            down: Linear::load(weights, &name("mlp.down_proj"), &[width, mlp_width], mlp_bias).await?,
        })
    }
}

impl Decoder {
    pub(crate) async fn load(
        weights: &mut Weights<'_>,
        prefix: &str,
        settings: DecoderSettings,
    ) -> Result<Self, ModelError> {
        const HEAD: &str = "lm_head.weight";
        let table = |name: String| [(name, vec![settings.vocabulary, settings.width])];
        let embedding = weights.stacked(&table(format!("{prefix}.embed_tokens.weight"))).await?;
        let mut layers = Vec::new();
        for index in 0..settings.layers {
            layers.push(Layer::load(weights, &format!("{prefix}.layers.{index}"), &settings).await?);
        }
        let norm = weights.rms_norm(&format!("{prefix}.norm"), settings.width, settings.epsilon).await?;
        // Configs are unreliable about tying, so a stored head always counts.
        let head = if settings.tied && !weights.has(HEAD) {
            embedding.clone()
        } else {
            weights.stacked(&table(HEAD.into())).await?
        };
        Ok(Self { embedding, layers, norm, head, settings })
    }

    /// The most tokens that a sequence may have: the model's limit, or what one of the device's buffers can cache.
    pub fn context(&self, device: &Device) -> usize {
        self.cache_limit(device).min(self.settings.context)
    }

    /// The most tokens that a cache can hold, over all its sequences.
    pub fn cache_limit(&self, device: &Device) -> usize {
        (device.max_buffer() / (2 * self.settings.heads.key_width() as u64 * 4)).min(u32::MAX.into()) as usize
    }

    /// How many token ids there are.
    pub fn vocabulary(&self) -> usize {
        self.settings.vocabulary
    }

    /// The most tokens to give one call of [`Self::prefill`]: it bounds the activations and the length of a dispatch.
    pub fn prefill_chunk(&self, device: &Device) -> usize {
        let widest = self.settings.mlp_width.max(self.settings.width).max(self.layers[0].qkv.weight.rows());
        (device.max_buffer() / (widest as u64 * 4)).clamp(1, 512) as usize
    }

    /// The bytes of weights and cache that a decode step reads for a sequence of `length` tokens.
    pub fn bytes_per_step(&self, length: usize) -> u64 {
        let cached = length as u64 * 2 * self.settings.heads.key_width() as u64 * 4;
        let layer = |layer: &Layer| {
            [&layer.qkv, &layer.output, &layer.gate_up, &layer.down].map(|each| each.weight.bytes()).iter().sum::<u64>()
                + cached
        };
        self.layers.iter().map(layer).sum::<u64>() + self.head.bytes()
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
        let Cursor { start, index, .. } = cursors[cursors.len() - 1];
        assert!(cursors.iter().all(|cursor| cache.takes_prefill(cursor)));
        let rows = start as usize..(start + index + 1) as usize;
        self.run_layers(device, x, &Cursor::upload(device, cursors), cache, |queries, tensor| {
            device.flush();
            attention(device, queries, KeysAndValues { tensor, rows: rows.clone(), causal: true }, self.settings.heads)
        })
    }

    /// Runs each cursor's token and returns its logits. Cursors may be of different sequences, or follow one another in
    /// one. It depends on nothing but the tensors, so it can be recorded. The caller sees to it that the cache has room.
    pub fn step(&self, device: &Device, cursors: &Tensor<2, Int>, cache: &mut Cache) -> Tensor<2> {
        let CacheShape { shared, capacity, .. } = cache.shape();
        let hidden =
            self.run_layers(device, embed(device, &self.embedding, cursors), cursors, cache, |queries, cached| {
                decode_attention(device, queries, cached, self.settings.heads, cursors, shared, capacity)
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
        attend: impl Fn(&Tensor<2>, &Tensor<2>) -> Tensor<2>,
    ) -> Tensor<2> {
        let DecoderSettings { heads, activation, .. } = self.settings;
        for (layer, cached) in self.layers.iter().zip(&mut cache.layers) {
            let qkv = layer.qkv.forward(device, &x, Fused { norm: Some(&layer.attention_norm), ..Fused::default() });
            let queries = rotate_and_cache(device, &qkv, heads, &cache.rotary, cursors, cached);
            x = layer.output.forward(
                device,
                &attend(&queries, cached),
                Fused { residual: Some(&x), ..Fused::default() },
            );
            let hidden = layer.gate_up.forward(
                device,
                &x,
                Fused { norm: Some(&layer.mlp_norm), activation: Some(activation), ..Fused::default() },
            );
            x = layer.down.forward(device, &hidden, Fused { residual: Some(&x), ..Fused::default() });
        }
        x
    }
}
