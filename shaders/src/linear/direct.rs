//! The product that reads its operands straight from their buffers: the matrix-vector kernel of every device, and the
//! matrix kernel of software ones.

use cubecl::prelude::*;

use super::epilogue::{Epilogue, Extent, finish};
use super::{FEW_TOKENS, Product};
use crate::kernel::{F4, U4, group_of, load4, sum4};
use crate::storage::BLOCK;
use crate::team::{Team, team_sum};
use crate::unpack::{load_block, scale_sums};
use crate::unpack_affine::{dequantize, load_line, load_span};
use crate::{Device, Storage, Weight};

/// A team takes `quads` times four rows for `tokens` tokens, and its members take turns along the rows, so that
/// together they read consecutive words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Tile {
    group: usize,
    team: Team,
    quads: usize,
    tokens: usize,
}

impl Tile {
    fn new(device: &Device, tokens: usize, rows: usize, storage: Storage) -> Self {
        // At four bits a lane takes 32 columns a turn, so with more lanes many would be idle in the last.
        let team = device.team(if storage.bits() == 4 { 16 } else { 32 });
        let plain = Self { group: (4 * team.lanes).max(16), team, quads: 1, tokens: 1 };
        match tokens {
            1 => plain,
            _ if device.are_few(tokens) => Self { tokens: FEW_TOKENS, ..plain },
            // More rows share each load of an input. For a small weight that is not worth the longer compilation.
            _ if device.repeats_loads() && rows >= 128 => Self { group: 4, quads: 4, tokens: 8, ..plain },
            _ => Self { tokens: 16, ..plain },
        }
    }
}

/// How many of a product's `tokens` share one reading of the weight.
pub fn tokens_at_once(device: &Device, tokens: usize, weight: &Weight) -> usize {
    Tile::new(device, tokens, weight.rows(), weight.storage).tokens
}

