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

    /// A gate and a value layer as one product, whose output is the activated gate times the value.
    pub async fn gated(
        weights: &mut Weights<'_>,
        [gate, value]: [String; 2],
        shape: [usize; 2],
        bias: bool,
    ) -> Result<Self, ModelError> {
        let weight = weights.interleaved([format!("{gate}.weight"), format!("{value}.weight")], shape).await?;
        let mut biases = Vec::new();
        if bias {
            let gates = weights.values(&format!("{gate}.bias"), &shape[..1]).await?;
            let values = weights.values(&format!("{value}.bias"), &shape[..1]).await?;
            biases.extend(gates.into_iter().zip(values).flat_map(<[f32; 2]>::from));
        }
        Ok(Self { weight, bias: bias.then(|| weights.upload(biases)), gated: true })
    }

    /// Applies the layer with the norm, activation and residual of `around`.
    pub fn forward(&self, device: &Device, x: &Tensor<2>, around: Fused) -> Tensor<2> {
        linear(device, x, &self.weight, Fused { bias: self.bias.as_ref(), gated: self.gated, ..around })
    }
}
