//! A weight matrix as the device holds it. Its storage type and its splitting over buffers stop here.

use burn::module::Module;
use burn::tensor::{Int, Tensor};
use half::slice::HalfFloatSliceExt;

use crate::Device;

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
}

impl Storage {
    /// Bytes a value.
    pub fn size(self) -> usize {
        match self {
            Self::Bf16 | Self::F16 => 2,
            Self::F32 => 4,
            Self::Fp8 => 1,
        }
    }

    /// Bytes of a row as [`WeightWriter::append`] takes it: the values and then, if it has one, the scale as an `f32`.
    pub fn row_bytes(self, columns: usize) -> usize {
        columns * self.size() + if self == Self::Fp8 { 4 } else { 0 }
    }

    /// Bytes of a row on the device, where a scale has a vector of its own after the padded values.
    fn padded_row_bytes(self, columns: usize) -> usize {
        let values = (columns.next_multiple_of(BLOCK) * self.size()).next_multiple_of(VECTOR_BYTES);
        values + if self == Self::Fp8 { VECTOR_BYTES } else { 0 }
    }

    /// Converts little-endian stored values, without any scale.
    pub fn to_f32(self, bytes: &[u8]) -> Vec<f32> {
        if self == Self::Fp8 {
            return bytes.iter().copied().map(widen_e4m3).collect();
        }
        let mut values = vec![0.0; bytes.len() / self.size()];
        self.widen(&bytemuck::pod_collect_to_vec(bytes), &mut values);
        values
    }

    /// Fills `values` from the start of a row of `words`.
    #[inline(always)]
    pub(crate) fn widen(self, words: &[u32], values: &mut [f32]) {
        let count = values.len();
        match self {
            Self::Bf16 => {
                for (value, &half) in values.iter_mut().zip(bytemuck::cast_slice::<u32, u16>(words)) {
                    *value = f32::from_bits(u32::from(half) << 16);
                }
            }
            Self::F16 => {
                use half::slice::HalfBitsSliceExt;
                bytemuck::cast_slice::<u32, u16>(words)[..count]
                    .reinterpret_cast::<half::f16>()
                    .convert_to_f32_slice(values);
            }
            Self::F32 => values.copy_from_slice(bytemuck::cast_slice(&words[..count])),
            Self::Fp8 => {
                let scale = f32::from_bits(words[words.len() - VECTOR_BYTES / 4]);
                for (value, &byte) in values.iter_mut().zip(bytemuck::cast_slice::<u32, u8>(words)) {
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

const VECTOR_BYTES: usize = 16;

/// Kernels read a row in blocks of this many values, so rows are padded with zeros to a multiple of it.
pub(crate) const BLOCK: usize = 8;

/// A matrix with one row an output, packed as the checkpoint stores it.
#[derive(Module, Debug)]
pub struct Weight {
    /// Runs of whole rows in 32-bit words, each within one buffer. All but the last have a multiple of four rows.
    pub(crate) pieces: Vec<Tensor<2, Int>>,
    #[module(skip)]
    pub(crate) storage: Storage,
    rows: usize,
    columns: usize,
}

impl Weight {
    /// Outputs of a linear layer, or entries of an embedding.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Values in a row.
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// How its values are stored.
    pub fn storage(&self) -> Storage {
        self.storage
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> u64 {
        self.pieces.iter().map(|piece| piece.shape().num_elements() as u64 * 4).sum()
    }

    /// Each piece with the index of its first row.
    pub(crate) fn pieces(&self) -> impl Iterator<Item = (usize, &Tensor<2, Int>)> {
        let rows = self.pieces[0].dims()[0];
        self.pieces.iter().enumerate().map(move |(index, piece)| (index * rows, piece))
    }
}

/// Builds a [`Weight`] from slices of rows, so that the host never holds more than a slice on its way to a GPU.
pub struct WeightWriter {
    device: Device,
    weight: Weight,
    piece_rows: usize,
    written: usize,
    /// The CPU's piece in the making.
    host: Vec<u32>,
}

impl WeightWriter {
    /// Starts a matrix that is not empty.
    pub fn new(device: &Device, rows: usize, columns: usize, storage: Storage) -> Self {
        // The finest product has 16 rows a workgroup, and a grid has at most 65,535 workgroups a dimension.
        const MAX_ROWS: u64 = 1 << 19;
        let row_bytes = storage.padded_row_bytes(columns);
        let piece_rows = (device.max_weight_buffer() / row_bytes as u64).clamp(4, MAX_ROWS) as usize / 4 * 4;
        let weight = Weight { pieces: Vec::new(), storage, rows, columns };
        Self { device: device.clone(), weight, piece_rows, written: 0, host: Vec::new() }
    }

    /// Appends whole rows of [`Storage::row_bytes`] each.
    pub fn append(&mut self, mut stored: &[u8]) {
        let Weight { rows, columns, storage, .. } = self.weight;
        let (stored_row, padded_row) = (storage.row_bytes(columns), storage.padded_row_bytes(columns));
        assert!(stored.len().is_multiple_of(stored_row) && self.written + stored.len() / stored_row <= rows);
        while !stored.is_empty() {
            let filled = self.written % self.piece_rows;
            let shape = [self.piece_rows.min(rows - (self.written - filled)), padded_row / 4];
            let count = (shape[0] - filled).min(stored.len() / stored_row);
            let (slice, rest) = stored.split_at(count * stored_row);
            let pad_into = |padded: &mut [u8]| {
                for (to, from) in padded.chunks_mut(padded_row).zip(slice.chunks(stored_row)) {
                    let (values, scale) = from.split_at(columns * storage.size());
                    to[..values.len()].copy_from_slice(values);
                    to[padded_row - VECTOR_BYTES..][..scale.len()].copy_from_slice(scale);
                }
            };

            if self.device.is_gpu() {
                if filled == 0 {
                    self.weight.pieces.push(self.device.reserve_words(shape));
                }
                let mut padded = vec![0; count * padded_row];
                pad_into(&mut padded);
                self.device.write_words(
                    &self.weight.pieces[self.written / self.piece_rows],
                    filled * padded_row,
                    padded,
                );
            } else {
                if filled == 0 {
                    self.host = vec![0; shape[0] * shape[1]];
                }
                pad_into(bytemuck::cast_slice_mut(&mut self.host[filled * shape[1]..]));
                if filled + count == shape[0] {
                    self.weight.pieces.push(self.device.words(std::mem::take(&mut self.host), shape));
                }
            }
            self.written += count;
            stored = rest;
        }
    }

    /// Returns the matrix, all of whose rows must have been appended.
    pub fn finish(self) -> Weight {
        assert_eq!(self.written, self.weight.rows);
        self.weight
    }
}
