//! What an encoder-decoder in BART's manner has beyond a decoder: the encoder, learned positions, and each decoder
//! layer's attention to the encoder's output.

use burn::tensor::{Int, Tensor};
use ocellus_shaders::{
    Cursor, Device, Fused, Heads, Norm, Weight, add_positions, copy_block, cross_attention, embed, normalize,
};

use super::{Cache, Decoder, DecoderSettings, Party, by_party};
use crate::block::{Block, BlockSettings};
use crate::linear::Linear;
use crate::vision::{LARGEST_PIECE, TileAttention};
use crate::weights::Weights;
use crate::{ModelError, pieces};

/// The rows of a table of positions that come before the first position's.
const POSITION_OFFSET: usize = 2;

pub(super) struct TextEncoder {
    /// Shares the decoder's buffers when they are tied.
    embedding: Weight,
    entry: Entry,
    layers: Vec<Block>,
    block: BlockSettings,
    decoder_entry: Entry,
    cross: Vec<CrossAttention>,
}

/// What embeddings pass before the first layer.
struct Entry {
    positions: Weight,
    norm: Norm,
}

struct CrossAttention {
    queries: Linear,
    keys_and_values: Linear,
    output: Linear,
    norm: Norm,
    heads: Heads,
}

impl Decoder {
    /// Each of `layouts` is what the names of the model's tensors begin with, and what those of its head begin with.
    pub(crate) async fn load_with_encoder(
        weights: &mut Weights<'_>,
        layouts: &[[&str; 2]],
        settings: DecoderSettings,
        (block, depth): (BlockSettings, usize),
    ) -> Result<Self, ModelError> {
        let is_stored = |[model, _]: &&[&str; 2]| weights.has(&format!("{model}encoder.embed_positions.weight"));
        let [model, outer] = layouts.iter().find(is_stored).unwrap_or(&layouts[0]);
        let (shape, head) = ([settings.vocabulary, block.width], format!("{outer}lm_head"));

        // A tied table is stored under any of its names, or under several.
        let [own, shared, encoders] =
            ["decoder.embed_tokens", "shared", "encoder.embed_tokens"].map(|name| format!("{model}{name}.weight"));
        let names = [&own, &shared, &encoders, &format!("{head}.weight")];
        let stored = names.into_iter().find(|name| weights.has(name)).unwrap_or(&shared);
        let embedding = weights.lookup_table(stored, shape).await?;
        let encoders_embedding = match !settings.tied && weights.has(&encoders) {
            true => weights.lookup_table(&encoders, shape).await?,
            false => embedding.clone(),
        };
        [shared, encoders].iter().for_each(|name| weights.skip(name.trim_end_matches("weight")));

        let mut head = Self::load_head(weights, &head, &embedding, &settings).await?;
        let bias = format!("{outer}final_logits_bias");
        if weights.has(&bias) {
            let values = weights.values(&bias, &[1, settings.vocabulary]).await?;
            head = head.biased(weights, values);
        }

        let (mut layers, mut cross) = (Vec::new(), Vec::new());
        for index in 0..settings.windowed.len() {
            let prefix = format!("{model}decoder.layers.{index}");
            layers.push(Block::load(weights, &prefix, &settings.block).await?);
            cross.push(CrossAttention::load(weights, &format!("{prefix}.encoder_attn"), &settings.block).await?);
        }
        let encoder = Some(TextEncoder {
            embedding: encoders_embedding,
            entry: Entry::load(weights, &format!("{model}encoder"), &settings).await?,
            layers: Block::load_all(weights, &format!("{model}encoder.layers"), depth, &block).await?,
            block,
            decoder_entry: Entry::load(weights, &format!("{model}decoder"), &settings).await?,
            cross,
        });
        Ok(Self { embedding, layer_inputs: None, layers, norm: None, head, encoder, adapters: Vec::new(), settings })
    }

    /// Whether it answers a source that an encoder reads, where otherwise it continues a prompt.
    pub fn has_encoder(&self) -> bool {
        self.encoder.is_some()
    }

