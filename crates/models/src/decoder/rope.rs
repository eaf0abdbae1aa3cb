//! Rotary frequencies, from either layout of a config. They are `f32` throughout, as transformers computes them.

use std::f32::consts::TAU;

use ocellus_shaders::Rotary;
use serde::Deserialize;
use serde_json::Value;

use crate::ModelError;
use crate::config::{CONFIG, Factor, parse, require};

#[derive(Clone, Debug)]
pub struct Rope {
    pub short: Rotary,
    /// A length, and what every position takes once a sequence is longer.
    pub long: Option<(usize, Rotary)>,
}

/// The hub's configs have `rope_scaling`, with some settings beside it; current transformers saves `rope_parameters`.
#[derive(Deserialize)]
struct Config {
    rope_scaling: Option<Parameters>,
    rope_parameters: Option<Parameters>,
    rope_theta: Option<f32>,
    partial_rotary_factor: Option<f64>,
    original_max_position_embeddings: Option<f32>,
    /// No config has these two. A dialect sets them.
    default_mrope_section: Option<Vec<u16>>,
    #[serde(default)]
    yarn_is_longrope: bool,
}

#[derive(Default, Deserialize)]
struct Parameters {
    rope_theta: Option<f32>,
    rope_type: Option<String>,
    r#type: Option<String>,
    partial_rotary_factor: Option<f64>,
    original_max_position_embeddings: Option<f32>,
    factor: Option<f32>,
    attention_factor: Option<f32>,
    mrope_section: Option<Vec<u16>>,
    low_freq_factor: Option<f32>,
    high_freq_factor: Option<f32>,
    short_factor: Option<Vec<f32>>,
    long_factor: Option<Vec<f32>>,
    beta_fast: Option<f32>,
    beta_slow: Option<f32>,
    mscale: Option<f32>,
    mscale_all_dim: Option<f32>,
    truncate: Option<bool>,
    llama_4_scaling_beta: Option<Factor>,
}

/// The frequency of each pair in `width` columns.
pub fn plain_frequencies(base: f32, width: usize) -> Vec<f32> {
    (0..width.div_ceil(2)).map(|pair| 1.0 / base.powf((2 * pair) as f32 / width as f32)).collect()
}

/// The base of a tower's frequencies, in either layout.
pub fn tower_rope_base(config: &Value, default: f32) -> Result<f32, ModelError> {
    let stated =
        [&config["rope_parameters"]["rope_theta"], &config["rope_theta"]].into_iter().find(|base| !base.is_null());
    positive(stated.map_or(Some(default), |base| Some(base.as_f64()? as f32)), "rope_theta")
}

fn positive(value: Option<f32>, name: &str) -> Result<f32, ModelError> {
    // Within these bounds no frequency overflows, nor its product with a position.
    let value = value.filter(|value| (1e-6..=1e18).contains(value));
    let cause = || format!("the rotary setting {name} is missing, or not between 1e-6 and 1e18");
    value.ok_or_else(|| ModelError::Config { file: CONFIG, cause: cause() })
}

impl Rope {
    pub fn read(json: &Value, head_width: usize, context: usize) -> Result<Self, ModelError> {
        let config: Config = parse(CONFIG, json)?;
        let own = config.rope_scaling.or(config.rope_parameters).unwrap_or_default();
        let base = positive(own.rope_theta.or(config.rope_theta).or(Some(10_000.0)), "rope_theta")?;
        let width =
            (head_width as f64 * own.partial_rotary_factor.or(config.partial_rotary_factor).unwrap_or(1.0)) as usize;
        // The pairs and their frequencies are those of a whole head, and only the first of them turn.
        if own.rope_type.as_deref() == Some("proportional") {
            require(
                CONFIG,
                (2..=head_width).contains(&width),
                "partial_rotary_factor does not leave a part of a head",
            )?;
            let factor = positive(own.factor.or(Some(1.0)), "factor")?;
            let pairs = plain_frequencies(base, head_width).into_iter().take(width / 2).map(|turn| (turn / factor, 0));
            return Ok(Self { short: Rotary { span: head_width / 2, ..Rotary::new(pairs) }, long: None });
        }
        let turns = (2..=head_width).contains(&width) && width.is_multiple_of(2);
        require(CONFIG, turns, "partial_rotary_factor does not leave an even part of a head")?;
        let plain = plain_frequencies(base, width);
        let original = config.original_max_position_embeddings.or(own.original_max_position_embeddings);
        let original = positive(original.or(Some(context as f32)), "original_max_position_embeddings")?;
        require(CONFIG, (1.0..=1e9).contains(&original), "original_max_position_embeddings is not between 1 and 1e9")?;
        let stretch = || positive(own.factor.or(Some(context as f32 / original)), "factor");

        let sections = config.default_mrope_section.map(|default| own.mrope_section.clone().unwrap_or(default));
        let axes = axes(sections, plain.len())?;
        let rotary = |frequencies: Vec<f32>, amplitude: f32| {
            let usable = amplitude.abs() <= 1e3 && frequencies.iter().all(|frequency| frequency.is_finite());
            require(CONFIG, usable, "the rotary scaling's settings give no usable frequencies or attention_factor")?;
            Ok::<_, ModelError>(Rotary {
                amplitude,
                query_growth: own.llama_4_scaling_beta.map(|rate| (rate.0, original as usize)),
                ..Rotary::new(frequencies.into_iter().zip(axes.iter().copied()))
            })
        };
        let short = match own.rope_type.as_deref().or(own.r#type.as_deref()).unwrap_or("default") {
            // Dynamic scaling begins only past `max_position_embeddings`, where the context ends.
            "default" | "dynamic" | "mrope" => rotary(plain, 1.0),
            "linear" => {
                let factor = positive(own.factor, "factor")?;
                rotary(plain.iter().map(|frequency| frequency / factor).collect(), 1.0)
            }
            "llama3" => rotary(own.llama3(&plain, original)?, 1.0),
            "yarn" if !config.yarn_is_longrope => {
                rotary(own.yarn(&plain, base, original, stretch()?), own.yarn_amplitude(stretch()?))
            }
            "longrope" | "su" | "yarn" => {
                let amplitude = own.attention_factor.unwrap_or((1.0 + stretch()?.max(1.0).ln() / original.ln()).sqrt());
                let short = rotary(divided(&plain, &own.short_factor, "short_factor")?, amplitude)?;
                let long = rotary(divided(&plain, &own.long_factor, "long_factor")?, amplitude)?;
                return Ok(Self { short, long: Some((original as usize, long)) });
            }
            other => return Err(ModelError::Unsupported(format!("rotary scaling of the type {other:?}"))),
        }?;
        Ok(Self { short, long: None })
    }
}

