//! Layers of bidirectional attention over one tile's patches or an encoder's tokens, however many there are.
//!
//! A large tile's activations fill more than a buffer, so they come in pieces of rows. Each query needs every key, so the
//! keys and values are split the other way, by groups of heads.

use std::ops::Range;

use burn::tensor::{Int, Tensor};
use futures_lite::future::yield_now;
use ocellus_shaders::{
    CacheRows, Cursor, Device, DeviceError, Heads, KeysAndValues, Rotary, RotaryTable, attention, copy_block,
    rotate_and_cache,
};

use crate::block::{Block, DISPATCH_WORK, Extras};

/// The attention of one tile, with the buffers that its layers reuse.
pub struct TileAttention<'a> {
    device: &'a Device,
    heads: Heads,
    patches: usize,
    /// The table, and each piece's positions.
    rotary: Option<(RotaryTable, Vec<Tensor<2, Int>>)>,
    /// The columns of some heads, and all patches' keys and values for them. A tile of one piece needs none.
    groups: Vec<(Range<usize>, Tensor<2>)>,
}

impl<'a> TileAttention<'a> {
    /// `places` has the row and column of each patch of each piece. The first piece is the largest.
    pub fn new(
        device: &'a Device,
        heads: Heads,
        rotary: Option<&Rotary>,
        places: &[&[[usize; 2]]],
    ) -> Result<Self, DeviceError> {
        let patches = places.iter().map(|piece| piece.len()).sum();
        let rotary = rotary.map(|rotary| {
            let cursor = |(index, &[row, column]): (u32, &[usize; 2])| Cursor {
                position: [row as u32, column as u32, 0],
                index,
                ..Cursor::default()
            };
            let upload =
                |piece: &&[[usize; 2]]| Cursor::upload(device, &(0..).zip(*piece).map(cursor).collect::<Vec<_>>());
            let last = places.iter().flat_map(|piece| piece.as_flattened()).max().unwrap_or(&0);
            (RotaryTable::new(device, rotary, last + 1), places.iter().map(upload).collect())
        });
        Ok(Self { rotary, ..Self::unturned(device, heads, patches, places[0].len())? })
    }

    /// For layers without rotary positions, over so many `patches` in pieces of at most `piece`.
    pub fn unturned(device: &'a Device, heads: Heads, patches: usize, piece: usize) -> Result<Self, DeviceError> {
        let mut groups = Vec::new();
        if piece < patches {
            let values = patches as u64 * 2 * heads.width as u64;
            let most = (device.max_weight_buffer() / (values * 4)).min(DISPATCH_WORK / (values * piece as u64));
            let width = most.clamp(1, heads.keys as u64) as usize * heads.width;
            for first in (0..heads.key_width()).step_by(width) {
                let columns = first..heads.key_width().min(first + width);
                groups.push((columns.clone(), device.reserve([patches, 2 * columns.len()])?));
            }
        }
        Ok(Self { device, heads, patches, rotary: None, groups })
    }

    /// Runs one layer over the pieces in place. It pauses often, so that the caller can give up.
    pub async fn run(&mut self, layer: &Block, pieces: &mut [Tensor<2>]) -> Result<(), DeviceError> {
        let (device, width) = (self.device, self.heads.key_width());
        if let [x] = pieces {
            let (queries, source) = self.project(layer, x, 0);
            *x = layer.finish(device, x, &self.attend(&queries, &source, self.heads), Extras::default());
            device.flush();
            yield_now().await;
            return Ok(());
        }

        let (mut all_queries, mut first_row) = (Vec::new(), 0);
        for (index, x) in pieces.iter().enumerate() {
            let (queries, source) = self.project(layer, x, index);
            let ([rows, _], keys) = (x.dims(), source.dims()[1] - 2 * width);
            for (columns, group) in &mut self.groups {
                for (from, to) in [(keys, 0), (keys + width, columns.len())] {
                    copy_block(device, &source, rows, from + columns.start..from + columns.end, group, [first_row, to]);
                }
            }
            device.flush();
            all_queries.push(queries);
            first_row += rows;
        }
        for (x, queries) in pieces.iter_mut().zip(all_queries) {
            let rows = x.dims()[0];
            let mut attended = device.empty([rows, width]);
            for (columns, group) in &self.groups {
                let count = columns.len() / self.heads.width;
                let mut own = device.empty([rows, columns.len()]);
                copy_block(device, &queries, rows, columns.clone(), &mut own, [0, 0]);
                let part = self.attend(&own, group, Heads { queries: count, keys: count, ..self.heads });
                copy_block(device, &part, rows, 0..columns.len(), &mut attended, [0, columns.start]);
                device.flush();
            }
            *x = layer.finish(device, x, &attended, Extras::default());
            device.finish().await?;
            yield_now().await;
        }
        Ok(())
    }

    /// Rows that begin with a piece's queries, and rows that end with its keys and values.
    fn project(&self, layer: &Block, x: &Tensor<2>, piece: usize) -> (Tensor<2>, Tensor<2>) {
        let (device, qkv, rows) = (self.device, layer.project(self.device, x, Extras::default()), x.dims()[0]);
        let Some((table, cursors)) = &self.rotary else { return (qkv.clone(), qkv) };
        let mut source = device.empty([rows, 2 * self.heads.key_width()]);
        (
            rotate_and_cache(device, &qkv, self.heads, table, &cursors[piece], &mut source, CacheRows::plain(rows)),
            source,
        )
    }

    fn attend(&self, queries: &Tensor<2>, tensor: &Tensor<2>, heads: Heads) -> Tensor<2> {
        attention(self.device, queries, KeysAndValues { tensor, rows: 0..self.patches, causal_window: None }, heads)
    }
}
