//! The linear layer that every block uses, with its bounds and its low-rank adapter.

use burn::module::Module;
use burn::tensor::Tensor;
use ocellus_shaders::{Device, Fused, Limit, Operand, Weight, clamp, copy_block, linear, normalize};

use crate::ModelError;
use crate::weights::{Factors, Gate, Weights};

#[derive(Module, Debug)]
pub struct Linear {
    pub weight: Weight,
    bias: Option<Tensor<2>>,
    gated: bool,
    /// What the adapter that the model was loaded with changes.
    tuning: Option<LowRank>,
    /// The least and the largest value of an input, and of an output.
    #[module(skip)]
    bounds: Option<[[f32; 2]; 2]>,
}

/// A change to a layer's weight, as a product of two thin matrices. It is never merged, so each request chooses its own.
#[derive(Module, Debug)]
pub struct LowRank {
    down: Weight,
    up: Weight,
    scale: f32,
}

impl Linear {
    /// A layer of this weight alone.
    pub fn new(weight: Weight) -> Self {
        Self { weight, bias: None, gated: false, tuning: None, bounds: None }
    }

    /// With what the model's adapter has for the layers that it is made of: see [`Self::joined`].
    pub async fn tuned(
        self,
        weights: &mut Weights<'_>,
        parts: &[(String, usize)],
        input: &[usize],
    ) -> Result<Self, ModelError> {
        let factors = weights.factors(parts, input).await?;
        self.with_factors(weights, factors).await
    }

    async fn with_factors(self, weights: &mut Weights<'_>, factors: Option<Factors>) -> Result<Self, ModelError> {
        let Some(Factors { rank, down, up }) = factors else { return Ok(self) };
        let (down, up) = (weights.matrix_of(down, self.weight.columns()).await?, weights.matrix_of(up, rank).await?);
        Ok(Self { tuning: Some(LowRank { down, up, scale: 1.0 }), ..self })
    }

    /// With a bias, unless it is empty.
    pub fn biased(self, weights: &Weights<'_>, bias: Vec<f32>) -> Self {
        let (rows, half) = (bias.len(), bias.len() / 2);
        let bias = if self.gated { (0..rows).map(|index| bias[index % 2 * half + index / 2]).collect() } else { bias };
        Self { bias: (rows > 0).then(|| weights.device().floats(bias, [1, rows])), ..self }
    }

    /// `shape` is the stored weight's: outputs first, then the dimensions of an input.
    pub async fn load(
        weights: &mut Weights<'_>,
        prefix: &str,
        shape: &[usize],
        bias: bool,
    ) -> Result<Self, ModelError> {
        Self::joined(weights, &[(prefix.into(), shape[0])], &shape[1..], bias).await
    }

    /// Several layers with one input, each a prefix and its outputs, as one product.
    pub async fn joined(
        weights: &mut Weights<'_>,
        parts: &[(String, usize)],
        input: &[usize],
        bias: bool,
    ) -> Result<Self, ModelError> {
        let matrices: Vec<_> =
            parts.iter().map(|(prefix, outputs)| (format!("{prefix}.weight"), [&[*outputs], input].concat())).collect();
        let weight = weights.stacked(&matrices).await?;
        let mut biases = Vec::new();
        for (prefix, outputs) in if bias { parts } else { &[] } {
            biases.extend(weights.values(&format!("{prefix}.bias"), &[*outputs]).await?);
        }
        Self::new(weight).biased(weights, biases).tuned(weights, parts, input).await
    }

    /// A gate and a value layer of this `shape` as one product, whose output is the activated gate times the value.
    /// `prefixes` name the two, or one tensor with both.
    pub async fn gated(
        weights: &mut Weights<'_>,
        prefixes: &[String],
        shape: &[usize],
        gate: Gate,
        bias: bool,
    ) -> Result<Self, ModelError> {
        let stored = [&[2 * shape[0] / prefixes.len()], &shape[1..]].concat();
        let names: Vec<String> = prefixes.iter().map(|prefix| format!("{prefix}.weight")).collect();
        let weight = weights.interleaved(&names, &stored, gate).await?;
        let mut biases = Vec::new();
        for prefix in if bias { prefixes } else { &[] } {
            biases.extend(weights.values(&format!("{prefix}.bias"), &stored[..1]).await?);
        }
        if bias && gate == Gate::Second {
            biases.rotate_left(shape[0]);
        }
        let parts: Vec<_> = prefixes.iter().map(|prefix| (prefix.clone(), stored[0])).collect();
        let factors = weights.factors(&parts, &shape[1..]).await?.map(|factors| {
            let stored_row = |row: usize| (row + usize::from(gate == Gate::Second)) % 2 * shape[0] + row / 2;
            let rows = (0..2 * shape[0]).flat_map(|row| &factors.up[stored_row(row) * factors.rank..][..factors.rank]);
            Factors { up: rows.copied().collect(), ..factors }
        });
        Self { gated: true, ..Self::new(weight) }.biased(weights, biases).with_factors(weights, factors).await
    }

