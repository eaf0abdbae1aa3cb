//! The matrix product for real GPUs: a workgroup stages tiles of both operands in its memory, and each invocation keeps
//! a block of the output in registers.

use cubecl::prelude::*;

use super::Product;
use super::epilogue::{Epilogue, Extent, finish};
use crate::kernel::{F4, U4, group_of, load4};
use crate::storage::BLOCK;
use crate::unpack::{load_block, scale_sums};
use crate::{Device, Storage};

/// A workgroup's output is `TOKENS` by `4 * QUADS`; an invocation's is `OWN_TOKENS` by 4.
pub const TOKENS: usize = 64;
const QUADS: usize = 16;
const OWN_TOKENS: usize = 8;
const GROUP: usize = TOKENS / OWN_TOKENS * QUADS;
/// Columns staged at a time. The two tiles then fill WebGPU's 16 KiB.
const DEPTH: usize = 32;

pub fn launch(device: &Device, product: Product) {
    let Product { x, words, bias, other, out, extent, storage, epilogue } = product;
    device.launch([extent.rows.div_ceil(QUADS * 4), extent.tokens.div_ceil(TOKENS), 1], move |client, grid| unsafe {
        tiled_product::launch_unchecked(
            client,
            grid,
            group_of(GROUP),
            extent.vector_size(),
            x,
            words,
            bias,
            other,
            out,
            extent.arg(),
            storage,
            epilogue,
        )
    });
}

#[cube(launch_unchecked)]
fn tiled_product<N: Size>(
    x: &[Vector<f32, N>],
    words: &[U4],
    bias: &[f32],
    other: &[f32],
    out: &mut [f32],
    extent: &Extent,
    #[comptime] storage: Storage,
    #[comptime] epilogue: Epilogue,
) {
    let vectors = comptime!(DEPTH / 4);
    let staged_blocks = comptime!(DEPTH / BLOCK);
    // By token, then four columns; and by column, then four rows.
    let mut inputs = Shared::<[F4]>::new_slice(comptime!(TOKENS * vectors));
    let mut weights = Shared::<[F4]>::new_slice(comptime!(DEPTH * QUADS));

    let unit = UNIT_POS as usize;
    let own_quad = unit % QUADS;
    let own_token = unit / QUADS * OWN_TOKENS;
    let first_row = CUBE_POS_X as usize * QUADS * 4;
    let first_token = CUBE_POS_Y as usize * TOKENS;
    let blocks = extent.width.div_ceil(BLOCK);

    let mut sums = Array::<F4>::new(OWN_TOKENS);
    #[unroll]
    for token in 0..OWN_TOKENS {
        sums[token] = F4::new(0.0f32);
    }

    for first_block in range_stepped(0usize, blocks, staged_blocks) {
        #[unroll]
        for turn in 0..comptime!(TOKENS * vectors / GROUP) {
            let slot = turn * GROUP + unit;
            let column = first_block * BLOCK + slot % vectors * 4;
            let mut values = F4::new(0.0f32);
            if column < extent.width {
                values =
                    load4(x, min(first_token + slot / vectors, extent.tokens - 1) * extent.width, column, extent.width);
            }
            inputs[slot] = values;
        }
        if unit < QUADS * staged_blocks {
            let quad = unit / staged_blocks;
            let block = unit % staged_blocks;
            // Blocks past the last repeat it, and meet inputs of zero.
            let columns = load_block(
                words,
                first_row + quad * 4,
                extent.rows,
                min(first_block + block, blocks - 1),
                blocks,
                storage,
            );
            #[unroll]
            for column in 0..BLOCK {
                weights[(block * BLOCK + column) * QUADS + quad] = columns[column];
            }
        }
        sync_cube();

        for vector in 0..vectors {
            let mut columns = Array::<F4>::new(4usize);
            #[unroll]
            for i in 0..4usize {
                columns[i] = weights[(vector * 4 + i) * QUADS + own_quad];
            }
            #[unroll]
            for token in 0..OWN_TOKENS {
                let values = inputs[(own_token + token) * vectors + vector];
                #[unroll]
                for i in 0..4usize {
                    sums[token] = fma(columns[i], F4::new(values.extract(i)), sums[token]);
                }
            }
        }
        sync_cube();
    }

    #[unroll]
    for token in 0..OWN_TOKENS {
        finish(
            scale_sums(sums[token], words, first_row + own_quad * 4, extent.rows, blocks, storage),
            first_token + own_token + token,
            first_row + own_quad * 4,
            bias,
            other,
            out,
            extent,
            epilogue,
        );
    }
}
