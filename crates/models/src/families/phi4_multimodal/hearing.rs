//! The settings of the speech conformer and of its features.

use ocellus_media::MelSettings;
use ocellus_shaders::Activation;
use serde::Deserialize;
use serde_json::{Value, json};

use super::layout::Layout;
use crate::config::{CONFIG, Size, Small, activation, overlay, parse, require};
use crate::families::Parts;
use crate::vision::read_processor;
use crate::{Listening, ModelError};

/// In transformers' words.
#[derive(Clone, Debug, Deserialize)]
pub struct Config {
    pub hidden_size: Small,
    pub intermediate_size: Size,
    pub num_blocks: Small,
    pub num_attention_heads: Small,
    pub depthwise_multiplier: Size<16>,
    pub kernel_size: Size<256>,
    pub input_size: Small,
    pub time_reduction: Size<16>,
    pub bias_max_distance: Small,
    pub nemo_conv_channels: Small,
    activation: String,
    conv_activation: String,
    conv_glu_type: String,
    nemo_activation: String,
    chunk_size: i64,
    bias_symmetric: bool,
    downsample_rate: usize,
}

#[derive(Deserialize)]
struct Extractor {
    sampling_rate: u32,
    feature_size: usize,
    hop_length: Small,
    n_fft: usize,
    win_length: usize,
    preemphasis: f64,
    mel_min_frequency: f64,
    mel_max_frequency: f64,
    audio_compression_rate: usize,
    audio_downsample_rate: usize,
    audio_feat_stride: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Activations {
    pub mlp: Activation,
    pub convolution: Activation,
    pub convolution_gate: Activation,
    pub subsampling: Activation,
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub layout: Layout,
    pub config: Config,
    pub activations: Activations,
    pub listening: Listening,
}

impl Settings {
    pub async fn read(parts: Parts<'_>, placeholder: &str) -> Result<Self, ModelError> {
        let layout = Layout::of(parts.config);
        let defaults = json!({
            "hidden_size": 1024, "intermediate_size": 1536, "num_blocks": 24, "num_attention_heads": 16,
            "activation": "swish", "chunk_size": -1, "depthwise_multiplier": 1, "kernel_size": 3, "conv_activation": "swish",
            "input_size": 80, "conv_glu_type": "swish", "time_reduction": 8, "bias_max_distance": 1000,
            "bias_symmetric": false, "nemo_activation": "relu", "nemo_conv_channels": 1024, "downsample_rate": 1,
        });
        let stated = layout.pick(translated(parts.config), parts.config["audio_config"].clone());
        let config: Config = parse(CONFIG, &overlay([&defaults, &stated]))?;
        let (even, reduction) =
            (config.hidden_size.0.is_multiple_of(config.num_attention_heads.0), config.time_reduction.0);
        require(CONFIG, even, "the audio tower's width is not a multiple of its heads")?;
        require(CONFIG, reduction > 1 && reduction.is_power_of_two(), "time_reduction is not 2, 4, 8 or 16")?;

        let (file, json) = read_processor(parts.checkpoint, "audio_processor").await?;
        let defaults = json!({
            "sampling_rate": 16_000, "feature_size": 80, "hop_length": 160, "n_fft": 512, "win_length": 400,
            "preemphasis": 0.97, "mel_min_frequency": 0, "mel_max_frequency": 7690, "audio_compression_rate": 8,
            "audio_downsample_rate": 1, "audio_feat_stride": 1,
        });
        let own: Extractor = parse(file, &overlay([&defaults, &json]))?;
        let variants = [
            ("chunk_size", CONFIG, config.chunk_size >= 0),
            ("bias_symmetric", CONFIG, config.bias_symmetric),
            ("downsample_rate", CONFIG, config.downsample_rate != 1),
            ("audio_downsample_rate", file, own.audio_downsample_rate != 1),
            ("audio_feat_stride", file, own.audio_feat_stride != 1),
        ];
        if let Some((name, file, _)) = variants.into_iter().find(|(.., differs)| *differs) {
            let what = format!("an audio tower with another {name} in {file} than the published one");
            return Err(ModelError::Unsupported(what));
        }
        let agree = (own.feature_size, own.audio_compression_rate) == (config.input_size.0, reduction);
        require(
            file,
            agree,
            "its feature_size or audio_compression_rate is not what the audio tower of config.json takes",
        )?;
        let mel = MelSettings {
            bins: own.feature_size,
            frame_length: own.win_length,
            hop_length: own.hop_length.0,
            fft_length: own.n_fft,
            min_frequency: own.mel_min_frequency,
            max_frequency: own.mel_max_frequency,
            preemphasis: own.preemphasis,
            ..MelSettings::kaldi_power()
        };
        let listening = Listening { mel, reduction, longest: None, markup: ["", placeholder, ""].map(String::from) };
        listening.check(file, own.sampling_rate)?;
        let activations = Activations {
            mlp: activation(&config.activation)?,
            convolution: activation(&config.conv_activation)?,
            convolution_gate: activation(&config.conv_glu_type)?,
            subsampling: activation(&config.nemo_activation)?,
        };
        Ok(Self { layout, config, activations, listening })
    }
}

/// The hub's settings, with transformers' names for those that it renamed.
fn translated(config: &Value) -> Value {
    let own = &config["audio_processor"]["config"];
    let bias = &own["relative_attention_bias_args"];
    let renamed = [
        ("hidden_size", &own["attention_dim"]),
        ("num_attention_heads", &own["attention_heads"]),
        ("intermediate_size", &own["linear_units"]),
        ("nemo_conv_channels", &own["nemo_conv_settings"]["conv_channels"]),
        ("bias_max_distance", &bias["t5_bias_max_distance"]),
        ("bias_symmetric", &bias["t5_bias_symmetric"]),
        ("downsample_rate", &config["embd_layer"]["audio_embd_layer"]["downsample_rate"]),
    ];
    overlay([
        own,
        &renamed.into_iter().filter(|(_, value)| !value.is_null()).map(|(name, value)| (name, value.clone())).collect(),
    ])
}
