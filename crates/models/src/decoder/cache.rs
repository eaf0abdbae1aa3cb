//! The keys and values of past tokens.

use std::ops::Range;

use burn::tensor::Tensor;
use ocellus_shaders::{CacheRows, Cursor, Device, DeviceError, RotaryTable, copy_rows, gather_rows};

use super::DecoderSettings;

/// How many rows move to a new buffer at once.
const ROWS_A_SUBMISSION: usize = 4096;

/// Room for several sequences. Each layer that makes keys has one buffer, in which each row holds a token's keys and then its values. A
/// layer with a sliding window keeps only a ring of the last tokens. Only cursors say how full a cache is, so rolling back
/// is moving a cursor back.
pub struct Cache {
    layers: Vec<Tensor<2>>,
    /// In an encoder-decoder, each layer's keys and values for the source. All sequences share them.
    pub(super) source: Vec<Tensor<2>>,
    /// For the layers without the window, and for those with it.
    rotary: [RotaryTable; 2],
    settings: DecoderSettings,
    shape: CacheShape,
    /// The rings have dropped the tokens before this one, of those that [`Self::reshape`] could keep.
    oldest: usize,
}

/// What a cache is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CacheShape {
    /// How many sequences there are.
    pub sequences: usize,
    /// How many tokens all of them begin with. These are stored once.
    pub shared: usize,
    /// The most tokens that a sequence can have, the shared ones included.
    pub capacity: usize,
    /// The sequences are past the decoder's [`rope_switch`](super::Decoder::rope_switch).
    pub long: bool,
    /// The decoder's [`adapter`](super::Decoder::adapter) that they run under.
    pub adapter: Option<usize>,
}

/// How much the largest layer of a cache can hold.
#[derive(Clone, Copy, Debug)]
pub struct CacheLimit {
    /// The rows of a buffer.
    pub rows: usize,
    /// The most rows that a run of tokens takes, however long; `usize::MAX` unless every layer has a window.
    pub ring: usize,
}

impl CacheLimit {
    /// How many tokens each of so many sequences can have after the `shared` ones.
    pub fn room(self, shared: usize, sequences: usize) -> usize {
        let own = self.rows.saturating_sub(shared.min(self.ring)) / sequences;
        if own >= self.ring { usize::MAX } else { own }
    }
}

impl DecoderSettings {
    fn layout(&self, shape: CacheShape, windowed: bool) -> CacheRows {
        let (ring, window) = if windowed { (self.ring(), self.window) } else { (usize::MAX, usize::MAX) };
        CacheRows {
            common: shape.shared,
            common_rows: shape.shared.min(ring),
            own_rows: (shape.capacity - shape.shared).clamp(1, ring),
            window: shape.capacity.min(window),
        }
    }

    fn reserve(&self, device: &Device, shape: CacheShape, windowed: bool) -> Result<Tensor<2>, DeviceError> {
        device.reserve([self.layout(shape, windowed).count(shape.sequences), 2 * self.heads(windowed).key_width()])
    }

    fn tables(&self, device: &Device, shape: CacheShape) -> [RotaryTable; 2] {
        let table = |windowed| {
            let long = self.rope(windowed).long.as_ref().filter(|_| shape.long);
            RotaryTable::new(device, long.map_or(&self.rope(windowed).short, |(_, rotary)| rotary), shape.capacity)
        };
        let full = table(false);
        [full.clone(), if self.full.is_some() { table(true) } else { full }]
    }
}

impl Cache {
    pub(super) fn new(device: &Device, settings: &DecoderSettings, shape: CacheShape) -> Result<Self, DeviceError> {
        let layers = settings.windowed[..settings.cache_owners()]
            .iter()
            .map(|&windowed| settings.reserve(device, shape, windowed));
        let layers = layers.collect::<Result<_, _>>()?;
        Ok(Self {
            layers,
            source: Vec::new(),
            rotary: settings.tables(device, shape),
            settings: settings.clone(),
            shape,
            oldest: 0,
        })
    }

    /// What it is for.
    pub fn shape(&self) -> CacheShape {
        self.shape
    }

    /// Moves it out, and leaves one with no buffers, which must be replaced before it is used.
    pub fn take(&mut self) -> Self {
        let (layers, source) = (std::mem::take(&mut self.layers), std::mem::take(&mut self.source));
        Self { layers, source, rotary: self.rotary.clone(), settings: self.settings.clone(), ..*self }
    }

    /// The memory that its keys and values take.
    pub fn bytes(&self) -> u64 {
        self.layers.iter().chain(&self.source).map(|layer| layer.shape().num_elements() as u64 * 4).sum()
    }

    /// Takes note that a sequence is being written up to this length, which may push old tokens out of the rings.
    pub fn reach(&mut self, length: usize) {
        let length = if self.shape.shared > 0 { length.min(self.shape.shared) } else { length };
        self.oldest = self.oldest.max(length.saturating_sub(self.settings.ring()));
    }

