//! The sizes, kind and tensor names of a layer.

use ocellus_shaders::{Activation, Heads, Norm};

use crate::ModelError;
use crate::weights::Weights;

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

impl BlockNames {
    /// CLIP's, which SigLIP has too.
    pub const CLIP: Self = Self {
        attention_norm: "layer_norm1",
        qkv: Qkv::Apart(["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"]),
        output: "self_attn.out_proj",
        mlp_norm: "layer_norm2",
        up: Up::Plain("mlp.fc1"),
        down: "mlp.fc2",
    };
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

/// The kind of a layer's norms, and where they stand.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Norms {
    /// RMS norms of what attention and the MLP take.
    Rms,
    /// Layer norms there.
    Layer,
    /// Layer norms of the sums that attention and the MLP are added to.
    LayerAfter,
}

#[derive(Clone, Copy, Debug)]
pub struct BlockSettings {
    pub names: BlockNames,
    pub width: usize,
    pub heads: Heads,
    pub mlp_width: usize,
    pub activation: Activation,
    pub biases: Biases,
    pub norms: Norms,
    pub epsilon: f32,
    pub sandwich: Option<Sandwich>,
}

/// A layer that also normalises each head, and what attention and the MLP give. Its further parts have Gemma's names.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sandwich {
    /// Each linear layer has bounds of its own, so none are joined.
    pub clips: bool,
    /// The keys' projection gives the values too.
    pub values_are_keys: bool,
    /// It makes only queries, and attends to another layer's keys and values.
    pub reuses_cache: bool,
    /// The width of an input that each layer has for itself, or zero.
    pub input_width: usize,
    /// A stored number multiplies its output.
    pub scaled: bool,
}

impl BlockSettings {
    /// The most columns that an activation has.
    pub fn widest(&self) -> usize {
        self.width.max(self.mlp_width).max(self.heads.query_width() + 2 * self.heads.key_width())
    }

    /// A norm of the layers' kind.
    pub async fn norm(&self, weights: &mut Weights<'_>, prefix: &str) -> Result<Norm, ModelError> {
        match self.norms {
            Norms::Layer | Norms::LayerAfter => weights.layer_norm(prefix, self.width, self.epsilon).await,
            Norms::Rms => weights.rms_norm(prefix, self.width, self.epsilon).await,
        }
    }
}
