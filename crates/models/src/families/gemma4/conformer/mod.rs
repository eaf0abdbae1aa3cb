//! The audio tower: a causal conformer whose attention sees only the last few frames.

mod attention;
mod layer;

use burn::module::Module;
use burn::tensor::Tensor;
use futures_lite::future::yield_now;
use ocellus_checkpoint::BoxFuture;
use ocellus_shaders::{Activation, Device, DeviceError, Fused, Norm};

use super::hearing::Settings;
use crate::hearing::{HALVING, Halving, Subsampling};
use crate::linear::Linear;
use crate::weights::Weights;
use crate::{Encoder, ModelError, Sound};
use layer::Layer;

#[derive(Module, Debug)]
pub struct Conformer {
    subsampling: Subsampling,
    layers: Vec<Layer>,
    output: Linear,
    norm: Norm,
    projector: Linear,
    #[module(skip)]
    settings: Settings,
}

impl Conformer {
    pub async fn load(
        weights: &mut Weights<'_>,
        settings: Settings,
        out_width: usize,
    ) -> Result<Box<dyn Encoder<Sound>>, ModelError> {
        let (config, name) = (&settings.config, |part: &str| format!("model.audio_tower.{part}"));
        let (width, last_width, epsilon) = (config.hidden_size.0, config.output_proj_dims.0, config.rms_norm_eps.0);

        let (mut halvings, mut inputs) = (Vec::new(), 1);
        for (index, channels) in config.subsampling_conv_channels.map(|channels| channels.0).into_iter().enumerate() {
            let prefix = name(&format!("subsample_conv_projection.layer{index}"));
            let filter =
                weights.convolution(&format!("{prefix}.conv"), &[channels, inputs, 3, 3], false, 1, HALVING).await?;
            // A layer norm without a bias.
            let norm = weights.rms_norm(&format!("{prefix}.norm"), channels, epsilon).await?;
            let norm = Norm { shift: Some(weights.device().floats(vec![0.0; channels], [channels])), ..norm };
            halvings.push(Halving { filter, pointwise: None, norm: Some(norm) });
            inputs = channels;
        }
        let shape = [width, settings.listening.mel.bins.div_ceil(4) * inputs];
        let output = Linear::load(weights, &name("subsample_conv_projection.input_proj_linear"), &shape, false).await?;
        let mut layers = Vec::new();
        for index in 0..config.num_hidden_layers.0 {
            layers.push(Layer::load(weights, &name(&format!("layers.{index}")), config).await?);
        }
        Ok(Box::new(Self {
            subsampling: Subsampling { halvings, activation: Activation::Relu, output },
            layers,
            output: Linear::load(weights, &name("output_proj"), &[last_width, width], true).await?,
            norm: weights.norm_of(vec![1.0; last_width], epsilon),
            projector: Linear::load(weights, "model.embed_audio.embedding_projection", &[out_width, last_width], false)
                .await?,
            settings,
        }))
    }
}

impl Encoder<Sound> for Conformer {
    fn encode<'a>(
        &'a self,
        device: &'a Device,
        sound: &'a Sound,
    ) -> BoxFuture<'a, Result<Vec<Tensor<2>>, DeviceError>> {
        Box::pin(async move {
            let listening = &self.settings.listening;
            let (features, rows) = (sound.audio.log_mel(&listening.mel), listening.tokens(&sound.audio));
            let mut x = self.subsampling.run(device, &features, listening.mel.bins, 0..rows);
            for layer in &self.layers {
                x = layer.forward(device, &x, &self.settings);
                device.flush();
                yield_now().await;
            }
            let x = self.output.forward(device, &x, Fused::default());
            Ok(vec![self.projector.forward(device, &x, Fused { norm: Some(&self.norm), ..Fused::default() })])
        })
    }
}
