//! One layer of the conformer: attention and a causal convolution between two half-weighted MLPs.

use burn::module::Module;
use burn::tensor::Tensor;
use ocellus_shaders::{
    Convolution, Device, Fused, Heads, KeysAndValues, Norm, OffsetBias, biased_attention, convolve, normalize,
};

use crate::ModelError;
use crate::families::phi4_multimodal::hearing::Settings;
use crate::hearing::causal;
use crate::linear::Linear;
use crate::weights::{Gate, Weights};

const EPSILON: f32 = 1e-5;

#[derive(Module, Debug)]
struct Mlp {
    norm: Norm,
    up: Linear,
    down: Linear,
}

#[derive(Module, Debug)]
pub struct Layer {
    first_mlp: Mlp,
    attention_norm: Norm,
    qkv: Linear,
    attention_output: Linear,
    convolution_norm: Norm,
    gate: Linear,
    depthwise: Convolution,
    pointwise: Linear,
    convolution_output: Linear,
    last_mlp: Mlp,
    last_norm: Norm,
}

impl Mlp {
    async fn load(weights: &mut Weights<'_>, prefix: &str, settings: &Settings) -> Result<Self, ModelError> {
        let (width, inner) = (settings.config.hidden_size.0, settings.config.intermediate_size.0);
        let names = settings.layout.pick(["net.0.linear", "net.2"], ["gate_up_proj", "down_proj"]);
        let [up, down] = names.map(|part| format!("{prefix}.{part}"));
        Ok(Self {
            norm: weights.layer_norm(&format!("{prefix}.layer_norm"), width, EPSILON).await?,
            up: Linear::gated(weights, &[up], &[inner, width], Gate::Second, true).await?,
            down: Linear::load(weights, &down, &[width, inner], true).await?,
        })
    }
}

impl Layer {
    pub async fn load(weights: &mut Weights<'_>, prefix: &str, settings: &Settings) -> Result<Self, ModelError> {
        let (config, name) = (&settings.config, |part: &str| format!("{prefix}.{part}"));
        let (width, taps) = (config.hidden_size.0, config.kernel_size.0);
        let spread = width * config.depthwise_multiplier.0;
        let names = settings
            .layout
            .pick(["linear_q", "linear_k", "linear_v", "linear_out"], ["q_proj", "k_proj", "v_proj", "o_proj"]);
        let [qkv @ .., output] = names.map(|part| (name(&format!("self_attn.{part}")), width));

        // The value and the gate each have a second bias.
        let gate =
            Linear::gated(weights, &[name("conv.glu.ext_pw_conv_1d")], &[width, width, 1], Gate::Second, false).await?;
        let mut bias = weights.values(&name("conv.glu.ext_pw_conv_1d.bias"), &[2 * width]).await?;
        for (half, second) in bias.chunks_mut(width).zip(["conv.glu.b1", "conv.glu.b2"]) {
            let second = weights.values(&name(second), &[1, width, 1]).await?;
            half.iter_mut().zip(second).for_each(|(bias, second)| *bias += second);
        }
        bias.rotate_left(width);
        Ok(Self {
            first_mlp: Mlp::load(weights, &name("feed_forward_in"), settings).await?,
            attention_norm: weights.layer_norm(&name("layer_norm_att"), width, EPSILON).await?,
            qkv: Linear::joined(weights, &qkv, &[width], true).await?,
            attention_output: Linear::load(weights, &output.0, &[width; 2], true).await?,
            convolution_norm: weights.layer_norm(&name("conv.layer_norm"), width, EPSILON).await?,
            gate: gate.biased(weights, bias),
            depthwise: weights
                .convolution(&name("conv.dw_sep_conv_1d.dw_conv"), &[spread, 1, taps], true, width, causal(taps))
                .await?,
            pointwise: Linear::load(weights, &name("conv.dw_sep_conv_1d.pw_conv"), &[width, spread, 1], true).await?,
            convolution_output: Linear::load(weights, &name("conv.ext_pw_conv_1d"), &[width, width, 1], true).await?,
            last_mlp: Mlp::load(weights, &name("feed_forward_out"), settings).await?,
            last_norm: weights.layer_norm(&name("layer_norm"), width, EPSILON).await?,
        })
    }

    pub fn forward(&self, device: &Device, x: &Tensor<2>, bias: OffsetBias, settings: &Settings) -> Tensor<2> {
        let ([rows, width], count, plain) = (x.dims(), settings.config.num_attention_heads.0, Fused::default());
        let mlp = |mlp: &Mlp, x: &Tensor<2>| {
            let hidden = mlp.up.forward(
                device,
                x,
                Fused { norm: Some(&mlp.norm), activation: Some(settings.activations.mlp), ..plain },
            );
            mlp.down.forward(device, &hidden, Fused { scale: Some(0.5), residual: Some(x), ..plain })
        };

        let x = mlp(&self.first_mlp, x);
        let qkv = self.qkv.forward(device, &x, Fused { norm: Some(&self.attention_norm), ..plain });
        let source = KeysAndValues { tensor: &qkv, rows: 0..rows, causal_window: None };
        let attended = biased_attention(device, &qkv, source, Heads::new(count, count, width / count), Some(bias));
        let x = self.attention_output.forward(device, &attended, Fused { residual: Some(&x), ..plain });

        let gated = Fused {
            norm: Some(&self.convolution_norm),
            activation: Some(settings.activations.convolution_gate),
            ..plain
        };
        let y = convolve(device, &self.gate.forward(device, &x, gated), 1, &self.depthwise, None);
        let y =
            self.pointwise.forward(device, &y, Fused { activation: Some(settings.activations.convolution), ..plain });
        let x = self.convolution_output.forward(device, &y, Fused { residual: Some(&x), ..plain });
        normalize(device, &mlp(&self.last_mlp, &x), &self.last_norm)
    }
}
