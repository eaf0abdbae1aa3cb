//! Rotary frequencies, from either layout of a config.

use std::f32::consts::TAU;

use serde::Deserialize;

use crate::ModelError;
use crate::config::{CONFIG, require};

/// The hub's configs have `rope_theta` and `rope_scaling`; current transformers saves both as `rope_parameters`.
#[derive(Deserialize)]
pub struct RopeConfig {
    rope_theta: Option<f32>,
    rope_scaling: Option<Parameters>,
    rope_parameters: Option<Parameters>,
}

#[derive(Default, Deserialize)]
struct Parameters {
    rope_theta: Option<f32>,
    rope_type: Option<String>,
    r#type: Option<String>,
    factor: Option<f32>,
    low_freq_factor: Option<f32>,
    high_freq_factor: Option<f32>,
    original_max_position_embeddings: Option<f32>,
}

impl RopeConfig {
    /// The frequency of each pair in `width` columns, in `f32` throughout as transformers computes them.
    pub fn frequencies(self, width: usize) -> Result<Vec<f32>, ModelError> {
        let parameters = self.rope_scaling.or(self.rope_parameters).unwrap_or_default();
        let positive = |value: Option<f32>, name: &str| {
            let value = value.unwrap_or_default();
            require(CONFIG, value > 0.0, &format!("the rotary setting {name} is missing or not positive"))
                .map(|()| value)
        };
        let base = positive(parameters.rope_theta.or(self.rope_theta).or(Some(10_000.0)), "rope_theta")?;
        let plain = (0..width / 2).map(|pair| 1.0 / base.powf((2 * pair) as f32 / width as f32));

        match parameters.rope_type.or(parameters.r#type).as_deref() {
            // Dynamic scaling begins only past `max_position_embeddings`, where the context ends.
            None | Some("default" | "dynamic") => Ok(plain.collect()),
            Some("linear") => {
                let factor = positive(parameters.factor, "factor")?;
                Ok(plain.map(|frequency| frequency / factor).collect())
            }
            Some("llama3") => {
                let factor = positive(parameters.factor, "factor")?;
                let low = positive(parameters.low_freq_factor, "low_freq_factor")?;
                let high = positive(parameters.high_freq_factor, "high_freq_factor")?;
                let original =
                    positive(parameters.original_max_position_embeddings, "original_max_position_embeddings")?;
                // Pairs that turn often within the original context are kept, slow ones are stretched, the rest blend.
                let scale = |frequency: f32| match original / (TAU / frequency) {
                    turns if turns >= high => frequency,
                    turns if turns <= low => frequency / factor,
                    turns => {
                        let kept = (turns - low) / (high - low);
                        (1.0 - kept) * frequency / factor + kept * frequency
                    }
                };
                Ok(plain.map(scale).collect())
            }
            Some(other) => Err(ModelError::Unsupported(format!("rotary scaling of the type {other:?}"))),
        }
    }
}
