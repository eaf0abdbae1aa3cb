//! The shared vision transformer: pre-norm layers of bidirectional attention and a plain MLP, over one tile's patches.

use burn::module::Module;
use burn::tensor::Tensor;
use ocellus_shaders::{Activation, Device, Fused, Heads, KeysAndValues, Norm, attention};

use crate::ModelError;
use crate::linear::Linear;
use crate::weights::Weights;

#[derive(Clone, Copy, Debug)]
pub struct VitSettings {
    pub layers: usize,
    pub heads: Heads,
    pub mlp_width: usize,
    pub activation: Activation,
    pub epsilon: f32,
}

#[derive(Module, Debug)]
pub struct Vit {
    layers: Vec<Layer>,
    #[module(skip)]
    settings: VitSettings,
}

#[derive(Module, Debug)]
struct Layer {
    attention_norm: Norm,
    qkv: Linear,
    output: Linear,
    mlp_norm: Norm,
    up: Linear,
    down: Linear,
}

impl Vit {
    /// Reads layers named as CLIP and SigLIP name them, from `{prefix}.0` on.
    pub async fn load(weights: &mut Weights<'_>, prefix: &str, settings: VitSettings) -> Result<Self, ModelError> {
        let VitSettings { mlp_width, epsilon, .. } = settings;
        let width = settings.heads.query_width();
        let mut layers = Vec::new();
        for index in 0..settings.layers {
            let layer = format!("{prefix}.{index}");
            weights.read_ahead(&layer).await?;
            let qkv = ["q", "k", "v"].map(|part| (format!("{layer}.self_attn.{part}_proj"), width));
            layers.push(Layer {
                attention_norm: weights.layer_norm(&format!("{layer}.layer_norm1"), width, epsilon).await?,
                qkv: Linear::joined(weights, &qkv, &[width], true).await?,
                output: Linear::load(weights, &format!("{layer}.self_attn.out_proj"), &[width, width], true).await?,
                mlp_norm: weights.layer_norm(&format!("{layer}.layer_norm2"), width, epsilon).await?,
                up: Linear::load(weights, &format!("{layer}.mlp.fc1"), &[mlp_width, width], true).await?,
                down: Linear::load(weights, &format!("{layer}.mlp.fc2"), &[width, mlp_width], true).await?,
            });
        }
        Ok(Self { layers, settings })
    }

    pub fn forward(&self, device: &Device, mut x: Tensor<2>) -> Tensor<2> {
        let VitSettings { heads, activation, .. } = self.settings;
        for layer in &self.layers {
            let qkv = layer.qkv.forward(device, &x, Fused { norm: Some(&layer.attention_norm), ..Fused::default() });
            let attended =
                attention(device, &qkv, KeysAndValues { tensor: &qkv, rows: 0..x.dims()[0], causal: false }, heads);
            x = layer.output.forward(device, &attended, Fused { residual: Some(&x), ..Fused::default() });
            let hidden = layer.up.forward(
                device,
                &x,
                Fused { norm: Some(&layer.mlp_norm), activation: Some(activation), ..Fused::default() },
            );
            x = layer.down.forward(device, &hidden, Fused { residual: Some(&x), ..Fused::default() });
            device.flush();
        }
        x
    }
}