    /// A layer without a bias that takes each of its columns from the stored one that `source` gives.
    pub async fn reordered(
        weights: &mut Weights<'_>,
        prefix: &str,
        shape: &[usize],
        source: impl Fn(usize) -> usize + Copy,
    ) -> Result<Self, ModelError> {
        let weight = weights.reordered(&format!("{prefix}.weight"), shape, source).await?;
        let factors = weights.factors(&[(prefix.into(), shape[0])], &shape[1..]).await?.map(|factors| {
            let rows = factors.down.chunks(weight.columns());
            Factors {
                down: rows.flat_map(|row| (0..row.len()).map(move |column| row[source(column)])).collect(),
                ..factors
            }
        });
        Self::new(weight).with_factors(weights, factors).await
    }

    /// A layer over several patches side by side, whose stored columns go by channel and then by patch. `shape` is
    /// the stored weight's.
    pub async fn channel_major(
        weights: &mut Weights<'_>,
        prefix: &str,
        shape: &[usize],
        channels: usize,
        bias: bool,
    ) -> Result<Self, ModelError> {
        let (outputs, patches) = (shape[0], shape[1..].iter().product::<usize>() / channels);
        let stored_column = |column: usize| column % channels * patches + column / channels;
        let layer = Self::reordered(weights, prefix, shape, stored_column).await?;
        let bias = if bias { weights.values(&format!("{prefix}.bias"), &[outputs]).await? } else { Vec::new() };
        Ok(layer.biased(weights, bias))
    }

    /// If it `clips`, with the bounds that are stored beside the layer `{name}.linear`, which is its `prefix`.
    pub async fn bounded(self, weights: &mut Weights<'_>, prefix: &str, clips: bool) -> Result<Self, ModelError> {
        if !clips {
            return Ok(self);
        }
        let (owner, mut bounds) = (prefix.trim_end_matches(".linear"), [[0.0; 2]; 2]);
        for (index, name) in ["input_min", "input_max", "output_min", "output_max"].into_iter().enumerate() {
            bounds[index / 2][index % 2] = weights.values(&format!("{owner}.{name}"), &[]).await?[0];
        }
        Ok(Self { bounds: Some(bounds), ..self })
    }

    /// Applies the layer with the steps of `around`. A bias there is for a layer that has none of its own.
    pub fn forward(&self, device: &Device, x: &Tensor<2>, around: Fused) -> Tensor<2> {
        self.adapted(device, x, around, None)
    }

    /// The same, with the weight as an adapter changes it.
    pub fn adapted(&self, device: &Device, x: &Tensor<2>, around: Fused, adapter: Option<&LowRank>) -> Tensor<2> {
        let mut fused =
            Fused { bias: self.bias.as_ref().map(Operand::from).or(around.bias), gated: self.gated, ..around };
        let mut x = x.clone();
        if let Some([input, output]) = self.bounds {
            x = clamp(device, &fused.norm.take().into_iter().fold(x, |x, norm| normalize(device, &x, norm)), input);
            fused.limit = Some(Limit::Clamp(output));
        }
        // Each change joins the bias of the next product.
        let mut changes: Option<Tensor<2>> = None;
        for LowRank { down, up, scale } in self.tuning.iter().chain(adapter) {
            let thin = linear(device, &x, down, Fused { norm: fused.norm, scale: Some(*scale), ..Fused::default() });
            let bias = changes.as_ref().map(Operand::from).or(fused.bias);
            changes = Some(linear(device, &thin, up, Fused { bias, ..Fused::default() }));
        }
        linear(device, &x, &self.weight, Fused { bias: changes.as_ref().map(Operand::from).or(fused.bias), ..fused })
    }
}

impl LowRank {
    /// `names` are the two matrices, for a layer of this `shape`. If that is `gated`, its gate's rows come first.
    pub async fn load(
        weights: &mut Weights<'_>,
        [down, up]: [String; 2],
        [outputs, inputs]: [usize; 2],
        gated: bool,
        (rank, scale): (usize, f32),
    ) -> Result<Self, ModelError> {
        let down = weights.stacked(&[(down, vec![rank, inputs])]).await?;
        let up = match gated {
            true => weights.interleaved(&[up], &[outputs, rank], Gate::First).await?,
            false => weights.stacked(&[(up, vec![outputs, rank])]).await?,
        };
        Ok(Self { down, up, scale })
    }
}

/// The outputs of layers that cannot be one product, as if they were.
pub fn side_by_side(device: &Device, parts: &[Tensor<2>]) -> Tensor<2> {
    let (rows, mut first) = (parts[0].dims()[0], 0);
    let mut joined = device.empty([rows, parts.iter().map(|part| part.dims()[1]).sum()]);
    for part in parts {
        copy_block(device, part, rows, 0..part.dims()[1], &mut joined, [0, first]);
        first += part.dims()[1];
    }
    joined
}
