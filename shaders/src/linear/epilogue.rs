//! What both product kernels do with finished sums: the fused steps, and the store.

use std::ops::Range;

use cubecl::prelude::*;

use super::{Fused, Operand};
use crate::activation::activate;
use crate::kernel::F4;
use crate::limit::soft_cap;
use crate::storage::BLOCK;
use crate::{Activation, Limit};

/// The run-time sizes and numbers of a product with one piece of a weight.
#[derive(Clone, Copy, CubeType, CubeLaunch)]
pub struct Extent {
    pub tokens: usize,
    pub width: usize,
    pub rows: usize,
    pub first_row: usize,
    pub out_width: usize,
    bias_start: usize,
    bias_stride: usize,
    other_start: usize,
    other_stride: usize,
    scale: f32,
    least: f32,
    most: f32,
}

impl Extent {
    pub fn new([tokens, width]: [usize; 2], rows: Range<usize>, out_width: usize, fused: Fused) -> Self {
        let [bias_start, bias_stride] = fused.bias.map(Operand::place).unwrap_or_default();
        let [other_start, other_stride] = fused.other().map(Operand::place).unwrap_or_default();
        let [least, most] = fused.limit.map(Limit::bounds).unwrap_or_default();
        let (first_row, rows, scale) = (rows.start, rows.len(), fused.scale.unwrap_or(1.0));
        Self {
            tokens,
            width,
            rows,
            first_row,
            out_width,
            bias_start,
            bias_stride,
            other_start,
            other_stride,
            scale,
            least,
            most,
        }
    }

    pub fn arg(self) -> ExtentLaunch {
        ExtentLaunch::new(
            self.tokens,
            self.width,
            self.rows,
            self.first_row,
            self.out_width,
            self.bias_start,
            self.bias_stride,
            self.other_start,
            self.other_stride,
            self.scale,
            self.least,
            self.most,
        )
    }

    /// The input can be read in vectors when its rows are whole blocks.
    pub fn vector_size(self) -> usize {
        if self.width.is_multiple_of(BLOCK) { 4 } else { 1 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Epilogue {
    bias: bool,
    clamped: bool,
    capped: bool,
    activation: Option<Activation>,
    gated: bool,
    factor: bool,
    residual: bool,
}

impl Epilogue {
    pub fn of(fused: Fused) -> Self {
        Self {
            bias: fused.bias.is_some(),
            clamped: matches!(fused.limit, Some(Limit::Clamp(_))),
            capped: matches!(fused.limit, Some(Limit::Soft(_))),
            activation: fused.activation,
            gated: fused.gated,
            factor: fused.factor.is_some(),
            residual: fused.residual.is_some(),
        }
    }
}

/// Finishes one token's `sums` for the four rows from `row` on, as far as the token and the rows exist.
#[cube]
pub fn finish(
    sums: F4,
    token: usize,
    row: usize,
    bias: &[f32],
    other: &[f32],
    out: &mut [f32],
    extent: &Extent,
    #[comptime] epilogue: Epilogue,
) {
    let mut values = sums;
    if comptime!(epilogue.bias) {
        let start = extent.bias_start + min(token, extent.tokens - 1) * extent.bias_stride + extent.first_row;
        #[unroll]
        for i in 0..4usize {
            values.insert(i, values.extract(i) + bias[start + min(row + i, extent.rows - 1)]);
        }
    }
    values *= F4::new(extent.scale);
    if comptime!(epilogue.clamped) {
        values = min(max(values, F4::new(extent.least)), F4::new(extent.most));
    }
    if comptime!(epilogue.capped) {
        values = soft_cap(values, extent.most);
    }
    let mut activated = values;
    if comptime!(epilogue.activation.is_some()) {
        activated = activate(values, comptime!(epilogue.activation.unwrap_or(Activation::Silu)));
    }

    let step = comptime!(if epilogue.gated { 2usize } else { 1usize });
    let column = (extent.first_row + row) / step;
    let other_start = extent.other_start + token * extent.other_stride + column;
    #[unroll]
    for i in 0..comptime!(4 / step) {
        if token < extent.tokens && row + i * step < extent.rows {
            let mut value = activated.extract(comptime!(i * step));
            if comptime!(epilogue.gated) {
                value *= values.extract(comptime!(i * step + 1));
            }
            if comptime!(epilogue.factor) {
                value *= other[other_start + i];
            }
            if comptime!(epilogue.residual) {
                value += other[other_start + i];
            }
            out[token * extent.out_width + column + i] = value;
        }
    }
}
