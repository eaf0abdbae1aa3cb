//! The keys and values of past tokens.

use burn::tensor::Tensor;
use ocellus_shaders::{Cursor, Device, DeviceError, RotaryTable, gather_rows};

use super::DecoderSettings;

/// Room for several sequences. Each layer has one buffer, in which each sequence has a run of rows and each row holds a
/// token's keys and then its values. Only cursors say how full it is, so rolling back is moving a cursor back.
pub struct Cache {
    pub(super) layers: Vec<Tensor<2>>,
    pub(super) rotary: RotaryTable,
    pairs: Vec<(f32, usize)>,
    sequences: usize,
    capacity: usize,
}

impl Cache {
    pub(super) fn new(
        device: &Device,
        settings: &DecoderSettings,
        sequences: usize,
        capacity: usize,
    ) -> Result<Self, DeviceError> {
        let shape = [sequences * capacity, 2 * settings.heads.key_width()];
        let layers = (0..settings.layers).map(|_| device.reserve(shape)).collect::<Result<_, _>>()?;
        let pairs = settings.rotary_pairs.clone();
        Ok(Self { layers, rotary: RotaryTable::new(device, &pairs, capacity), pairs, sequences, capacity })
    }

    /// The most tokens that a sequence can have.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// The `start` of the cursors of a sequence.
    pub fn start(&self, sequence: usize) -> u32 {
        (sequence * self.capacity) as u32
    }

    /// Raises the capacity and keeps the contents. This replaces the buffers, and moves every start but the first.
    pub fn grow(&mut self, device: &Device, capacity: usize) -> Result<(), DeviceError> {
        assert!(capacity >= self.capacity);
        for layer in &mut self.layers {
            let mut larger = device.reserve([self.sequences * capacity, layer.dims()[1]])?;
            for sequence in 0..self.sequences {
                gather_rows(
                    device,
                    layer,
                    sequence * self.capacity..(sequence + 1) * self.capacity,
                    &mut larger,
                    sequence * capacity,
                );
            }
            *layer = larger;
        }
        self.rotary = RotaryTable::new(device, &self.pairs, capacity);
        self.capacity = capacity;
        Ok(())
    }

    pub(super) fn holds(&self, cursor: &Cursor) -> bool {
        let fits = |place: u32| (place as usize) < self.capacity;
        cursor.start <= self.start(self.sequences - 1) && fits(cursor.index) && cursor.position.into_iter().all(fits)
    }
}
