//! The transformer layer that decoders and towers are made of. Attention itself is left to them.

mod adapter;
mod load;
mod rehearsal;
mod settings;

use burn::module::Module;
use burn::tensor::Tensor;
use ocellus_shaders::{Activation, Device, Fused, Norm, NormSteps, Operand, normalize, normalize_with};

use crate::linear::{Linear, LowRank, side_by_side};
pub use adapter::{AdapterNames, BlockAdapter};
pub use settings::{Biases, BlockNames, BlockSettings, Norms, Qkv, Sandwich, Up};

/// The most multiplications for one dispatch of attention, which a weak GPU must finish well within two seconds.
pub const DISPATCH_WORK: u64 = ocellus_shaders::Heads::DISPATCH_WORK;

#[derive(Module, Debug)]
pub struct Block {
    attention_norm: Norm,
    /// Its two norms take the sums, where otherwise they take what the branches read.
    norms_after: bool,
    /// One joined layer, or three that clip.
    qkv: Vec<Linear>,
    /// Normalises each head of the queries, keys and values.
    head_norm: Option<Norm>,
    head_width: usize,
    output: Branch,
    mlp_norm: Norm,
    /// Apart from `up` where they clip.
    gate: Option<Linear>,
    up: Linear,
    down: Branch,
    /// Gates the layer's own input, and projects it back.
    own_input: Option<(Linear, Branch)>,
    #[module(skip)]
    scale: Option<f32>,
    #[module(skip)]
    activation: Activation,
}

/// The last layer of a residual branch, and the norm of its output.
#[derive(Module, Debug)]
struct Branch {
    linear: Linear,
    norm: Option<Norm>,
}

/// What a request adds to one layer.
#[derive(Clone, Copy, Default)]
pub struct Extras<'a> {
    pub adapter: Option<&'a BlockAdapter>,
    pub own_input: Option<Operand<'a>>,
}

impl Block {
    /// Each row's queries, keys and values.
    pub fn project(&self, device: &Device, x: &Tensor<2>, extras: Extras) -> Tensor<2> {
        let qkv = if let [joined] = &self.qkv[..] {
            let around = Fused { norm: self.before(&self.attention_norm), ..Fused::default() };
            joined.adapted(device, x, around, extras.adapter.and_then(|adapter| adapter.qkv.as_ref()))
        } else {
            let x = normalize(device, x, &self.attention_norm);
            side_by_side(
                device,
                &Vec::from_iter(self.qkv.iter().map(|part| part.forward(device, &x, Fused::default()))),
            )
        };
        let by_head = NormSteps { run: Some(self.head_width), ..NormSteps::default() };
        self.head_norm.iter().fold(qkv, |qkv, norm| normalize_with(device, &qkv, norm, by_head))
    }

    /// The layer's output, from its input and what attention made of the projection.
    pub fn finish(&self, device: &Device, x: &Tensor<2>, attended: &Tensor<2>, extras: Extras) -> Tensor<2> {
        self.feed_forward(device, self.add_attended(device, x, attended, extras), extras)
    }

    /// The first half of [`Self::finish`].
    pub fn add_attended(&self, device: &Device, x: &Tensor<2>, attended: &Tensor<2>, extras: Extras) -> Tensor<2> {
        let sum = self.output.add(device, attended, x, extras.adapter.and_then(|it| it.output.as_ref()), None);
        self.after(device, sum, &self.attention_norm)
    }

    /// The second half.
    pub fn feed_forward(&self, device: &Device, x: Tensor<2>, extras: Extras) -> Tensor<2> {
        let [up, down] = extras.adapter.map_or([None; 2], |it| [it.up.as_ref(), it.down.as_ref()]);
        let activated = Fused { activation: Some(self.activation), ..Fused::default() };
        let hidden = if let Some(gate) = &self.gate {
            let x = normalize(device, &x, &self.mlp_norm);
            let values = self.up.forward(device, &x, Fused::default());
            gate.forward(device, &x, Fused { factor: Some((&values).into()), ..activated })
        } else {
            self.up.adapted(device, &x, Fused { norm: self.before(&self.mlp_norm), ..activated }, up)
        };
        let Some((gate, branch)) = &self.own_input else {
            return self.after(device, self.down.add(device, &hidden, &x, down, self.scale), &self.mlp_norm);
        };
        let x = self.down.add(device, &hidden, &x, down, None);
        let gated = gate.forward(device, &x, Fused { factor: extras.own_input, ..activated });
        branch.add(device, &gated, &x, None, self.scale)
    }

    fn before<'a>(&self, norm: &'a Norm) -> Option<&'a Norm> {
        (!self.norms_after).then_some(norm)
    }

    fn after(&self, device: &Device, sum: Tensor<2>, norm: &Norm) -> Tensor<2> {
        if self.norms_after { normalize(device, &sum, norm) } else { sum }
    }

    /// The memory that its matrices take.
    pub fn bytes(&self) -> u64 {
        let own = self.own_input.iter().flat_map(|(gate, branch)| [gate, &branch.linear]);
        let all =
            self.qkv.iter().chain(&self.gate).chain([&self.output.linear, &self.up, &self.down.linear]).chain(own);
        all.map(|each| each.weight.bytes()).sum()
    }
}

impl Branch {
    /// Adds what it makes of `x` to the `residual`. Only a branch with a norm takes a `scale` for the sum.
    fn add(
        &self,
        device: &Device,
        x: &Tensor<2>,
        residual: &Tensor<2>,
        adapter: Option<&LowRank>,
        scale: Option<f32>,
    ) -> Tensor<2> {
        let residual = Some(residual);
        let Some(norm) = &self.norm else {
            return self.linear.adapted(device, x, Fused { residual, ..Fused::default() }, adapter);
        };
        let y = self.linear.adapted(device, x, Fused::default(), adapter);
        normalize_with(device, &y, norm, NormSteps { residual, scale, ..NormSteps::default() })
    }
}
