//! Choosing the codes, scales and biases of [`Affine`] rows.
//!
//! The arithmetic has one order everywhere, so that a browser and a native build give the same bytes.

use rayon::prelude::*;

use crate::Affine;
use crate::cpu::vectorized;

/// How often a group's line is fitted to its codes, and the codes chosen again.
const REFITS: usize = 3;
const LANES: usize = 16;

/// The values of a piece of work for one thread.
const PIECE: usize = 1 << 14;

#[derive(Clone, Copy)]
struct Line {
    scale: f32,
    bias: f32,
}

/// Returns the codes, the scales and the biases of `values`, which are whole groups, as three tensors store them.
pub fn quantize(values: &[f32], affine: Affine) -> [Vec<u8>; 3] {
    assert!(values.len().is_multiple_of(affine.group));
    let pieces = values.par_chunks(PIECE.next_multiple_of(affine.group)).map(|values| {
        vectorized(
            #[inline(always)]
            || quantize_groups(values, affine),
        )
    });
    let pieces: Vec<[Vec<u8>; 3]> = pieces.collect();
    [0, 1, 2].map(|part| pieces.iter().map(|piece| &piece[part][..]).collect::<Vec<_>>().concat())
}

#[inline(always)]
fn quantize_groups(values: &[f32], affine: Affine) -> [Vec<u8>; 3] {
    let (mut codes, mut scales, mut biases) =
        (Vec::with_capacity(affine.code_bytes(values.len())), Vec::new(), Vec::new());
    let (top, mut chosen) = (((1 << affine.bits) - 1) as f32, vec![0.0; affine.group]);
    for group in values.chunks_exact(affine.group) {
        let line = choose_line(group, affine, top, &mut chosen);
        line.choose_codes(group, top, &mut chosen);
        match affine.bits {
            8 => codes.extend(chosen.iter().map(|&code| code as u8)),
            _ => codes.extend(chosen.as_chunks::<2>().0.iter().map(|&[low, high]| (low + 16.0 * high) as u8)),
        }
        affine.scales.write(line.scale, &mut scales);
        affine.scales.write(line.bias, &mut biases);
    }
    [codes, scales, biases]
}

/// Starts from the line through the group's ends, and moves it to lower the squared error. Large values count for more,
/// since a model depends on them more. Each line is judged as it will be stored.
#[inline(always)]
fn choose_line(group: &[f32], affine: Affine, top: f32, codes: &mut [f32]) -> Line {
    let ends = (f32::MAX, f32::MIN);
    let (least, most) = group.iter().fold(ends, |(least, most), &value| (least.min(value), most.max(value)));
    let typical = (sum(group, group, |value, _| value * value) / group.len() as f32).sqrt();
    if !typical.is_finite() {
        // Damaged weights must not come out as good ones.
        return Line { scale: f32::NAN, bias: f32::NAN };
    }
    let stored = |scale: f32, bias: f32| Line { scale: affine.scales.round(scale), bias: affine.scales.round(bias) };
    let weight = |value: f32| typical + value.abs();
    let total = sum(group, group, |value, _| weight(value));
    let mean = sum(group, group, |value, _| weight(value) * value) / total;

    // The end that is further from zero becomes the bias, which holds it exactly.
    let (near, far) = if -least > most { (most, least) } else { (least, most) };
    let mut line = stored((near - far) / top, far);
    let mut best = (f32::INFINITY, line);
    for _ in 0..=REFITS {
        line.choose_codes(group, top, codes);
        let error = sum(group, codes, |value, code| {
            let miss = code * line.scale + line.bias - value;
            weight(value) * miss * miss
        });
        if error >= best.0 || error.is_nan() {
            break;
        }
        best = (error, line);
        let middle = sum(group, codes, |value, code| weight(value) * code) / total;
        let spread = sum(group, codes, |value, code| weight(value) * (code - middle) * (code - middle));
        let scale = sum(group, codes, |value, code| weight(value) * (code - middle) * (value - mean)) / spread;
        line = stored(scale, mean - affine.scales.round(scale) * middle);
    }
    best.1
}

impl Line {
    #[inline(always)]
    fn choose_codes(self, group: &[f32], top: f32, codes: &mut [f32]) {
        // Adding and subtracting this rounds to a whole number.
        const ROUND: f32 = 12_582_912.0;
        let steps = Some(1.0 / self.scale).filter(|steps| steps.is_finite()).unwrap_or(0.0);
        for (code, value) in codes.iter_mut().zip(group) {
            *code = ((value - self.bias) * steps).clamp(0.0, top) + ROUND - ROUND;
        }
    }
}

#[inline(always)]
fn sum(a: &[f32], b: &[f32], term: impl Fn(f32, f32) -> f32) -> f32 {
    let mut lanes = [0.0; LANES];
    for (a, b) in a.as_chunks::<LANES>().0.iter().zip(b.as_chunks::<LANES>().0) {
        for lane in 0..LANES {
            lanes[lane] += term(a[lane], b[lane]);
        }
    }
    let eight: [f32; 8] = std::array::from_fn(|lane| lanes[lane] + lanes[lane + 8]);
    let four: [f32; 4] = std::array::from_fn(|lane| eight[lane] + eight[lane + 4]);
    (four[0] + four[2]) + (four[1] + four[3])
}

#[cfg(test)]
mod tests {
    use super::quantize;
    use crate::{Affine, Scales, Storage};

    fn round_trip(group: &[f32], bits: usize, scales: Scales) -> Vec<f32> {
        let affine = Affine { bits, group: 64, scales };
        Storage::Affine(affine).to_f32(&quantize(group, affine).concat(), 64)
    }

    #[test]
    fn values_on_a_line_and_constant_groups_come_back_exactly() {
        let steps: Vec<f32> = (0..64).map(|at| (at * 7 % 16) as f32 * 0.25 - 1.0).collect();
        for scales in [Scales::Bf16, Scales::F16, Scales::F32] {
            for group in [steps.clone(), vec![0.0; 64], vec![-1.5; 64]] {
                assert_eq!(round_trip(&group, 4, scales), group);
            }
        }
    }

    #[test]
    fn the_error_is_below_that_of_even_steps() {
        let values: Vec<f32> = (0..64 * 200).map(|at| (at as f32 * 12.9898).sin().powi(3)).collect();
        for bits in [4, 8] {
            let back = values.chunks(64).flat_map(|group| round_trip(group, bits, Scales::F16));
            let error =
                back.zip(&values).map(|(back, value)| (back - value).powi(2)).sum::<f32>() / values.len() as f32;
            let step = 2.0 / ((1 << bits) - 1) as f32;
            assert!(error < 1.1 * step * step / 12.0, "{error} at {bits} bits");
        }
    }

    #[test]
    fn damage_is_not_hidden() {
        for damage in [f32::NAN, f32::INFINITY] {
            let group: Vec<f32> = (0..64).map(|at| if at == 5 { damage } else { at as f32 }).collect();
            assert!(round_trip(&group, 8, Scales::Bf16)[5].is_nan());
        }
    }
}