/// The sections of pairs take turns at time, height and width.
fn axes(sections: Option<Vec<u16>>, pairs: usize) -> Result<Vec<usize>, ModelError> {
    let Some(sections) = sections else { return Ok(vec![0; pairs]) };
    let total: u64 = sections.iter().copied().map(u64::from).sum();
    require(CONFIG, total == pairs as u64, "mrope_section does not add up to half a head")?;
    Ok(sections
        .into_iter()
        .enumerate()
        .flat_map(|(index, count)| std::iter::repeat_n(index % 3, count.into()))
        .collect())
}

fn divided(plain: &[f32], factors: &Option<Vec<f32>>, name: &str) -> Result<Vec<f32>, ModelError> {
    let factors = factors.as_deref().unwrap_or_default();
    require(CONFIG, factors.len() == plain.len(), &format!("{name} does not have {} entries", plain.len()))?;
    plain.iter().zip(factors).map(|(frequency, &factor)| Ok(frequency / positive(Some(factor), name)?)).collect()
}

/// Keeps a share of the frequency, and stretches the rest.
fn blend(frequency: f32, factor: f32, kept: f32) -> f32 {
    let kept = kept.clamp(0.0, 1.0);
    (1.0 - kept) * frequency / factor + kept * frequency
}

impl Parameters {
    /// Pairs that turn often within the original context are kept, slow ones are stretched, and the rest blend.
    fn llama3(&self, plain: &[f32], original: f32) -> Result<Vec<f32>, ModelError> {
        let factor = positive(self.factor, "factor")?;
        let low = positive(self.low_freq_factor, "low_freq_factor")?;
        let span = (positive(self.high_freq_factor, "high_freq_factor")? - low).max(f32::MIN_POSITIVE);
        Ok(plain
            .iter()
            .map(|&frequency| blend(frequency, factor, (original / (TAU / frequency) - low) / span))
            .collect())
    }

    /// The same, blending by the index of a pair.
    fn yarn(&self, plain: &[f32], base: f32, original: f32, factor: f32) -> Vec<f32> {
        let pair_that_turns = |times: Option<f32>, default: f32| {
            let times = f64::from(times.filter(|&times| times > 0.0).unwrap_or(default));
            plain.len() as f64 * (f64::from(original) / (times * std::f64::consts::TAU)).ln() / f64::from(base).ln()
        };
        let (mut low, mut high) = (pair_that_turns(self.beta_fast, 32.0), pair_that_turns(self.beta_slow, 1.0));
        if self.truncate != Some(false) {
            (low, high) = (low.floor(), high.ceil());
        }
        let (low, high) = (low.max(0.0) as f32, high.min(2.0 * plain.len() as f64 - 1.0) as f32);
        let span = if low == high { 0.001 } else { high - low };
        plain
            .iter()
            .enumerate()
            .map(|(pair, &frequency)| blend(frequency, factor, 1.0 - (pair as f32 - low) / span))
            .collect()
    }

    fn yarn_amplitude(&self, factor: f32) -> f32 {
        let growth = |weight: f32| 1.0 + 0.1 * weight * factor.max(1.0).ln();
        self.attention_factor.unwrap_or(match (self.mscale, self.mscale_all_dim) {
            (Some(own), Some(all)) if own != 0.0 && all != 0.0 => growth(own) / growth(all),
            _ => growth(1.0),
        })
    }
}
