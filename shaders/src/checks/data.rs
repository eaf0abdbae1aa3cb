//! Seeded inputs for the checks.

use burn::tensor::Tensor;

use crate::{Affine, Device, Norm, Storage, Weight, WeightWriter};

/// Values that can be put on the device under test and on the CPU alike.
#[derive(Clone)]
pub struct Data<const D: usize> {
    pub values: Vec<f32>,
    pub shape: [usize; D],
}

impl<const D: usize> Data<D> {
    /// Spread evenly between `-reach` and `reach`.
    pub fn random(seed: u64, shape: [usize; D], reach: f32) -> Self {
        let mut state = seed.wrapping_add(shape.iter().sum::<usize>() as u64 * 977);
        let next = |_| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            ((state >> 40) as f32 / (1 << 23) as f32 - 1.0) * reach
        };
        Self { values: (0..shape.iter().product()).map(next).collect(), shape }
    }

    pub fn on(&self, device: &Device) -> Tensor<D> {
        device.floats(self.values.clone(), self.shape)
    }
}

impl Data<2> {
    /// Replaces the values with ones that `storage` holds, and packs them, in slices that do not line up with the weight's pieces.
    pub fn pack(&mut self, device: &Device, storage: Storage) -> Weight {
        let mut bytes = Vec::new();
        let [rows, columns] = self.shape;
        for (index, value) in self.values.iter_mut().enumerate() {
            match storage {
                Storage::Affine(_) => break,
                // Every finite code occurs, subnormals included, and each row has a scale of its own.
                Storage::Fp8 => {
                    let code = (value.to_bits() >> 5) % 254;
                    let (sign, exponent, mantissa) = (code / 127, code % 127 / 8, code % 127 % 8);
                    let scale = (1 + index / columns % 5) as f32 / 2048.0;
                    let significand = if exponent == 0 { mantissa } else { 8 + mantissa };
                    let magnitude = significand as f32 * 2f32.powi(exponent.max(1) as i32 - 10);
                    *value = if sign == 1 { -magnitude * scale } else { magnitude * scale };
                    bytes.push((sign << 7 | exponent << 3 | mantissa) as u8);
                    if (index + 1) % columns == 0 {
                        bytes.extend(scale.to_le_bytes());
                    }
                }
                Storage::Bf16 => {
                    let stored = half::bf16::from_f32(*value);
                    bytes.extend(stored.to_le_bytes());
                    *value = stored.to_f32();
                }
                Storage::F16 => {
                    let stored = half::f16::from_f32(*value);
                    bytes.extend(stored.to_le_bytes());
                    *value = stored.to_f32();
                }
                Storage::F32 => bytes.extend(value.to_le_bytes()),
            }
        }
        if let Storage::Affine(affine) = storage {
            self.values.chunks_mut(columns).for_each(|row| pack_affine(row, affine, &mut bytes));
        }
        let mut writer = WeightWriter::new(device, rows, columns, storage);
        bytes.chunks(27 * storage.row_bytes(columns)).for_each(|slice| writer.append(slice));
        writer.finish()
    }
}

/// Every code occurs, and scales of both signs.
fn pack_affine(row: &mut [f32], affine: Affine, bytes: &mut Vec<u8>) {
    let (mut codes, mut pairs, levels) = (Vec::new(), Vec::new(), 1u32 << affine.bits);
    for group in row.chunks_mut(affine.group) {
        let [scale, bias] = [group[0] / levels as f32, group[1]].map(|number| affine.scales.round(number));
        [scale, bias].into_iter().for_each(|number| affine.scales.write(number, &mut pairs));
        for value in group {
            let code = (value.to_bits() >> 9) % levels;
            *value = code as f32 * scale + bias;
            codes.push(code as u8);
        }
    }
    bytes.extend(codes.chunks(8 / affine.bits).map(|codes| codes.iter().rev().fold(0, |byte, code| byte << 4 | code)));
    bytes.extend(pairs);
}

pub fn norm(device: &Device, width: usize, centred: bool) -> Norm {
    let shift = centred.then(|| Data::random(12, [width], 1.0).on(device));
    Norm { gain: Data::random(11, [width], 2.0).on(device), shift, epsilon: 0.01 }
}
