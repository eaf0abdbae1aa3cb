//! What both product kernels do with finished sums: bias, activation, gating, residual and the store.

use cubecl::prelude::*;

use crate::Activation;
use crate::activation::activate;
use crate::kernel::F4;
use crate::weight::BLOCK;

/// The run-time sizes of a product with one piece of a weight.
#[derive(Clone, Copy, CubeType, CubeLaunch)]
pub struct Extent {
    pub tokens: usize,
    pub width: usize,
    pub rows: usize,
    pub first_row: usize,
    pub out_width: usize,
}

impl Extent {
    pub fn arg(self) -> ExtentLaunch {
        ExtentLaunch::new(self.tokens, self.width, self.rows, self.first_row, self.out_width)
    }

    /// The input can be read in vectors when its rows are whole blocks.
    pub fn vector_size(self) -> usize {
        if self.width.is_multiple_of(BLOCK) { 4 } else { 1 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Epilogue {
    pub bias: bool,
    pub activation: Option<Activation>,
    pub gated: bool,
    pub residual: bool,
}

/// Finishes one token's `sums` for the four rows from `row` on, as far as the token and the rows exist.
#[cube]
pub fn finish(
    sums: F4,
    token: usize,
    row: usize,
    bias: &[f32],
    residual: &[f32],
    out: &mut [f32],
    extent: &Extent,
    #[comptime] epilogue: Epilogue,
) {
    let mut values = sums;
    if comptime!(epilogue.bias) {
        #[unroll]
        for i in 0..4usize {
            values.insert(i, values.extract(i) + bias[extent.first_row + min(row + i, extent.rows - 1)]);
        }
    }
    let mut activated = values;
    if comptime!(epilogue.activation.is_some()) {
        activated = activate(values, comptime!(epilogue.activation.unwrap_or(Activation::Silu)));
    }

    let step = comptime!(if epilogue.gated { 2usize } else { 1usize });
    let start = token * extent.out_width + (extent.first_row + row) / step;
    #[unroll]
    for i in 0..comptime!(4 / step) {
        if token < extent.tokens && row + i * step < extent.rows {
            let mut value = activated.extract(comptime!(i * step));
            if comptime!(epilogue.gated) {
                value *= values.extract(comptime!(i * step + 1));
            }
            if comptime!(epilogue.residual) {
                value += residual[start + i];
            }
            out[start + i] = value;
        }
    }
}
