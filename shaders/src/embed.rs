//! Looking tokens, or their positions, up in a packed table.

use burn::tensor::{Int, Tensor};
use cubecl::prelude::*;

use crate::cpu::Host;
use crate::cursor::{POSITION, TOKEN, WORDS};
use crate::device::Work;
use crate::kernel::{FLAT_GROUP, U4, flat_grid, flat_index, group_of};
use crate::unpack::widen_halves;
use crate::unpack_affine::affine_value;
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

/// The table's row for each cursor's token. A token outside the table leaves its row unspecified. No table is FP8.
pub fn embed(device: &Device, table: &Weight, cursors: &Tensor<2, Int>, lookup: Lookup) -> Tensor<2> {
    let _span = device.span(|| Work::moving("embedding", 2 * cursors.dims()[0] * table.columns()));
    if !device.is_gpu() {
        let rows = Cursor::on_cpu(cursors).into_iter().map(|cursor| lookup.row(cursor.token) as usize);
        return on_cpu(device, table, rows.collect(), lookup.scale.unwrap_or(1.0));
    }
    let out = device.empty([cursors.dims()[0], table.columns()]);
    launch(device, table, cursors, &out, lookup, None);
    out
}

/// Adds to each row of `x` the table's row for its cursor's position. The first position has the row `offset`.
pub fn add_positions(
    device: &Device,
    x: Tensor<2>,
    table: &Weight,
    cursors: &Tensor<2, Int>,
    offset: usize,
) -> Tensor<2> {
    assert_eq!(x.dims(), [cursors.dims()[0], table.columns()]);
    let _span = device.span(|| Work::moving("embedding", 3 * x.shape().num_elements()));
    if !device.is_gpu() {
        let rows = Cursor::on_cpu(cursors).into_iter().map(|cursor| cursor.position[0] as usize + offset);
        return x + on_cpu(device, table, rows.collect(), 1.0);
    }
    launch(device, table, cursors, &x, Lookup::default(), Some(offset));
    x
}

/// With an `offset`, rows go by position and are added to `out`.
fn launch(
    device: &Device,
    table: &Weight,
    cursors: &Tensor<2, Int>,
    out: &Tensor<2>,
    lookup: Lookup,
    offset: Option<usize>,
) {
    let ([tokens, width], storage) = (out.dims(), table.storage);
    assert_ne!(storage, Storage::Fp8);
    let Aliases { tokens: [first, second, third], row } = lookup.aliases.unwrap_or(Aliases { tokens: [0; 3], row: 0 });
    for (first_row, piece) in table.pieces() {
        let [rows, row_words] = piece.dims();
        let (words, cursors, output) = (device.bind(piece), device.bind(cursors), device.bind(out));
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
                offset.unwrap_or(0),
                storage,
                offset.is_some(),
            )
        });
    }
}

pub(crate) fn definition(table: Tensor<2>, cursors: Tensor<2, Int>, lookup: Lookup) -> Tensor<2> {
    let mut rows: Tensor<1, Int> = cursors.narrow(1, TOKEN, 1).squeeze_dim(1);
    if let Some(Aliases { tokens, row }) = lookup.aliases {
        rows = tokens.into_iter().fold(rows, |rows, token| rows.clone().mask_fill(rows.equal_elem(token), row));
    }
    table.select(0, rows) * lookup.scale.unwrap_or(1.0)
}

pub(crate) fn positions_definition(
    x: Tensor<2>,
    table: Tensor<2>,
    cursors: Tensor<2, Int>,
    offset: usize,
) -> Tensor<2> {
    x + table.select(0, cursors.narrow(1, POSITION, 1).squeeze_dim::<1>(1) + offset as u32)
}

fn on_cpu(device: &Device, table: &Weight, wanted: Vec<usize>, scale: f32) -> Tensor<2> {
    assert_ne!(table.storage, Storage::Fp8);
    let mut out = vec![0.0; wanted.len() * table.columns()];
    for (first_row, piece) in table.pieces() {
        let ([rows, row_words], words) = (piece.dims(), Host::words(piece));
        for (row, values) in wanted.iter().zip(out.chunks_mut(table.columns())) {
            if (first_row..first_row + rows).contains(row) {
                table.storage.widen(&words[(row - first_row) * row_words..], values);
                values.iter_mut().for_each(|value| *value *= scale);
            }
        }
    }
    device.floats(out, [wanted.len(), table.columns()])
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
    offset: usize,
    #[comptime] storage: Storage,
    #[comptime] positions: bool,
) {
    let index = flat_index();
    if index < tokens * width {
        let id = cursors[index / width * WORDS + comptime!(if positions { POSITION } else { TOKEN })];
        let is_alias = id == aliases.first || id == aliases.second || id == aliases.third;
        let row = select(is_alias, aliases.row, id) as usize + offset;
        let column = index % width;
        if row >= first_row && row < first_row + rows {
            let start = (row - first_row) * row_words;
            let value = if comptime!(storage == Storage::F32) {
                f32::reinterpret(words[start + column])
            } else if comptime!(storage.affine().is_some()) {
                affine_value(words, start, column, width, comptime!(storage.affine().expect("it is affine")))
            } else {
                let half = words[start + column / 2] >> (column as u32 % 2 * 16);
                widen_halves(U4::new(half), false, storage).extract(0usize)
            };
            if comptime!(positions) {
                out[index] += value;
            } else {
                out[index] = value * scale;
            }
        }
    }
}
