//! Attention over the last few frames, where a score also has the query's product with a key for the distance.

use std::f32::consts::{E, LN_2};

use burn::module::Module;
use burn::tensor::Tensor;
use ocellus_shaders::{Device, Fused, Heads, KeysAndValues, OffsetBias, biased_attention};

use super::layer::clipped;
use crate::ModelError;
use crate::families::gemma4::hearing::Config;
use crate::linear::{Linear, side_by_side};
use crate::weights::Weights;

#[derive(Module, Debug)]
pub struct LocalAttention {
    queries: Linear,
    /// Multiplies each column of the queries.
    query_scales: Tensor<2>,
    keys: Linear,
    values: Linear,
    /// From the queries to each head's bias for each frame of the window, the earliest first.
    offsets: Linear,
    output: Linear,
    #[module(skip)]
    heads: Heads,
    window: usize,
    cap: f32,
}

impl LocalAttention {
    pub async fn load(weights: &mut Weights<'_>, prefix: &str, config: &Config) -> Result<Self, ModelError> {
        let (width, count, name) =
            (config.hidden_size.0, config.num_attention_heads.0, |part: &str| format!("{prefix}.{part}"));
        let heads = Heads::new(count, count, width / count);
        let softplus = |x: f32| x.max(0.0) + (-x.abs()).exp().ln_1p();
        let scales = weights.values(&name("per_dim_scale"), &[heads.width]).await?;
        let scales: Vec<f32> = scales.into_iter().map(|scale| heads.scale / LN_2 * softplus(scale)).collect();

        let projection = weights.ingredient(&name("relative_k_proj.weight"), &[width, width]).await?;
        let rows = if weights.is_survey() { Vec::new() } else { offset_rows(&projection, config) };
        let offsets = weights.matrix_of(rows, width).await?;
        Ok(Self {
            queries: clipped(weights, &name("q_proj"), [width; 2], config).await?,
            query_scales: weights.device().floats(scales.repeat(count), [1, width]),
            keys: clipped(weights, &name("k_proj"), [width; 2], config).await?,
            values: clipped(weights, &name("v_proj"), [width; 2], config).await?,
            offsets: Linear::new(offsets),
            output: clipped(weights, &name("post"), [width; 2], config).await?,
            heads: Heads { scale: E.ln_1p() / LN_2, ..heads },
            window: config.attention_context_left.0 - 1,
            cap: config.attention_logit_cap.0,
        })
    }

    pub fn forward(&self, device: &Device, x: &Tensor<2>) -> Tensor<2> {
        let plain = Fused::default();
        let queries = self.queries.forward(device, x, Fused { factor: Some((&self.query_scales).into()), ..plain });
        let source = side_by_side(device, &[&self.keys, &self.values].map(|part| part.forward(device, x, plain)));
        let source = KeysAndValues { tensor: &source, rows: 0..x.dims()[0], causal_window: Some(self.window) };
        let table = self.offsets.forward(device, &queries, plain);
        let bias = OffsetBias { table: &table, zero: self.window - 1, cap: Some(self.cap) };
        self.output.forward(device, &biased_attention(device, &queries, source, self.heads, Some(bias)), plain)
    }
}

/// A row for each head and each frame of the window: that head's part of the distance's key, and zeros for the others.
fn offset_rows(projection: &[f32], config: &Config) -> Vec<f32> {
    let (width, heads, window) =
        (config.hidden_size.0, config.num_attention_heads.0, config.attention_context_left.0 - 1);
    let decay = (10_000f64.ln() / (width / 2 - 1).max(1) as f64) as f32;
    let mut rows = vec![0.0; heads * window * width];
    for frame in 0..window {
        // The reference counts down from half a chunk's context, which is the distance itself at the published sizes.
        let Some(position) = ((config.attention_chunk_size.0 + window) / 2).checked_sub(frame + 1) else { continue };
        let angles = (0..width / 2).map(|pair| position as f32 * (pair as f32 * -decay).exp());
        let waves: Vec<f32> = angles.clone().map(f32::sin).chain(angles.map(f32::cos)).collect();
        for (column, weights) in projection.chunks(width).enumerate() {
            let row = column / (width / heads) * window + frame;
            rows[row * width + column] = weights.iter().zip(&waves).map(|(weight, wave)| weight * wave).sum();
        }
    }
    rows
}
