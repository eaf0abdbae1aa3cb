//! The speech tower: a conformer over chunks of a recording, with a projector for speech and one for use beside images.

mod layer;

use burn::module::Module;
use burn::tensor::Tensor;
use futures_lite::future::yield_now;
use ocellus_checkpoint::BoxFuture;
use ocellus_media::MelSettings;
use ocellus_shaders::{Activation, Device, DeviceError, OffsetBias, select_rows};

use super::hearing::Settings;
use super::layout::EMBEDDERS;
use crate::hearing::{HALVING, Halving, Subsampling};
use crate::linear::Linear;
use crate::vision::{Projection, project};
use crate::weights::Weights;
use crate::{Encoder, ModelError, Sound};
use layer::Layer;

/// The rows that attend to one another: 40 seconds at the published rates.
const CHUNK: usize = 500;

#[derive(Module, Debug)]
pub struct Conformer {
    subsampling: Subsampling,
    /// One row, with each head's bias by offset.
    offsets: Tensor<2>,
    layers: Vec<Layer>,
    /// For speech alone, and beside images.
    projectors: Vec<Vec<Projection>>,
    /// With the stored mean and deviation in its features.
    #[module(skip)]
    settings: Settings,
}

impl Conformer {
    pub async fn load(
        weights: &mut Weights<'_>,
        mut settings: Settings,
        out_width: usize,
    ) -> Result<Box<dyn Encoder<Sound>>, ModelError> {
        let (config, name) = (&settings.config, |part: &str| format!("{EMBEDDERS}.audio_embed.{part}"));
        let (width, heads, bins) = (config.hidden_size.0, config.num_attention_heads.0, config.input_size.0);
        let mean = weights.values(&name("encoder.encoder_embedding.global_mean"), &[bins]).await?;
        let inverse = weights.values(&name("encoder.encoder_embedding.global_invstd"), &[bins]).await?;
        let deviation = Some(inverse.into_iter().map(f32::recip).collect());
        settings.listening.mel = MelSettings { mean: Some(mean), deviation, ..settings.listening.mel.clone() };

        let run = 2 * config.bias_max_distance.0;
        let table =
            weights.values(&name("encoder.relative_attention_bias_layer.bias_values.weight"), &[run, heads]).await?;
        let by_head = (0..table.len()).map(|index| table[index % run * heads + index / run]).collect();
        let mut layers = Vec::new();
        for index in 0..config.num_blocks.0 {
            layers.push(Layer::load(weights, &name(&format!("encoder.encoders.{index}")), &settings).await?);
        }
        let hub = [
            ["audio_projection.speech.0", "audio_projection.speech.2"],
            ["audio_projection.vision.0", "audio_projection.vision.2"],
        ];
        let native = [
            ["up_proj_for_speech", "down_proj_for_speech"],
            ["up_proj_for_vision_speech", "down_proj_for_vision_speech"],
        ];
        let mut projectors = Vec::new();
        for [up, down] in settings.layout.pick(hub, native) {
            let up = Linear::load(weights, &name(up), &[out_width, width], true).await?;
            let down = Linear::load(weights, &name(down), &[out_width; 2], true).await?;
            projectors.push(vec![
                Projection { linear: up, activation: Some(Activation::Gelu) },
                Projection { linear: down, activation: None },
            ]);
        }
        let subsampling = subsampling(weights, &name("encoder.embed"), &settings).await?;
        let offsets = weights.device().floats(by_head, [1, heads * run]);
        Ok(Box::new(Self { subsampling, offsets, layers, projectors, settings }))
    }
}

/// The stored layers are numbered along with their activations.
async fn subsampling(weights: &mut Weights<'_>, prefix: &str, settings: &Settings) -> Result<Subsampling, ModelError> {
    let (config, name) = (&settings.config, |index: u32| format!("{prefix}.conv.{index}"));
    let (channels, reduction) = (config.nemo_conv_channels.0, config.time_reduction.0);
    let filter = weights.convolution(&name(0), &[channels, 1, 3, 3], true, 1, HALVING).await?;
    let mut halvings = vec![Halving { filter, pointwise: None, norm: None }];
    for stage in 1..reduction.ilog2() {
        let filter = weights.convolution(&name(3 * stage - 1), &[channels, 1, 3, 3], true, channels, HALVING).await?;
        let pointwise = Linear::load(weights, &name(3 * stage), &[channels, channels, 1, 1], true).await?;
        halvings.push(Halving { filter, pointwise: Some(pointwise), norm: None });
    }
    let inputs = [channels, config.input_size.0.div_ceil(reduction)];
    let shape = [config.hidden_size.0, inputs[0] * inputs[1]];
    let output = Linear::channel_major(weights, &format!("{prefix}.out"), &shape, inputs[0], true).await?;
    Ok(Subsampling { halvings, activation: settings.activations.subsampling, output })
}

impl Encoder<Sound> for Conformer {
    fn encode<'a>(
        &'a self,
        device: &'a Device,
        sound: &'a Sound,
    ) -> BoxFuture<'a, Result<Vec<Tensor<2>>, DeviceError>> {
        Box::pin(async move {
            let Settings { config, listening, .. } = &self.settings;
            let (features, rows) = (sound.audio.log_mel(&listening.mel), listening.tokens(&sound.audio));
            let bias = OffsetBias { table: &self.offsets, zero: config.bias_max_distance.0, cap: None };
            let mut pieces = Vec::new();
            for first in (0..rows).step_by(CHUNK) {
                // The reference fills the last of several chunks with zeros, and attends to those too.
                let mut x = self.subsampling.run(device, &features, listening.mel.bins, first..first + CHUNK.min(rows));
                for layer in &self.layers {
                    x = layer.forward(device, &x, bias, &self.settings);
                    device.flush();
                    yield_now().await;
                }
                let heard = select_rows(device, &x, 0..CHUNK.min(rows - first));
                pieces.push(project(device, &self.projectors[usize::from(sound.beside_images)], heard));
                device.finish().await?;
            }
            Ok(pieces)
        })
    }
}
