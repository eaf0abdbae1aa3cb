//! A weight matrix as the device holds it. Its storage type and its splitting over buffers stop here.

use burn::module::Module;
use burn::tensor::{Int, Tensor};

use crate::storage::VECTOR_BYTES;
use crate::{Device, Storage};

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
                    let (values, scale) = from.split_at(stored_row - if storage == Storage::Fp8 { 4 } else { 0 });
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
