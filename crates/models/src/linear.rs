//! The linear layer that every block uses, with its bounds and its low-rank adapter.

use burn::module::Module;
use burn::tensor::Tensor;
use ocellus_shaders::{Device, Fused, Limit, Operand, Weight, clamp, copy_block, linear, normalize};

use crate::ModelError;
use crate::weights::{Gate, Weights};

#[derive(Module, Debug)]
pub struct Linear {
    pub weight: Weight,
    bias: Option<Tensor<2>>,
    gated: bool,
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
        Self { weight, bias: None, gated: false, bounds: None }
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
        Ok(Self::new(weight).biased(weights, biases))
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
        Ok(Self { gated: true, ..Self::new(weight) }.biased(weights, biases))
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
        let weight = weights.reordered(&format!("{prefix}.weight"), shape, stored_column).await?;
        let bias = if bias { weights.values(&format!("{prefix}.bias"), &[outputs]).await? } else { Vec::new() };
        Ok(Self::new(weight).biased(weights, bias))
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
        let Some(LowRank { down, up, scale }) = adapter else { return linear(device, &x, &self.weight, fused) };
        let thin = linear(device, &x, down, Fused { norm: fused.norm, scale: Some(*scale), ..Fused::default() });
        let change = linear(device, &thin, up, Fused { bias: fused.bias, ..Fused::default() });
        linear(device, &x, &self.weight, Fused { bias: Some((&change).into()), ..fused })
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
