//! Looking tokens up in a packed table.

use burn::tensor::{Int, Tensor};
use cubecl::prelude::*;

use crate::cpu::Host;
use crate::cursor::{TOKEN, WORDS};
use crate::kernel::{FLAT_GROUP, U4, flat_grid, flat_index, group_of};
use crate::unpack::widen_halves;
use crate::{Cursor, Device, Storage, Weight};

/// Three tokens that take another's row.
#[derive(Clone, Copy, Debug)]
pub struct Aliases {
    /// The tokens.
    pub tokens: [u32; 3],
    /// The row that they take.
    pub row: u32,
}

/// What [`embed`] does around the lookup.
#[derive(Clone, Copy, Debug, Default)]
pub struct Lookup {
    /// Applied to the tokens.
    pub aliases: Option<Aliases>,
    /// Multiplies the rows.
    pub scale: Option<f32>,
}

impl Lookup {
    /// The row that a token takes.
    pub fn row(self, token: u32) -> u32 {
        self.aliases.filter(|aliases| aliases.tokens.contains(&token)).map_or(token, |aliases| aliases.row)
    }
}

/// The table's row for each cursor's token. A token outside the table leaves its row unspecified. Tables have
/// no scales.
pub fn embed(device: &Device, table: &Weight, cursors: &Tensor<2, Int>, lookup: Lookup) -> Tensor<2> {
    let (tokens, width, storage) = (cursors.dims()[0], table.columns(), table.storage);
    assert_ne!(storage, Storage::Fp8);
    if !device.is_gpu() {
        return device.floats(on_cpu(table, cursors, lookup), [tokens, width]);
    }
    let out = device.empty([tokens, width]);
    let Aliases { tokens: [first, second, third], row } = lookup.aliases.unwrap_or(Aliases { tokens: [0; 3], row: 0 });
    for (first_row, piece) in table.pieces() {
        let [rows, row_words] = piece.dims();
        let (words, cursors, output) = (device.bind(piece), device.bind(cursors), device.bind(&out));
        device.launch(flat_grid(tokens * width), move |client, grid| unsafe {
            embed_kernel::launch_unchecked(
                client,
                grid,
                group_of(FLAT_GROUP),
                words,
                cursors,
                output,
                tokens,
                width,
                first_row,
                rows,
                row_words,
                ReplacementLaunch::new(first, second, third, row),
                lookup.scale.unwrap_or(1.0),
                storage,
            )
        });
    }
    out
}

pub(crate) fn definition(table: Tensor<2>, cursors: Tensor<2, Int>, lookup: Lookup) -> Tensor<2> {
    let mut rows: Tensor<1, Int> = cursors.narrow(1, TOKEN, 1).squeeze_dim(1);
    if let Some(Aliases { tokens, row }) = lookup.aliases {
        rows = tokens.into_iter().fold(rows, |rows, token| rows.clone().mask_fill(rows.equal_elem(token), row));
    }
    table.select(0, rows) * lookup.scale.unwrap_or(1.0)
}

fn on_cpu(table: &Weight, cursors: &Tensor<2, Int>, lookup: Lookup) -> Vec<f32> {
    let cursors = Cursor::on_cpu(cursors);
    let mut out = vec![0.0; cursors.len() * table.columns()];
    for (first_row, piece) in table.pieces() {
        let ([rows, row_words], words) = (piece.dims(), Host::words(piece));
        for (cursor, values) in cursors.iter().zip(out.chunks_mut(table.columns())) {
            let row = lookup.row(cursor.token) as usize;
            if (first_row..first_row + rows).contains(&row) {
                table.storage.widen(&words[(row - first_row) * row_words..], values);
                values.iter_mut().for_each(|value| *value *= lookup.scale.unwrap_or(1.0));
            }
        }
    }
    out
}

#[derive(CubeType, CubeLaunch)]
struct Replacement {
    first: u32,
    second: u32,
    third: u32,
    row: u32,
}

#[cube(launch_unchecked)]
fn embed_kernel(
    words: &[u32],
    cursors: &[u32],
    out: &mut [f32],
    tokens: usize,
    width: usize,
    first_row: usize,
    rows: usize,
    row_words: usize,
    aliases: &Replacement,
    scale: f32,
    #[comptime] storage: Storage,
) {
    let index = flat_index();
    if index < tokens * width {
        let id = cursors[index / width * WORDS + TOKEN];
        let is_alias = id == aliases.first || id == aliases.second || id == aliases.third;
        let token = select(is_alias, aliases.row, id) as usize;
        let column = index % width;
        if token >= first_row && token < first_row + rows {
            let start = (token - first_row) * row_words;
            if comptime!(storage == Storage::F32) {
                out[index] = f32::reinterpret(words[start + column]) * scale;
            } else {
                let half = words[start + column / 2] >> (column as u32 % 2 * 16);
                out[index] = widen_halves(U4::new(half), false, storage).extract(0usize) * scale;
            }
        }
    }
}
