//! Reading the values that every family's config has.

use ocellus_shaders::Activation;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::ModelError;

pub const CONFIG: &str = "config.json";

pub fn parse<T: DeserializeOwned>(file: &'static str, json: &Value) -> Result<T, ModelError> {
    serde_path_to_error::deserialize(json).map_err(|error| ModelError::Config { file, cause: error.to_string() })
}

/// One object with the keys of all `layers`, the later winning. Published configs leave out transformers' defaults.
pub fn overlay<const N: usize>(layers: [&Value; N]) -> Value {
    Value::Object(layers.into_iter().filter_map(Value::as_object).flat_map(Clone::clone).collect())
}

/// Fails with `cause` unless the config's values fit together.
pub fn require(file: &'static str, holds: bool, cause: &str) -> Result<(), ModelError> {
    if holds { Ok(()) } else { Err(ModelError::Config { file, cause: cause.into() }) }
}

/// A count or a length from 1 to `MAX`. The bound keeps products of sizes from overflowing, in 32 bits too.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "u64")]
pub struct Size<const MAX: u64 = { 1 << 24 }>(pub usize);

/// A count of layers or heads, or the width of a head, a patch or a tile.
pub type Small = Size<MAX_SMALL>;

pub const MAX_SMALL: u64 = 1 << 13;

impl<const MAX: u64> TryFrom<u64> for Size<MAX> {
    type Error = String;

    fn try_from(value: u64) -> Result<Self, String> {
        if (1..=MAX).contains(&value) {
            Ok(Self(value as usize))
        } else {
            Err(format!("{value} is not between 1 and {MAX}"))
        }
    }
}

/// A real number from `MIN` to `MAX`. JSON's numbers can be infinite in `f32`, and far smaller ones overflow a sum.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "f64")]
pub struct Real<const MIN: i32, const MAX: i32>(pub f32);

/// What a norm adds to the variance.
pub type Epsilon = Real<0, 1>;

/// A weight for a branch, an adapter or a rotary table.
pub type Factor = Real<{ -100_000 }, 100_000>;

/// A soft cap. A larger one would round away the differences between the values under it.
pub type Cap = Real<1, 10_000>;

impl<const MIN: i32, const MAX: i32> TryFrom<f64> for Real<MIN, MAX> {
    type Error = String;

    fn try_from(value: f64) -> Result<Self, String> {
        if (f64::from(MIN)..=f64::from(MAX)).contains(&value) {
            Ok(Self(value as f32))
        } else {
            Err(format!("{value:?} is not between {MIN} and {MAX}"))
        }
    }
}

/// An activation by its name in transformers.
pub fn activation(name: &str) -> Result<Activation, ModelError> {
    match name {
        "silu" | "swish" => Ok(Activation::Silu),
        "gelu" => Ok(Activation::Gelu),
        "gelu_pytorch_tanh" | "gelu_new" | "gelu_fast" => Ok(Activation::GeluTanh),
        "quick_gelu" => Ok(Activation::QuickGelu),
        "relu" => Ok(Activation::Relu),
        "sigmoid" => Ok(Activation::Sigmoid),
        _ => Err(ModelError::Unsupported(format!("the activation {name:?}"))),
    }
}
