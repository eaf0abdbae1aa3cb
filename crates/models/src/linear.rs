//! The linear layer that every block uses.

use burn::module::Module;
use burn::tensor::Tensor;
use ocellus_shaders::{Device, Fused, Weight, linear};

use crate::ModelError;
use crate::weights::Weights;

#[derive(Module, Debug)]
pub struct Linear {
    pub weight: Weight,
    bias: Option<Tensor<1>>,
    gated: bool,
}

impl Linear {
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
        Ok(Self { weight, bias: bias.then(|| weights.upload(biases)), gated: false })
    }

    /// A gate and a value layer of this `shape` as one product, whose output is the activated gate times the value.
    /// `prefixes` name the two, or one tensor with the gate's rows first.
    pub async fn gated(
        weights: &mut Weights<'_>,
        prefixes: &[String],
        [rows, columns]: [usize; 2],
        bias: bool,
    ) -> Result<Self, ModelError> {
        let stored_rows = 2 * rows / prefixes.len();
        let names: Vec<String> = prefixes.iter().map(|prefix| format!("{prefix}.weight")).collect();
        let weight = weights.interleaved(&names, [stored_rows, columns]).await?;
        let mut biases = Vec::new();
        for prefix in if bias { prefixes } else { &[] } {
            biases.extend(weights.values(&format!("{prefix}.bias"), &[stored_rows]).await?);
        }
        let alternating = (0..biases.len()).map(|index| biases[index % 2 * rows + index / 2]).collect();
        Ok(Self { weight, bias: bias.then(|| weights.upload(alternating)), gated: true })
    }

    /// A layer without a bias over several patches side by side, whose stored columns go by channel and then by patch.
    pub async fn channel_major(
        weights: &mut Weights<'_>,
        prefix: &str,
        outputs: usize,
        [channels, patches]: [usize; 2],
    ) -> Result<Self, ModelError> {
        let stored_column = |column: usize| column % channels * patches + column / channels;
        let weight =
            weights.reordered(&format!("{prefix}.weight"), [outputs, channels * patches], stored_column).await?;
        Ok(Self { weight, bias: None, gated: false })
    }

    /// Applies the layer with the norm, activation and residual of `around`.
    pub fn forward(&self, device: &Device, x: &Tensor<2>, around: Fused) -> Tensor<2> {
        linear(device, x, &self.weight, Fused { bias: self.bias.as_ref(), gated: self.gated, ..around })
    }
}
