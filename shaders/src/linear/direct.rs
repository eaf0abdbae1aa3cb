//! The product that reads its operands straight from their buffers: the matrix-vector kernel of every device, and the
//! matrix kernel of software ones.

use cubecl::prelude::*;

use super::epilogue::{Epilogue, Extent, finish};
use super::{FEW_TOKENS, Product};
use crate::kernel::{F4, U4, group_of, load4, sum4, team_sum};
use crate::storage::BLOCK;
use crate::unpack::{load_block, scale_sums};
use crate::unpack_affine::{dequantize, load_line, load_span};
use crate::{Device, KernelClass, Storage};

/// A team of `lanes` neighbouring invocations takes four rows for `tokens` tokens, and its members take turns
/// along the rows, so that together they read consecutive words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Tile {
    group: usize,
    lanes: usize,
    tokens: usize,
}

/// With an `epsilon`, the input passes through an RMS norm with that `gain`.
pub fn launch(device: &Device, product: Product, gain: BufferArg, epsilon: Option<f32>) {
    let Product { x, words, bias, other, out, extent, storage, epilogue } = product;
    let few = if extent.tokens == 1 { 1 } else { FEW_TOKENS };
    let tile = match device.class() {
        // A lane takes 32 columns a turn, so with more lanes many would be idle in the last.
        KernelClass::Hardware if storage.bits() == 4 => Tile { group: 64, lanes: 16, tokens: few },
        KernelClass::Hardware => Tile { group: 128, lanes: 32, tokens: few },
        KernelClass::Software => {
            Tile { group: 16, lanes: 1, tokens: if extent.tokens <= FEW_TOKENS { few } else { 16 } }
        }
    };
    let rows_per_group = tile.group / tile.lanes * 4;
    let grid = [extent.rows.div_ceil(rows_per_group), extent.tokens.div_ceil(tile.tokens), 1];
    device.launch(grid, move |client, grid| unsafe {
        direct_product::launch_unchecked(
            client,
            grid,
            group_of(tile.group),
            extent.vector_size(),
            x,
            gain,
            words,
            bias,
            other,
            out,
            extent.arg(),
            epsilon.unwrap_or_default(),
            epsilon.is_some(),
            storage,
            tile,
            epilogue,
        )
    });
}

#[cube(launch_unchecked)]
fn direct_product<N: Size>(
    x: &[Vector<f32, N>],
    gain: &[Vector<f32, N>],
    words: &[U4],
    bias: &[f32],
    other: &[f32],
    out: &mut [f32],
    extent: &Extent,
    epsilon: f32,
    #[comptime] normed: bool,
    #[comptime] storage: Storage,
    #[comptime] tile: Tile,
    #[comptime] epilogue: Epilogue,
) {
    let lanes = comptime!(tile.lanes);
    let tokens = comptime!(tile.tokens);
    let row = (CUBE_POS_X as usize * comptime!(tile.group) + UNIT_POS as usize) / lanes * 4;
    let first_token = CUBE_POS_Y as usize * tokens;
    // With one lane the loop must visibly start at zero, or a software driver reads `x` once for each invocation.
    let mut lane = 0usize;
    if comptime!(lanes > 1) {
        lane = UNIT_POS as usize % lanes;
    }

    let mut sums = Array::<F4>::new(tokens);
    let mut squares = Array::<F4>::new(tokens);
    #[unroll]
    for token in 0..tokens {
        sums[token] = F4::new(0.0f32);
        squares[token] = F4::new(0.0f32);
    }

    let blocks = extent.width.div_ceil(BLOCK);
    if comptime!(storage.affine().is_some() && tokens <= FEW_TOKENS) {
        let affine = comptime!(storage.affine().expect("it is affine"));
        let parts = comptime!(affine.parts());
        for span in range_stepped(lane, blocks / parts, lanes) {
            let codes = load_span(words, row, extent.rows, span, blocks, affine);
            let line = load_line(words, row, extent.rows, span * parts, blocks, affine);
            #[unroll]
            for part in 0..parts {
                let (first, last) = (codes[comptime!(4 * part / parts)], codes[comptime!(4 * (part + 1) / parts - 1)]);
                let weights = dequantize(first, last, &line, comptime!(affine.bits));
                let block = span * parts + part;
                accumulate(&mut sums, &mut squares, &weights, x, gain, extent, first_token, block, tokens, normed);
            }
        }
    } else {
        for block in range_stepped(lane, blocks, lanes) {
            let weights = load_block(words, row, extent.rows, block, blocks, storage);
            accumulate(&mut sums, &mut squares, &weights, x, gain, extent, first_token, block, tokens, normed);
        }
    }

    let mut scratch = Shared::<[F4]>::new_slice(comptime!(tile.group));
    #[unroll]
    for token in 0..tokens {
        let mut total = team_sum(&mut scratch, sums[token], lanes);
        if normed {
            let mean_square = sum4(team_sum(&mut scratch, squares[token], lanes)) / f32::cast_from(extent.width);
            total *= F4::new(f32::inverse_sqrt(mean_square + epsilon));
        }
        if lane == 0 {
            let total = scale_sums(total, words, row, extent.rows, blocks, storage);
            finish(total, first_token + token, row, bias, other, out, extent, epilogue);
        }
    }
}

/// Adds one block's products to each token's sums, and under a norm its inputs' squares.
#[cube]
fn accumulate<N: Size>(
    sums: &mut Array<F4>,
    squares: &mut Array<F4>,
    weights: &Array<F4>,
    x: &[Vector<f32, N>],
    gain: &[Vector<f32, N>],
    extent: &Extent,
    first_token: usize,
    block: usize,
    #[comptime] tokens: usize,
    #[comptime] normed: bool,
) {
    #[unroll]
    for half in 0..2usize {
        let column = block * BLOCK + half * 4;
        #[unroll]
        for token in 0..tokens {
            let mut inputs = load4(x, min(first_token + token, extent.tokens - 1) * extent.width, column, extent.width);
            if normed {
                squares[token] += inputs * inputs;
                inputs *= load4(gain, 0, column, extent.width);
            }
            #[unroll]
            for i in 0..4usize {
                sums[token] = fma(weights[half * 4 + i], F4::new(inputs.extract(i)), sums[token]);
            }
        }
    }
}
