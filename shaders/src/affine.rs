//! Weights of four or eight bits in MLX's affine format: a value is its code times its group's scale, plus its bias.
//!
//! A row is its codes, the first in the lowest bits, and then each group's scale and bias.

use half::{bf16, f16};

/// The floating-point type of scales and biases.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Scales {
    Bf16,
    F16,
    F32,
}

/// How the rows of a weight are quantised. Their width is a multiple of the group's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Affine {
    /// Four or eight.
    pub bits: usize,
    /// The values that share a scale and a bias: a multiple of 32.
    pub group: usize,
    /// The type of those two.
    pub scales: Scales,
}

impl Scales {
    /// Bytes a number.
    pub fn size(self) -> usize {
        if self == Self::F32 { 4 } else { 2 }
    }

    /// The nearest number of this type.
    pub fn round(self, value: f32) -> f32 {
        match self {
            Self::Bf16 => bf16::from_f32(value).to_f32(),
            Self::F16 => f16::from_f32(value).to_f32(),
            Self::F32 => value,
        }
    }

    /// Appends a number in little-endian order.
    pub fn write(self, value: f32, out: &mut Vec<u8>) {
        match self {
            Self::Bf16 => out.extend(bf16::from_f32(value).to_le_bytes()),
            Self::F16 => out.extend(f16::from_f32(value).to_le_bytes()),
            Self::F32 => out.extend(value.to_le_bytes()),
        }
    }

    #[inline(always)]
    fn read(self, bytes: &[u8]) -> f32 {
        match self {
            Self::Bf16 => f32::from_bits(u32::from(u16::from_le_bytes([bytes[0], bytes[1]])) << 16),
            Self::F16 => f16::from_le_bytes([bytes[0], bytes[1]]).to_f32(),
            Self::F32 => f32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]),
        }
    }
}

impl Affine {
    /// The bytes of a row's codes.
    pub fn code_bytes(self, columns: usize) -> usize {
        columns / 8 * self.bits
    }

    /// The bytes of its scales, and those of its biases.
    pub fn scale_bytes(self, columns: usize) -> usize {
        columns / self.group * self.scales.size()
    }

    /// The format that holds the rows of both without loss.
    pub fn widest(self, other: Self) -> Self {
        let scales = if self.scales == other.scales { self.scales } else { Scales::F32 };
        let group = if self.group.max(other.group).is_multiple_of(self.group.min(other.group)) {
            self.group.min(other.group)
        } else {
            32
        };
        Self { bits: self.bits.max(other.bits), group, scales }
    }

    /// Rows of this format in a `wider` one.
    pub fn convert(self, rows: &[u8], columns: usize, wider: Self) -> Vec<u8> {
        let (size, mut out) = (self.scales.size(), Vec::new());
        for row in rows.chunks(self.code_bytes(columns) + 2 * self.scale_bytes(columns)) {
            let (codes, pairs) = row.split_at(self.code_bytes(columns));
            match wider.bits == self.bits {
                true => out.extend(codes),
                false => out.extend(codes.iter().flat_map(|byte| [byte & 15, byte >> 4])),
            }
            for pair in pairs.chunks(2 * size).flat_map(|pair| std::iter::repeat_n(pair, self.group / wider.group)) {
                pair.chunks(size).for_each(|number| wider.scales.write(self.scales.read(number), &mut out));
            }
        }
        out
    }

    /// Fills `values`, which are whole groups, from column `first` of a row of `columns`.
    #[inline(always)]
    pub(crate) fn widen(self, words: &[u32], columns: usize, first: usize, values: &mut [f32]) {
        let ((codes, pairs), size) = (words.split_at(self.code_bytes(columns) / 4), self.scales.size());
        let codes = &codes[self.code_bytes(first) / 4..];
        let pairs = bytemuck::cast_slice::<u32, u8>(pairs)[2 * self.scale_bytes(first)..].chunks_exact(2 * size);
        let groups = values.chunks_exact_mut(self.group).zip(codes.chunks_exact(self.group * self.bits / 32));
        for ((values, codes), pair) in groups.zip(pairs) {
            let (scale, bias) = (self.scales.read(pair), self.scales.read(&pair[size..]));
            if self.bits == 8 {
                let runs = bytemuck::cast_slice::<u32, u8>(codes).as_chunks::<32>().0;
                for (values, codes) in values.as_chunks_mut::<32>().0.iter_mut().zip(runs) {
                    *values = std::array::from_fn(|at| f32::from(codes[at]) * scale + bias);
                }
            } else {
                for (values, words) in values.as_chunks_mut::<32>().0.iter_mut().zip(codes.as_chunks::<4>().0) {
                    let code = |at: usize| (words[at / 8] >> (at % 8 * 4) & 15) as i32;
                    *values = std::array::from_fn(|at| code(at) as f32 * scale + bias);
                }
            }
        }
    }
}