    /// Runs the encoder over the embeddings of `media` and then the `tokens`, and leaves in the cache what the decoder's
    /// layers attend to. This comes before any other use of the cache. The future yields as it goes, so that it can be dropped.
    pub async fn read_source(
        &self,
        device: &Device,
        media: &[Tensor<2>],
        tokens: &[u32],
        cache: &mut Cache,
    ) -> Result<(), ModelError> {
        let encoder = self.encoder.as_ref().expect("only an encoder-decoder is given a source");
        let (block, length) = (encoder.block, tokens.len() + media.iter().map(|it| it.dims()[0]).sum::<usize>());
        assert!(!tokens.is_empty() && length <= self.context(device));
        cache.source.clear();
        let device = &device.for_prompts();

        let tokens: Vec<Cursor> = tokens.iter().map(|&token| Cursor { token, ..Cursor::default() }).collect();
        let text = embed(device, &encoder.embedding, &Cursor::upload(device, &tokens), self.settings.lookup);
        let places: Vec<Cursor> =
            (0..length as u32).map(|at| Cursor { position: [at; 3], ..Cursor::default() }).collect();
        let x = pieces::join(device, length, media.iter().cloned().chain([text]));
        let x = encoder.entry.pass(device, x, &Cursor::upload(device, &places));

        let cuts = pieces::cut(device, length, block.widest(), LARGEST_PIECE);
        let mut parts: Vec<_> = cuts.iter().map(|rows| pieces::rows_of(device, &x, rows.clone())).collect();
        let mut attention = TileAttention::unturned(device, block.heads, length, cuts[0].len())?;
        for layer in &encoder.layers {
            attention.run(layer, &mut parts).await?;
        }

        let (x, mut source) = (pieces::join(device, length, parts), Vec::new());
        for CrossAttention { keys_and_values, .. } in &encoder.cross {
            let projected = keys_and_values.forward(device, &x, Fused::default());
            let mut kept = device.reserve(projected.dims())?;
            copy_block(device, &projected, length, 0..2 * block.width, &mut kept, [0, 0]);
            device.flush();
            source.push(kept);
        }
        cache.source = source;
        Ok(())
    }
}

impl TextEncoder {
    /// The input of the decoder's first layer, from its tokens' embeddings.
    pub fn enter_decoder(&self, device: &Device, x: Tensor<2>, cursors: &Tensor<2, Int>) -> Tensor<2> {
        self.decoder_entry.pass(device, x, cursors)
    }

    /// Adds what a decoder layer's rows find in its keys and values for their source.
    pub fn consult(&self, device: &Device, layer: usize, x: &Tensor<2>, parties: &mut [Party]) -> Tensor<2> {
        let CrossAttention { queries, output, norm, heads, .. } = &self.cross[layer];
        let found = by_party(device, &queries.forward(device, x, Fused::default()), parties, |party, queries| {
            cross_attention(device, queries, &party.cache.source[layer], *heads)
        });
        normalize(device, &output.forward(device, &found, Fused { residual: Some(x), ..Fused::default() }), norm)
    }

    /// The bytes of its weights that a decode step reads.
    pub fn bytes_per_step(&self) -> u64 {
        self.cross.iter().map(|layer| layer.queries.weight.bytes() + layer.output.weight.bytes()).sum()
    }
}

impl Entry {
    async fn load(weights: &mut Weights<'_>, prefix: &str, settings: &DecoderSettings) -> Result<Self, ModelError> {
        let shape = [settings.context + POSITION_OFFSET, settings.block.width];
        Ok(Self {
            positions: weights.lookup_table(&format!("{prefix}.embed_positions.weight"), shape).await?,
            norm: settings.block.norm(weights, &format!("{prefix}.layernorm_embedding")).await?,
        })
    }

    fn pass(&self, device: &Device, x: Tensor<2>, cursors: &Tensor<2, Int>) -> Tensor<2> {
        normalize(device, &add_positions(device, x, &self.positions, cursors, POSITION_OFFSET), &self.norm)
    }
}

impl CrossAttention {
    async fn load(weights: &mut Weights<'_>, prefix: &str, block: &BlockSettings) -> Result<Self, ModelError> {
        let (name, width) = (|part: &str| format!("{prefix}.{part}_proj"), block.width);
        Ok(Self {
            queries: Linear::load(weights, &name("q"), &[width; 2], true).await?,
            keys_and_values: Linear::joined(weights, &[(name("k"), width), (name("v"), width)], &[width], true).await?,
            output: Linear::load(weights, &name("out"), &[width; 2], true).await?,
            norm: block.norm(weights, &format!("{prefix}_layer_norm")).await?,
            heads: block.heads,
        })
    }
}
