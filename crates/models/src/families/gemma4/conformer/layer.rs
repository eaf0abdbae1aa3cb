//! One layer of the conformer: attention and a convolution between two half-weighted MLPs.

use burn::module::Module;
use burn::tensor::Tensor;
use ocellus_shaders::{
    Activation, Convolution, Device, Fused, Norm, NormSteps, clamp, convolve, normalize, normalize_with,
};

use super::attention::LocalAttention;
use crate::ModelError;
use crate::families::gemma4::hearing::{Config, Settings};
use crate::hearing::causal;
use crate::linear::Linear;
use crate::weights::{Gate, Weights};

/// Of the norms outside the convolution, whatever the config says.
const EPSILON: f32 = 1e-6;
/// No activation comes near a `gradient_clipping` of this or more, so it is not applied.
const UNREACHED: f32 = 1e9;

#[derive(Module, Debug)]
struct Mlp {
    before: Norm,
    up: Linear,
    down: Linear,
    after: Norm,
}

#[derive(Module, Debug)]
pub struct Layer {
    first_mlp: Mlp,
    before_attention: Norm,
    attention: LocalAttention,
    after_attention: Norm,
    before_convolution: Norm,
    gate: Linear,
    convolution: Convolution,
    after_convolution: Norm,
    convolution_output: Linear,
    last_mlp: Mlp,
    last_norm: Norm,
}

/// The layer `{name}.linear`, with the bounds beside it.
pub async fn clipped(
    weights: &mut Weights<'_>,
    name: &str,
    shape: [usize; 2],
    config: &Config,
) -> Result<Linear, ModelError> {
    let prefix = format!("{name}.linear");
    Linear::load(weights, &prefix, &shape, false).await?.bounded(weights, &prefix, config.use_clipped_linears).await
}

impl Mlp {
    async fn load(weights: &mut Weights<'_>, prefix: &str, config: &Config) -> Result<Self, ModelError> {
        let (width, name) = (config.hidden_size.0, |part: &str| format!("{prefix}.{part}"));
        let gains = weights.values(&name("post_layer_norm.weight"), &[width]).await?;
        Ok(Self {
            before: weights.rms_norm(&name("pre_layer_norm"), width, EPSILON).await?,
            up: clipped(weights, &name("ffw_layer_1"), [4 * width, width], config).await?,
            down: clipped(weights, &name("ffw_layer_2"), [width, 4 * width], config).await?,
            after: weights.norm_of(gains.iter().map(|gain| gain * config.residual_weight.0).collect(), EPSILON),
        })
    }
}

impl Layer {
    pub async fn load(weights: &mut Weights<'_>, prefix: &str, config: &Config) -> Result<Self, ModelError> {
        let (width, taps, name) =
            (config.hidden_size.0, config.conv_kernel_size.0, |part: &str| format!("{prefix}.{part}"));
        let start = [name("lconv1d.linear_start.linear")];
        let gate = Linear::gated(weights, &start, &[width, width], Gate::Second, false).await?;
        Ok(Self {
            first_mlp: Mlp::load(weights, &name("feed_forward1"), config).await?,
            before_attention: weights.rms_norm(&name("norm_pre_attn"), width, EPSILON).await?,
            attention: LocalAttention::load(weights, &name("self_attn"), config).await?,
            after_attention: weights.rms_norm(&name("norm_post_attn"), width, EPSILON).await?,
            before_convolution: weights.rms_norm(&name("lconv1d.pre_layer_norm"), width, config.rms_norm_eps.0).await?,
            gate: gate.bounded(weights, &start[0], config.use_clipped_linears).await?,
            convolution: weights
                .convolution(&name("lconv1d.depthwise_conv1d"), &[width, 1, taps], false, width, causal(taps))
                .await?,
            after_convolution: weights.rms_norm(&name("lconv1d.conv_norm"), width, config.rms_norm_eps.0).await?,
            convolution_output: clipped(weights, &name("lconv1d.linear_end"), [width; 2], config).await?,
            last_mlp: Mlp::load(weights, &name("feed_forward2"), config).await?,
            last_norm: weights.rms_norm(&name("norm_out"), width, EPSILON).await?,
        })
    }

    pub fn forward(&self, device: &Device, x: &Tensor<2>, settings: &Settings) -> Tensor<2> {
        let (limit, activation, plain) =
            (settings.config.gradient_clipping, Some(settings.activation), Fused::default());
        let guard = |x: &Tensor<2>| if limit < UNREACHED { clamp(device, x, [-limit, limit]) } else { x.clone() };
        let add = |y: Tensor<2>, norm: &Norm, x: &Tensor<2>| {
            normalize_with(device, &guard(&y), norm, NormSteps { residual: Some(x), ..NormSteps::default() })
        };
        let mlp = |mlp: &Mlp, x: &Tensor<2>| {
            let hidden = mlp.up.forward(device, &guard(x), Fused { norm: Some(&mlp.before), activation, ..plain });
            add(mlp.down.forward(device, &hidden, plain), &mlp.after, x)
        };

        let x = mlp(&self.first_mlp, x);
        let attended = self.attention.forward(device, &normalize(device, &guard(&x), &self.before_attention));
        let x = add(attended, &self.after_attention, &x);
        let gated = Fused { norm: Some(&self.before_convolution), activation: Some(Activation::Sigmoid), ..plain };
        let y = guard(&convolve(device, &self.gate.forward(device, &x, gated), 1, &self.convolution, None));
        let y = normalize_with(device, &y, &self.after_convolution, NormSteps { activation, ..NormSteps::default() });
        let x = self.convolution_output.forward(device, &y, Fused { residual: Some(&x), ..plain });
        normalize(device, &guard(&mlp(&self.last_mlp, &x)), &self.last_norm)
    }
}