/// With an `epsilon`, the input passes through an RMS norm with that `gain`.
pub fn launch(device: &Device, product: Product, gain: BufferArg, epsilon: Option<f32>) {
    let Product { x, words, bias, other, out, extent, storage, epilogue } = product;
    let tile = Tile::new(device, extent.tokens, extent.rows, storage);
    let rows_per_group = tile.group / tile.team.lanes * tile.quads * 4;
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
    let lanes = comptime!(tile.team.lanes);
    let tokens = comptime!(tile.tokens);
    let quads = comptime!(tile.quads);
    let row = (CUBE_POS_X as usize * comptime!(tile.group) + UNIT_POS as usize) / lanes * quads * 4;
    let first_token = CUBE_POS_Y as usize * tokens;
    // With one lane the loop must visibly start at zero, or a software driver reads `x` once for each invocation.
    let mut lane = 0usize;
    if comptime!(lanes > 1) {
        lane = UNIT_POS as usize % lanes;
    }

    let mut sums = Array::<F4>::new(comptime!(tokens * quads));
    let mut squares = Array::<F4>::new(tokens);
    #[unroll]
    for token in 0..tokens {
        squares[token] = F4::new(0.0f32);
        #[unroll]
        for quad in 0..quads {
            sums[comptime!(token * quads + quad)] = F4::new(0.0f32);
        }
    }

    let blocks = extent.width.div_ceil(BLOCK);
    let mut weights = Array::<F4>::new(comptime!(quads * BLOCK));
    if comptime!(storage.affine().is_some()) {
        let affine = comptime!(storage.affine().expect("it is affine"));
        let parts = comptime!(affine.parts());
        let step = comptime!(4 / parts);
        let mut codes = Array::<U4>::new(comptime!(quads * 4));
        let mut lines = Array::<F4>::new(comptime!(quads * 2));
        for span in range_stepped(lane, blocks / parts, lanes) {
            #[unroll]
            for quad in 0..quads {
                let own = load_span(words, row + quad * 4, extent.rows, span, blocks, affine);
                let line = load_line(words, row + quad * 4, extent.rows, span * parts, blocks, affine);
                #[unroll]
                for word in 0..4usize {
                    codes[comptime!(quad * 4 + word)] = own[word];
                }
                lines[comptime!(quad * 2)] = line[0];
                lines[comptime!(quad * 2 + 1)] = line[1];
            }
            let is_short = comptime!(tokens <= FEW_TOKENS);
            #[unroll(is_short)]
            for part in 0..parts {
                #[unroll]
                for quad in 0..quads {
                    let (factor, term) = (lines[comptime!(quad * 2)], lines[comptime!(quad * 2 + 1)]);
                    let (first, last) = (codes[comptime!(quad * 4)], codes[comptime!(quad * 4 + step - 1)]);
                    place(&mut weights, &dequantize(first, last, factor, term, comptime!(affine.bits)), quad);
                    // The later words move up, since an index that changes would put them all in memory.
                    #[unroll]
                    for word in comptime!(quad * 4)..comptime!(quad * 4 + 4 - step) {
                        codes[word] = codes[comptime!(word + step)];
                    }
                }
                let block = span * parts + part;
                accumulate(
                    &mut sums,
                    &mut squares,
                    &weights,
                    x,
                    gain,
                    extent,
                    first_token,
                    block,
                    blocks,
                    tile,
                    normed,
                );
            }
        }
    } else {
        for block in range_stepped(lane, blocks, lanes) {
            #[unroll]
            for quad in 0..quads {
                place(&mut weights, &load_block(words, row + quad * 4, extent.rows, block, blocks, storage), quad);
            }
            accumulate(&mut sums, &mut squares, &weights, x, gain, extent, first_token, block, blocks, tile, normed);
        }
    }

    let mut scratch = Shared::<[F4]>::new_slice(comptime!(tile.group));
    // Only a few tokens have a norm, so their factors fit one vector.
    let mut factors = F4::new(0.0f32);
    if normed {
        #[unroll]
        for token in 0..tokens {
            factors.insert(token, sum4(squares[token]));
        }
        let mean_squares =
            team_sum(&mut scratch, factors, comptime!(tile.team)) / F4::new(f32::cast_from(extent.width));
        factors = F4::inverse_sqrt(mean_squares + F4::new(epsilon));
    }
    if comptime!(tokens > FEW_TOKENS) {
        // A copy of the sums that is indexed at run time, so that the code which finishes them is compiled only once.
        let mut totals = Array::<F4>::new(comptime!(tokens * quads));
        #[unroll]
        for each in 0..comptime!(tokens * quads) {
            totals[each] = sums[each];
        }
        for each in 0..comptime!(tokens * quads) {
            let row = row + each % quads * 4;
            let total = scale_sums(totals[each], words, row, extent.rows, blocks, storage);
            finish(total, first_token + each / quads, row, bias, other, out, extent, epilogue);
        }
    } else {
        #[unroll]
        for each in 0..comptime!(tokens * quads) {
            let token = comptime!(each / quads);
            let row = row + comptime!(each % quads * 4);
            let mut total = team_sum(&mut scratch, sums[each], comptime!(tile.team));
            if normed {
                total *= F4::new(factors.extract(token));
            }
            if lane == 0 {
                let total = scale_sums(total, words, row, extent.rows, blocks, storage);
                finish(total, first_token + token, row, bias, other, out, extent, epilogue);
            }
        }
    }
}

/// Puts one block of four rows among those of the others.
#[cube]
fn place(weights: &mut Array<F4>, columns: &Array<F4>, #[comptime] quad: usize) {
    #[unroll]
    for column in 0..BLOCK {
        weights[comptime!(quad * BLOCK + column)] = columns[column];
    }
}

/// Half a block of a row. Rows of vectors are whole blocks, so finding it there takes no division.
#[cube]
fn load_half<N: Size>(x: &[Vector<f32, N>], row: usize, block: usize, half: usize, blocks: usize, width: usize) -> F4 {
    let size = N::value();
    if comptime!(size == 4) {
        F4::cast_from(x[(row * blocks + block) * 2 + half])
    } else {
        load4(x, row * width, block * BLOCK + half * 4, width)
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
    blocks: usize,
    #[comptime] tile: Tile,
    #[comptime] normed: bool,
) {
    let tokens = comptime!(tile.tokens);
    let quads = comptime!(tile.quads);
    #[unroll]
    for half in 0..2usize {
        #[unroll]
        for token in 0..tokens {
            let row = min(first_token + token, extent.tokens - 1);
            let mut inputs = load_half(x, row, block, half, blocks, extent.width);
            if normed {
                squares[token] += inputs * inputs;
                inputs *= load_half(gain, 0, block, half, blocks, extent.width);
            }
            #[unroll]
            for quad in 0..quads {
                let mut sum = sums[comptime!(token * quads + quad)];
                #[unroll]
                for i in 0..4usize {
                    sum = fma(weights[comptime!(quad * BLOCK + half * 4 + i)], F4::new(inputs.extract(i)), sum);
                }
                sums[comptime!(token * quads + quad)] = sum;
            }
        }
    }
}
