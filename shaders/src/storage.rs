//! The types that a weight's values can have, and the layout of a row of each.

use half::slice::HalfFloatSliceExt;

use crate::Affine;

/// How a weight's values are stored. Arithmetic is always `f32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Storage {
    /// bfloat16.
    Bf16,
    /// IEEE half precision.
    F16,
    /// IEEE single precision.
    F32,
    /// Eight bits in the E4M3 format, times a scale for each row.
    Fp8,
    /// Four or eight bits, with a scale and a bias for each group of values.
    Affine(Affine),
}

impl Storage {
    /// Bits a value, beside any scales.
    pub fn bits(self) -> usize {
        match self {
            Self::Bf16 | Self::F16 => 16,
            Self::F32 => 32,
            Self::Fp8 => 8,
            Self::Affine(affine) => affine.bits,
        }
    }

    /// Bytes of a row as [`WeightWriter::append`](crate::WeightWriter::append) takes it: the values, and then any scales.
    pub fn row_bytes(self, columns: usize) -> usize {
        match self {
            Self::Affine(affine) => affine.code_bytes(columns) + 2 * affine.scale_bytes(columns),
            _ => self.bits() / 8 * columns + if self == Self::Fp8 { 4 } else { 0 },
        }
    }

    /// Bytes of a row on the device, where it is whole vectors. The scale of FP8 has one of its own.
    pub fn padded_row_bytes(self, columns: usize) -> usize {
        if let Self::Affine(_) = self {
            return self.row_bytes(columns).next_multiple_of(VECTOR_BYTES);
        }
        let values = (columns.next_multiple_of(BLOCK) * (self.bits() / 8)).next_multiple_of(VECTOR_BYTES);
        values + if self == Self::Fp8 { VECTOR_BYTES } else { 0 }
    }

    /// The values of `rows` of [`Self::row_bytes`] each.
    pub fn to_f32(self, rows: &[u8], columns: usize) -> Vec<f32> {
        let row_bytes = self.row_bytes(columns);
        let mut values = vec![0.0; rows.len() / row_bytes * columns];
        match self {
            Self::Fp8 => {
                for (row, values) in rows.chunks(row_bytes).zip(values.chunks_mut(columns)) {
                    let scale = f32::from_le_bytes(std::array::from_fn(|at| row[columns + at]));
                    values.iter_mut().zip(row).for_each(|(value, &byte)| *value = widen_e4m3(byte) * scale);
                }
            }
            Self::Affine(affine) => {
                let words: Vec<u32> = bytemuck::pod_collect_to_vec(rows);
                let rows = words.chunks(row_bytes / 4).zip(values.chunks_mut(columns));
                rows.for_each(|(words, values)| affine.widen(words, columns, 0, values));
            }
            _ => self.widen(&bytemuck::pod_collect_to_vec(rows), &mut values),
        }
        values
    }

    /// Its format, if it is [`Self::Affine`].
    pub fn affine(self) -> Option<Affine> {
        if let Self::Affine(affine) = self { Some(affine) } else { None }
    }

    /// Fills `values` from the start of a row of `words`.
    #[inline(always)]
    pub(crate) fn widen(self, words: &[u32], values: &mut [f32]) {
        self.widen_part(words, values.len(), 0, values);
    }

    /// Fills `values` from column `first` of a row of `columns`. Those of an affine row are whole groups.
    #[inline(always)]
    pub(crate) fn widen_part(self, words: &[u32], columns: usize, first: usize, values: &mut [f32]) {
        let part = first..first + values.len();
        match self {
            Self::Bf16 => {
                for (value, &half) in values.iter_mut().zip(&bytemuck::cast_slice::<u32, u16>(words)[part]) {
                    *value = f32::from_bits(u32::from(half) << 16);
                }
            }
            Self::F16 => {
                use half::slice::HalfBitsSliceExt;
                bytemuck::cast_slice::<u32, u16>(words)[part]
                    .reinterpret_cast::<half::f16>()
                    .convert_to_f32_slice(values);
            }
            Self::F32 => values.copy_from_slice(bytemuck::cast_slice(&words[part])),
            Self::Affine(affine) => affine.widen(words, columns, first, values),
            Self::Fp8 => {
                let scale = f32::from_bits(words[(self.padded_row_bytes(columns) - VECTOR_BYTES) / 4]);
                for (value, &byte) in values.iter_mut().zip(&bytemuck::cast_slice::<u32, u8>(words)[part]) {
                    *value = widen_e4m3(byte) * scale;
                }
            }
        }
    }
}

#[inline(always)]
fn widen_e4m3(byte: u8) -> f32 {
    let magnitude = u32::from(byte & 0x7f);
    let normal = if magnitude == 0x7f { f32::NAN } else { f32::from_bits((magnitude << 20) + (120 << 23)) };
    let value = if magnitude < 8 { magnitude as f32 / 512.0 } else { normal };
    f32::from_bits(value.to_bits() | u32::from(byte & 0x80) << 24)
}

pub(crate) const VECTOR_BYTES: usize = 16;

/// Kernels read a row in blocks of this many values, so rows are padded with zeros to a multiple of it.
pub(crate) const BLOCK: usize = 8;
