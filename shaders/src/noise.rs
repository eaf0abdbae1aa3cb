//! The sampler's random numbers: a hash of the seed, the step and the token, the same on the host and in a kernel.

use cubecl::prelude::*;

// MurmurHash3's finaliser, a bijection in which every input bit reaches every output bit.
const FIRST_FACTOR: u32 = 0x85eb_ca6b;
const SECOND_FACTOR: u32 = 0xc2b2_ae35;
/// Keeps a seed of zero off the finaliser's fixed point.
const SALT: u32 = 0x9e37_79b9;
/// A draw is the middle of one of this many equal parts of the unit interval, so never zero or one.
const PARTS: f32 = 8_388_608.0;

/// Each token's uniform draw, keyed by the two halves of the seed and the step.
pub fn draws(key: [u32; 3]) -> impl Fn(u32) -> f32 {
    let mix = |value: u32| {
        let first = (value ^ (value >> 16)).wrapping_mul(FIRST_FACTOR);
        let second = (first ^ (first >> 13)).wrapping_mul(SECOND_FACTOR);
        second ^ (second >> 16)
    };
    let stream = key.into_iter().fold(SALT, |stream, word| mix(stream ^ word));
    move |token| ((mix(mix(token) ^ stream) >> 9) as f32 + 0.5) / PARTS
}

#[cube]
fn mix(value: u32) -> u32 {
    let first = (value ^ (value >> 16)) * FIRST_FACTOR;
    let second = (first ^ (first >> 13)) * SECOND_FACTOR;
    second ^ (second >> 16)
}

#[cube]
pub fn stream(seed_low: u32, seed_high: u32, step: u32) -> u32 {
    mix(mix(mix(seed_low ^ SALT) ^ seed_high) ^ step)
}

/// `-ln(-ln(draw))` of the token's draw.
#[cube]
pub fn gumbel(stream: u32, token: u32) -> f32 {
    let draw = (f32::cast_from(mix(mix(token) ^ stream) >> 9) + 0.5f32) / PARTS;
    // A GPU's logarithm has no relative accuracy near one, where the winning draws lie.
    let gap = 1.0f32 - draw;
    let wait = select(gap < 0.01f32, gap * (1.0f32 + gap * (0.5f32 + gap / 3.0f32)), -f32::ln(draw));
    -f32::ln(wait)
}