    /// Raises the capacity and keeps the contents. This replaces the buffers.
    pub fn grow(&mut self, device: &Device, capacity: usize) -> Result<(), DeviceError> {
        let CacheShape { sequences, shared, .. } = self.shape;
        assert!(capacity >= self.shape.capacity);
        self.replace(device, CacheShape { capacity, ..self.shape }, |old, _| {
            let own = (0..sequences).map(|sequence| (sequence, shared..capacity.min(shared + old.own_rows)));
            own.chain([(0, shared - old.common_rows..shared)]).collect()
        })
    }

    /// Makes it a cache for `shape`, keeping the first `wanted` tokens of the first sequence if they can be continued.
    /// Returns how many it has kept: none if a ring has dropped what the next token sees, or the frequencies or the
    /// adapter change.
    pub fn reshape(&mut self, device: &Device, shape: CacheShape, wanted: usize) -> Result<usize, DeviceError> {
        assert!(wanted <= shape.capacity.min(self.shape.capacity));
        let usable = (shape.long, shape.adapter) == (self.shape.long, self.shape.adapter)
            && (wanted + 1).saturating_sub(self.settings.window) >= self.oldest;
        let kept = if usable { wanted } else { 0 };
        self.oldest = self.oldest.min(kept);
        if shape != self.shape {
            let oldest = self.oldest;
            self.replace(device, shape, |_, windowed| vec![(0, if windowed { oldest } else { 0 }..kept)])?;
        }
        Ok(kept)
    }

    /// Copies, for each entry, the tokens in a range from one sequence to another. No sequence both gives and takes.
    pub fn copy(&mut self, device: &Device, copies: &[([usize; 2], Range<usize>)]) {
        assert!(
            copies.iter().all(|(_, tokens)| self.shape.shared <= tokens.start && tokens.end <= self.shape.capacity)
        );
        for windowed in [false, true] {
            let layout = self.settings.layout(self.shape, windowed);
            let pairs = copies.iter().flat_map(|(sequences, tokens)| {
                let held = tokens.start.max(tokens.end.saturating_sub(layout.own_rows))..tokens.end;
                held.map(move |index| sequences.map(|sequence| layout.row(sequence, index)))
            });
            let layers = self.layers.iter_mut().zip(&self.settings.windowed).filter(|(_, kind)| **kind == windowed);
            copy_rows(device, layers.map(|(layer, _)| layer).collect(), &pairs.collect::<Vec<_>>());
        }
    }

    /// Moves to new buffers a layer at a time, taking along the tokens that `kept` lists by sequence for a layer's old
    /// layout and kind. A ring that stays as it is keeps its buffer.
    fn replace(
        &mut self,
        device: &Device,
        shape: CacheShape,
        kept: impl Fn(CacheRows, bool) -> Vec<(usize, Range<usize>)>,
    ) -> Result<(), DeviceError> {
        for (layer, &windowed) in self.layers.iter_mut().zip(&self.settings.windowed) {
            let [old, new] = [self.shape, shape].map(|shape| self.settings.layout(shape, windowed));
            if (old, self.shape.sequences) == (new, shape.sequences) {
                continue;
            }
            let mut buffer = self.settings.reserve(device, shape, windowed)?;
            let moves: Vec<[usize; 2]> = kept(old, windowed)
                .into_iter()
                .flat_map(|(sequence, tokens)| {
                    tokens.map(move |index| [old, new].map(|rows| rows.row(sequence, index)))
                })
                .collect();
            for piece in moves.chunks(ROWS_A_SUBMISSION) {
                for run in piece.chunk_by(|one, next| one[1] + 1 == next[1]) {
                    gather_rows(device, layer, run.iter().map(|[from, _]| *from), &mut buffer, run[0][1]);
                }
                device.flush();
            }
            *layer = buffer;
        }
        self.rotary = self.settings.tables(device, shape);
        self.shape = shape;
        Ok(())
    }

    /// The buffer that a layer attends to, the table that turns its heads, and where the buffer keeps each token.
    pub(super) fn for_layer(&mut self, layer: usize) -> (&mut Tensor<2>, &RotaryTable, CacheRows) {
        let windowed = self.settings.windowed[layer];
        let owners = &self.settings.windowed[..self.layers.len().min(layer + 1)];
        let owner = owners.iter().rposition(|&kind| kind == windowed).expect("each kind of layer has a cache");
        (&mut self.layers[owner], &self.rotary[usize::from(windowed)], self.settings.layout(self.shape, windowed))
    }

    pub(super) fn holds(&self, cursor: &Cursor) -> bool {
        let fits = |place: u32| (place as usize) < self.shape.capacity;
        (cursor.sequence as usize) < self.shape.sequences && fits(cursor.index) && cursor.position.into_iter().all(fits)
    }
}

#[cfg(test)]
mod tests {
    use super::CacheLimit;

    #[test]
    fn rings_are_endless_only_where_all_of_them_fit() {
        let limit = CacheLimit { rows: 5461, ring: 2559 };
        assert_eq!([limit.room(0, 1), limit.room(10, 2)], [usize::MAX; 2]);
        assert_eq!([limit.room(2600, 4), limit.room(10, 12)], [725, 454]);
        assert_eq!(CacheLimit { ring: usize::MAX, ..limit }.room(2600, 4), 715);
    }
}
