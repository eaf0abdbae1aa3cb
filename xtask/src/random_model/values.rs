//! Random weights under which activations stay finite and an answer depends on its prompt.

use std::collections::HashMap;
use std::io::{self, Write};

use super::tensors::Tensor;

/// xtask is not optimised, so a tensor is not drawn value by value: it is runs copied from random places in a pool.
const POOL_VALUES: usize = 1 << 16;
/// A prime below the width of any embedding, so that no two rows are equal and no logits tie.
const RUN_VALUES: usize = 509;

/// FP8 matrices are stored multiplied by this, which brings them into the type's range.
const FP8_FACTOR: f64 = 2048.0;

/// The mean and the spread of the tensors that the general rules do not suit, by the end of their name.
const DISTRIBUTIONS: &[(&str, f64, f64)] = &[
    ("weight_scale_inv", 1.0 / FP8_FACTOR, 0.1 / FP8_FACTOR),
    ("activation_scale", 0.02, 0.002),
    // Gemma 4's clip bounds. Activations have a spread of about one.
    ("put_min", -8.0, 0.5),
    ("put_max", 8.0, 0.5),
    // Its attention has no scale but these.
    ("k_norm.weight", 0.1, 0.01),
    ("layer_scalar", 0.9, 0.02),
    // A token's own embedding reaches the tied head of Gemma 4 and of BART. Mixed signs keep them from repeating it.
    ("model.language_model.norm.weight", 0.0, 1.0),
    ("decoder.layernorm_embedding.weight", 0.0, 1.0),
    // What Phi-4-multimodal normalises log-mels by.
    ("global_mean", 15.0, 1.5),
    ("global_invstd", 0.3, 0.04),
    ("position_embedding_table", 0.0, 0.4),
];

/// A matrix multiplies the spread of its input by its gain, which is one unless its name has one of these parts.
const GAINS: &[(&str, f64)] = &[
    // Heads, so that logits lie apart.
    ("embed_tokens.", 2.5),
    ("shared.", 2.5),
    ("lm_head.", 2.5),
    // These add much the same vector at every position. At full strength it takes over, and one token repeats.
    ("o_proj.", 0.25),
    ("out_proj.", 0.25),
    ("fc2.", 0.5),
    // Adapters, so that the base weights count for more.
    ("lora_B.", 0.2),
];

/// A binary floating-point type.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Dtype {
    /// Its name in safetensors.
    pub name: &'static str,
    exponent_bits: i32,
    fraction_bits: i32,
}

impl Dtype {
    pub fn named(wanted: &str) -> Option<Self> {
        let known = [("F32", 8, 23), ("BF16", 8, 7), ("F16", 5, 10), ("F8_E4M3", 4, 3)];
        let (name, exponent_bits, fraction_bits) = known.into_iter().find(|(name, ..)| *name == wanted)?;
        Some(Self { name, exponent_bits, fraction_bits })
    }

    pub fn bytes(self) -> usize {
        (1 + self.exponent_bits + self.fraction_bits) as usize / 8
    }

    /// The bits of the nearest number to a `value` that is within the type's range.
    fn encode(self, value: f64) -> u32 {
        let Self { exponent_bits, fraction_bits, .. } = self;
        let least = 2 - (1 << (exponent_bits - 1));
        let exponent = (value.abs().log2().floor() as i32).max(least);
        // A normal number's leading one is added to the exponent's field, as is a carry from rounding.
        let steps = (value.abs() * 2f64.powi(fraction_bits - exponent)).round() as u32;
        let magnitude = (((exponent - least) as u32) << fraction_bits) + steps;
        u32::from(value < 0.0) << (exponent_bits + fraction_bits) | magnitude
    }
}

fn mean_and_spread(Tensor { name, dtype, shape }: &Tensor) -> (f64, f64) {
    if let Some(&(_, mean, spread)) = DISTRIBUTIONS.iter().find(|(ending, ..)| name.ends_with(ending)) {
        return (mean, spread);
    }
    match &shape[..] {
        [_] if name.ends_with(".weight") => (1.0, 0.1),
        [] | [_] => (0.0, 0.02),
        [_, inputs @ ..] => {
            let gain = GAINS.iter().find(|(part, _)| name.contains(part)).map_or(1.0, |(_, gain)| *gain);
            let factor = if dtype.bytes() == 1 { FP8_FACTOR } else { 1.0 };
            (0.0, gain * factor / (inputs.iter().product::<u64>() as f64).sqrt())
        }
    }
}

/// SplitMix64.
struct Random(u64);

impl Random {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    /// The sum of four uniform numbers, with a spread of one: nearly normal, and never beyond 3.5.
    fn bell(&mut self) -> f64 {
        let bits = self.next();
        let sum: f64 = [0, 16, 32, 48].into_iter().map(|shift| f64::from((bits >> shift) as u16) / 65535.0).sum();
        (sum - 2.0) * 3f64.sqrt()
    }
}

/// A source of the bytes of tensors.
pub struct Noise {
    random: Random,
    /// By type, and by the bits of the mean and the spread.
    pools: HashMap<(Dtype, u64, u64), Vec<u8>>,
}

impl Noise {
    pub fn new(seed: u64) -> Self {
        Self { random: Random(seed), pools: HashMap::new() }
    }

    /// Writes all the values of a tensor.
    pub fn fill(&mut self, tensor: &Tensor, out: &mut impl Write) -> io::Result<()> {
        let (Self { random, pools }, (mean, spread), dtype) = (self, mean_and_spread(tensor), tensor.dtype);
        let width = dtype.bytes();
        let pool = pools.entry((dtype, mean.to_bits(), spread.to_bits())).or_insert_with(|| {
            let values = (0..POOL_VALUES + RUN_VALUES).map(|_| dtype.encode(mean + spread * random.bell()));
            values.flat_map(|bits| bits.to_le_bytes().into_iter().take(width)).collect()
        });
        let mut left = tensor.bytes();
        while left > 0 {
            let (start, length) = (random.next() as usize % POOL_VALUES * width, left.min((RUN_VALUES * width) as u64));
            out.write_all(&pool[start..start + length as usize])?;
            left -= length;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::Dtype;

    #[test]
    fn numbers_are_rounded_to_each_type() {
        let encode = |name, values: [f64; 4]| values.map(|value| Dtype::named(name).unwrap().encode(value));
        let values = [0.0, -0.3, 1.0, 1e-40];
        assert_eq!(encode("F32", values), values.map(|value| (value as f32).to_bits()));
        assert_eq!(encode("BF16", [0.0, -2.0, 0.9999, 0.1]), [0, 0xc000, 0x3f80, 0x3dcd]);
        assert_eq!(encode("F16", [6e-8, -1.0, 0.1, 65504.0]), [1, 0xbc00, 0x2e66, 0x7bff]);
        assert_eq!(encode("F8_E4M3", [0.002, -1.0, 1.1, 448.0]), [1, 0xb8, 0x39, 0x7e]);
    }
}
