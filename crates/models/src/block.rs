//! The pre-norm transformer layer that decoders and towers are made of. Attention itself is left to them.

use burn::module::Module;
use burn::tensor::Tensor;
use ocellus_shaders::{Activation, Device, Fused, Heads, Norm};

use crate::ModelError;
use crate::linear::Linear;
use crate::weights::Weights;

/// The most multiplications for one dispatch of attention, which a weak GPU must finish well within two seconds.
pub const DISPATCH_WORK: u64 = 1 << 35;

/// What a checkpoint calls the parts of a layer.
#[derive(Clone, Copy, Debug)]
pub struct BlockNames {
    pub attention_norm: &'static str,
    pub qkv: Qkv,
    pub output: &'static str,
    pub mlp_norm: &'static str,
    pub up: Up,
    pub down: &'static str,
}

#[derive(Clone, Copy, Debug)]
pub enum Qkv {
    Apart([&'static str; 3]),
    Fused(&'static str),
}

#[derive(Clone, Copy, Debug)]
pub enum Up {
    Plain(&'static str),
    /// The gate, and the value.
    Gated([&'static str; 2]),
    /// One tensor with the gate's rows and then the value's.
    FusedGated(&'static str),
}

/// Which linear layers have a bias.
#[derive(Clone, Copy, Debug)]
pub struct Biases {
    pub qkv: bool,
    pub output: bool,
    pub mlp: bool,
}

impl Biases {
    pub const ALL: Self = Self { qkv: true, output: true, mlp: true };
    pub const NONE: Self = Self { qkv: false, output: false, mlp: false };
}

#[derive(Clone, Copy, Debug)]
pub struct BlockSettings {
    pub names: BlockNames,
    pub width: usize,
    pub heads: Heads,
    pub mlp_width: usize,
    pub activation: Activation,
    pub biases: Biases,
    /// Layer norms, where otherwise they are RMS norms.
    pub centred: bool,
    pub epsilon: f32,
}

impl BlockSettings {
    /// The most columns that an activation has.
    pub fn widest(&self) -> usize {
        self.width.max(self.mlp_width).max(self.heads.query_width() + 2 * self.heads.key_width())
    }

    /// A norm of the layers' kind.
    pub async fn norm(&self, weights: &mut Weights<'_>, prefix: &str) -> Result<Norm, ModelError> {
        match self.centred {
            true => weights.layer_norm(prefix, self.width, self.epsilon).await,
            false => weights.rms_norm(prefix, self.width, self.epsilon).await,
        }
    }
}

#[derive(Module, Debug)]
pub struct Block {
    attention_norm: Norm,
    qkv: Linear,
    output: Linear,
    mlp_norm: Norm,
    up: Linear,
    down: Linear,
    #[module(skip)]
    activation: Activation,
}

impl Block {
    /// Reads `count` layers, from `{prefix}.0` on.
    pub async fn load_all(
        weights: &mut Weights<'_>,
        prefix: &str,
        count: usize,
        settings: &BlockSettings,
    ) -> Result<Vec<Self>, ModelError> {
        let mut layers = Vec::new();
        for index in 0..count {
            layers.push(Self::load(weights, &format!("{prefix}.{index}"), settings).await?);
        }
        Ok(layers)
    }

    async fn load(weights: &mut Weights<'_>, prefix: &str, settings: &BlockSettings) -> Result<Self, ModelError> {
        let &BlockSettings { names, width, heads, mlp_width, activation, biases, .. } = settings;
        let name = |part: &str| format!("{prefix}.{part}");
        let outputs = [heads.query_width(), heads.key_width(), heads.key_width()];
        let qkv = match names.qkv {
            Qkv::Apart(parts) => parts.map(name).into_iter().zip(outputs).collect(),
            Qkv::Fused(all) => vec![(name(all), outputs.iter().sum())],
        };
        weights.read_ahead(prefix).await?;
        Ok(Self {
            attention_norm: settings.norm(weights, &name(names.attention_norm)).await?,
            qkv: Linear::joined(weights, &qkv, &[width], biases.qkv).await?,
            output: Linear::load(weights, &name(names.output), &[width, heads.query_width()], biases.output).await?,
            mlp_norm: settings.norm(weights, &name(names.mlp_norm)).await?,
            up: match names.up {
                Up::Plain(up) => Linear::load(weights, &name(up), &[mlp_width, width], biases.mlp).await?,
                Up::Gated(halves) => Linear::gated(weights, &halves.map(name), [mlp_width, width], biases.mlp).await?,
                Up::FusedGated(both) => Linear::gated(weights, &[name(both)], [mlp_width, width], biases.mlp).await?,
            },
            down: Linear::load(weights, &name(names.down), &[width, mlp_width], biases.mlp).await?,
            activation,
        })
    }

    /// Each row's queries, keys and values.
    pub fn project(&self, device: &Device, x: &Tensor<2>) -> Tensor<2> {
        self.qkv.forward(device, x, Fused { norm: Some(&self.attention_norm), ..Fused::default() })
    }

    /// The layer's output, from its input and what attention made of the projection.
    pub fn finish(&self, device: &Device, x: &Tensor<2>, attended: &Tensor<2>) -> Tensor<2> {
        let x = self.output.forward(device, attended, Fused { residual: Some(x), ..Fused::default() });
        let around = Fused { norm: Some(&self.mlp_norm), activation: Some(self.activation), ..Fused::default() };
        let hidden = self.up.forward(device, &x, around);
        self.down.forward(device, &hidden, Fused { residual: Some(&x), ..Fused::default() })
    }

    /// The memory that its matrices take.
    pub fn bytes(&self) -> u64 {
        [&self.qkv, &self.output, &self.up, &self.down].map(|each| each.weight.bytes()).iter().sum()
    }
}
