//! Pieces that several kernels share.
//!
//! Kernels are launched unchecked: each keeps its own indices in range, which the checks' guard zones test.

use cubecl::prelude::*;

pub type F4 = Vector<f32, Const<4>>;
pub type U4 = Vector<u32, Const<4>>;

/// Stands for minus infinity, which WGSL cannot write.
pub const MASKED: f32 = -1.0e30;

/// Invocations in a workgroup of a kernel that gives each one element.
pub const FLAT_GROUP: usize = 128;

/// A grid of [`FLAT_GROUP`]-sized workgroups with an invocation for each of `count` elements.
pub fn flat_grid(count: usize) -> [usize; 3] {
    grid_of(count.div_ceil(FLAT_GROUP))
}

/// A grid of at least so many workgroups.
pub fn grid_of(groups: usize) -> [usize; 3] {
    let rows = groups.div_ceil(65_535);
    [groups.div_ceil(rows), rows, 1]
}

/// The element of this invocation in a [`flat_grid`]; it may lie past the last.
#[cube]
pub fn flat_index() -> usize {
    CUBE_POS * FLAT_GROUP + UNIT_POS as usize
}

pub fn group_of(invocations: usize) -> CubeDim {
    CubeDim::new_1d(invocations as u32)
}

/// The vector size with which [`load4`] can read at offsets made of these lengths.
pub fn vector_size(lengths: &[usize]) -> usize {
    if lengths.iter().all(|length| length.is_multiple_of(4)) { 4 } else { 1 }
}

/// The values from `column` to `column + 3` of the row of `width` values that begins at `start`.
///
/// With scalar buffers, columns past the row read as zero. With vector buffers the caller keeps `column` in the row, and
/// both it and `start` multiples of four.
#[cube]
pub fn load4<N: Size>(buffer: &[Vector<f32, N>], start: usize, column: usize, width: usize) -> F4 {
    let size = N::value();
    if comptime!(size == 4) {
        // Divided apart, a row's start is divided once for all its loads. SwiftShader divides a lane at a time.
        F4::cast_from(buffer[start / 4 + column / 4])
    } else {
        let mut values = F4::new(0.0f32);
        #[unroll]
        for i in 0..4usize {
            let value = buffer[start + min(column + i, width - 1)].extract(0usize);
            values.insert(i, select(column + i < width, value, 0.0f32));
        }
        values
    }
}

/// Writes those of `values` that fall inside the row, as [`load4`] reads them.
#[cube]
pub fn store4<N: Size>(buffer: &mut [Vector<f32, N>], start: usize, column: usize, width: usize, values: F4) {
    let size = N::value();
    if comptime!(size == 4) {
        buffer[(start + column) / 4] = Vector::cast_from(values);
    } else {
        #[unroll]
        for i in 0..4usize {
            if column + i < width {
                buffer[start + column + i] = Vector::new(values.extract(i));
            }
        }
    }
}

/// A left shift, as a product. SwiftShader shifts a lane at a time, and optimising compilers turn this into the shift.
#[cube]
pub fn shifted_left(words: U4, #[comptime] bits: usize) -> U4 {
    words * U4::new(comptime!(1u32 << bits))
}

#[cube]
pub fn sum4(values: F4) -> f32 {
    (values.extract(0usize) + values.extract(1usize)) + (values.extract(2usize) + values.extract(3usize))
}

#[cube]
pub fn max4(values: F4) -> f32 {
    max(max(values.extract(0usize), values.extract(1usize)), max(values.extract(2usize), values.extract(3usize)))
}
