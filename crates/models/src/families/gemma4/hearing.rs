//! The settings of the audio tower and of its features.

use ocellus_media::{Audio, MelSettings};
use ocellus_shaders::Activation;
use serde::Deserialize;
use serde_json::json;

use crate::config::{CONFIG, Cap, Epsilon, Factor, Size, Small, activation, overlay, parse, require};
use crate::families::Parts;
use crate::vision::{PROCESSOR, read_processor};
use crate::{Listening, ModelError};

pub const AUDIO: &str = "<|audio|>";
pub const OPENING: &str = "<|audio>";
pub const CLOSING: &str = "<audio|>";

/// Where the reference cuts a recording, whatever the config says.
const LONGEST_SECONDS: f64 = 30.0;

#[derive(Clone, Debug, Deserialize)]
pub struct Config {
    pub hidden_size: Small,
    pub num_hidden_layers: Small,
    pub num_attention_heads: Small,
    hidden_act: String,
    pub subsampling_conv_channels: [Small; 2],
    pub conv_kernel_size: Size<256>,
    pub residual_weight: Factor,
    pub attention_chunk_size: Size<256>,
    pub attention_context_left: Size<256>,
    attention_context_right: usize,
    pub attention_logit_cap: Cap,
    pub use_clipped_linears: bool,
    pub rms_norm_eps: Epsilon,
    pub gradient_clipping: f32,
    pub output_proj_dims: Small,
}

/// The lengths in samples that it also holds are computed anew by the reference.
#[derive(Deserialize)]
struct Extractor {
    sampling_rate: u32,
    feature_size: Small,
    frame_length_ms: f64,
    hop_length_ms: f64,
    fft_overdrive: bool,
    dither: f64,
    min_frequency: f64,
    max_frequency: f64,
    preemphasis: f64,
    preemphasis_htk_flavor: bool,
    input_scale_factor: f64,
    mel_floor: f64,
    per_bin_mean: Option<Vec<f32>>,
    per_bin_stddev: Option<Vec<f32>>,
}

#[derive(Deserialize)]
struct Processor {
    audio_seq_length: Size,
    audio_ms_per_token: Size,
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub config: Config,
    pub activation: Activation,
    pub listening: Listening,
}

impl Settings {
    pub async fn read(parts: Parts<'_>) -> Result<Self, ModelError> {
        let defaults = json!({
            "hidden_size": 1024, "num_hidden_layers": 12, "num_attention_heads": 8, "hidden_act": "silu",
            "subsampling_conv_channels": [128, 32], "conv_kernel_size": 5, "residual_weight": 0.5,
            "attention_chunk_size": 12, "attention_context_left": 13, "attention_context_right": 0,
            "attention_logit_cap": 50.0, "use_clipped_linears": true, "rms_norm_eps": 1e-6, "gradient_clipping": 1e10,
            "output_proj_dims": 1536,
        });
        let config: Config = parse(CONFIG, &overlay([&defaults, &parts.config["audio_config"]]))?;
        let even =
            config.hidden_size.0.is_multiple_of(config.num_attention_heads.0) && config.hidden_size.0.is_multiple_of(2);
        require(CONFIG, even, "the audio tower's hidden_size is odd, or no multiple of its num_attention_heads")?;
        require(CONFIG, config.attention_context_left.0 > 1, "attention_context_left is below 2")?;
        require(CONFIG, config.gradient_clipping > 0.0, "gradient_clipping is not positive")?;
        if config.attention_context_right > 0 {
            return Err(ModelError::Unsupported(
                "an audio tower that looks ahead (attention_context_right in config.json)".into(),
            ));
        }

        let (file, json) = read_processor(parts.checkpoint, "feature_extractor").await?;
        let defaults = json!({
            "sampling_rate": 16_000, "feature_size": 128, "frame_length_ms": 20, "hop_length_ms": 10, "fft_overdrive": false,
            "min_frequency": 0, "max_frequency": 8000, "preemphasis": 0, "preemphasis_htk_flavor": true,
            "dither": 0, "input_scale_factor": 1, "mel_floor": 1e-3,
        });
        let own: Extractor = parse(file, &overlay([&defaults, &json]))?;
        if own.dither > 0.0 {
            return Err(ModelError::Unsupported(format!("the random noise (dither) that {file} adds to audio")));
        }
        let samples =
            |milliseconds: f64| (f64::from(Audio::SAMPLE_RATE) * milliseconds / 1000.0).round_ties_even() as u16;
        let frame_length = usize::from(samples(own.frame_length_ms));
        let mel = MelSettings {
            bins: own.feature_size.0,
            frame_length,
            hop_length: samples(own.hop_length_ms).into(),
            fft_length: frame_length.next_power_of_two() << usize::from(own.fft_overdrive),
            min_frequency: own.min_frequency,
            max_frequency: own.max_frequency,
            floor: own.mel_floor,
            preemphasis: own.preemphasis,
            preemphasis_within_frame: own.preemphasis_htk_flavor,
            input_scale: own.input_scale_factor,
            mean: own.per_bin_mean,
            deviation: own.per_bin_stddev,
            ..MelSettings::htk_magnitude()
        };
        let stated = parts.checkpoint.json(PROCESSOR).await?.unwrap_or_default();
        let limit: Processor =
            parse(PROCESSOR, &overlay([&json!({"audio_seq_length": 750, "audio_ms_per_token": 40}), &stated]))?;
        let longest = LONGEST_SECONDS.min(limit.audio_seq_length.0 as f64 * limit.audio_ms_per_token.0 as f64 / 1000.0);
        let listening = Listening {
            mel,
            reduction: 4,
            longest: Some(longest),
            markup: [OPENING, AUDIO, CLOSING].map(String::from),
        };
        listening.check(file, own.sampling_rate)?;
        Ok(Self { activation: activation(&config.hidden_act)?, config, listening })
    }
}
