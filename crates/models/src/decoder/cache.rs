//! The keys and values of past tokens.

use std::ops::Range;

use burn::tensor::Tensor;
use ocellus_shaders::{Cursor, Device, DeviceError, RotaryTable, copy_rows, gather_rows};

use super::DecoderSettings;

/// Room for several sequences. Each layer has one buffer, in which each row holds a token's keys and then its values:
/// first the tokens that all sequences share, then a run of rows for each. Only cursors say how full it is, so rolling
/// back is moving a cursor back.
pub struct Cache {
    pub(super) layers: Vec<Tensor<2>>,
    pub(super) rotary: RotaryTable,
    pairs: Vec<(f32, usize)>,
    shape: CacheShape,
}

/// How a cache's rows are divided.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CacheShape {
    /// How many sequences there are.
    pub sequences: usize,
    /// How many tokens all of them begin with. These are stored once, and written through the first sequence.
    pub shared: usize,
    /// The most tokens that a sequence can have, the shared ones included.
    pub capacity: usize,
}

impl CacheShape {
    /// What to add to the index of a sequence's own token to get its row.
    fn start(self, sequence: usize) -> usize {
        sequence * (self.capacity - self.shared)
    }

    fn rows(self) -> usize {
        self.shared + self.start(self.sequences)
    }
}

impl Cache {
    pub(super) fn new(device: &Device, settings: &DecoderSettings, shape: CacheShape) -> Result<Self, DeviceError> {
        let size = [shape.rows(), 2 * settings.heads.key_width()];
        let layers = (0..settings.layers).map(|_| device.reserve(size)).collect::<Result<_, _>>()?;
        let pairs = settings.rotary_pairs.clone();
        Ok(Self { layers, rotary: RotaryTable::new(device, &pairs, shape.capacity), pairs, shape })
    }

    /// How its rows are divided.
    pub fn shape(&self) -> CacheShape {
        self.shape
    }

    /// The `start` of the cursors of a sequence.
    pub fn start(&self, sequence: usize) -> u32 {
        self.shape.start(sequence) as u32
    }

    /// Raises the capacity and keeps the contents. This replaces the buffers, and moves every start but the first.
    pub fn grow(&mut self, device: &Device, capacity: usize) -> Result<(), DeviceError> {
        let (old, new) = (self.shape, CacheShape { capacity, ..self.shape });
        assert!(new.capacity >= old.capacity);
        let own_rows = |sequence| {
            let first = if sequence == 0 { 0 } else { old.shared };
            (old.start(sequence) + first..old.start(sequence) + old.capacity, new.start(sequence) + first)
        };
        self.replace(device, new, &(0..old.sequences).map(own_rows).collect::<Vec<_>>())
    }

    /// Divides the cache anew, keeping only the first `kept` tokens of the first sequence.
    pub fn reshape(&mut self, device: &Device, shape: CacheShape, kept: usize) -> Result<(), DeviceError> {
        assert!(kept <= shape.capacity.min(self.shape.capacity));
        if (shape.rows(), shape.capacity) == (self.shape.rows(), self.shape.capacity) {
            self.shape = shape;
            return Ok(());
        }
        self.replace(device, shape, &[(0..kept, 0)])
    }

    /// Copies, for each entry, the tokens in a range from one sequence to another. No sequence both gives and takes.
    pub fn copy(&mut self, device: &Device, copies: impl IntoIterator<Item = ([usize; 2], Range<usize>)>) {
        let shape = self.shape;
        let rows = copies.into_iter().flat_map(|(sequences, tokens)| {
            assert!(shape.shared <= tokens.start && tokens.end <= shape.capacity);
            tokens.map(move |index| sequences.map(|sequence| shape.start(sequence) + index))
        });
        copy_rows(device, &mut self.layers, &rows.collect::<Vec<_>>());
    }

    /// Moves to new buffers a layer at a time, taking along each run of rows to its new first row.
    fn replace(
        &mut self,
        device: &Device,
        shape: CacheShape,
        runs: &[(Range<usize>, usize)],
    ) -> Result<(), DeviceError> {
        for layer in &mut self.layers {
            let mut new = device.reserve([shape.rows(), layer.dims()[1]])?;
            for (rows, first) in runs {
                gather_rows(device, layer, rows.clone(), &mut new, *first);
            }
            *layer = new;
        }
        self.rotary = RotaryTable::new(device, &self.pairs, shape.capacity);
        self.shape = shape;
        Ok(())
    }

    /// Whether a prefill, which needs its sequence in consecutive rows, can write this token.
    pub(super) fn takes_prefill(&self, cursor: &Cursor) -> bool {
        let CacheShape { sequences, shared, capacity } = self.shape;
        let fits = |place: u32| (place as usize) < capacity;
        let last_start = if shared == 0 { self.start(sequences - 1) } else { 0 };
        cursor.start <= last_start && fits(cursor.index) && cursor.position.into_iter().all(fits)
    }
}
