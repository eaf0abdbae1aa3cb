//! Looking tokens up in a packed table.

use burn::tensor::{Int, Tensor};
use cubecl::prelude::*;

use crate::cpu::Host;
use crate::cursor::{TOKEN, WORDS};
use crate::kernel::{FLAT_GROUP, U4, flat_grid, flat_index, group_of};
use crate::unpack::widen_halves;
use crate::{Cursor, Device, Storage, Weight};

/// The table's row for each cursor's token. A token outside the table leaves its row unspecified. Tables have
/// no scales.
pub fn embed(device: &Device, table: &Weight, cursors: &Tensor<2, Int>) -> Tensor<2> {
    let (tokens, width, storage) = (cursors.dims()[0], table.columns(), table.storage);
    assert_ne!(storage, Storage::Fp8);
    if !device.is_gpu() {
        return device.floats(on_cpu(table, cursors), [tokens, width]);
    }
    let out = device.empty([tokens, width]);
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
                storage,
            )
        });
    }
    out
}

pub(crate) fn definition(table: Tensor<2>, cursors: Tensor<2, Int>) -> Tensor<2> {
    table.select(0, cursors.narrow(1, TOKEN, 1).squeeze_dim(1))
}

fn on_cpu(table: &Weight, cursors: &Tensor<2, Int>) -> Vec<f32> {
    let cursors = Cursor::on_cpu(cursors);
    let mut out = vec![0.0; cursors.len() * table.columns()];
    for (first_row, piece) in table.pieces() {
        let ([rows, row_words], words) = (piece.dims(), Host::words(piece));
        for (cursor, values) in cursors.iter().zip(out.chunks_mut(table.columns())) {
            if (first_row..first_row + rows).contains(&(cursor.token as usize)) {
                table.storage.widen(&words[(cursor.token as usize - first_row) * row_words..], values);
            }
        }
    }
    out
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
    #[comptime] storage: Storage,
) {
    let index = flat_index();
    if index < tokens * width {
        let token = cursors[index / width * WORDS + TOKEN] as usize;
        let column = index % width;
        if token >= first_row && token < first_row + rows {
            let start = (token - first_row) * row_words;
            if comptime!(storage == Storage::F32) {
                out[index] = f32::reinterpret(words[start + column]);
            } else {
                let half = words[start + column / 2] >> (column as u32 % 2 * 16);
                out[index] = widen_halves(U4::new(half), false, storage).extract(0usize);
            }
        }
    }
}
