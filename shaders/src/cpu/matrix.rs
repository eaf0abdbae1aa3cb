//! Matrices within slices: their transposes and products.

use super::{Aligned, panel};

/// A matrix within a slice.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub(super) values: &'a [f32],
    pub(super) shape: [usize; 2],
    pub(super) strides: [usize; 2],
}

impl<'a> View<'a> {
    /// Rows that begin `stride` values apart.
    pub fn rows(values: &'a [f32], shape: [usize; 2], stride: usize) -> Self {
        assert!(shape[0] > 0 && (shape[0] - 1) * stride + shape[1] <= values.len());
        Self { values, shape, strides: [stride, 1] }
    }

    pub fn transposed(self) -> Self {
        Self { shape: [self.shape[1], self.shape[0]], strides: [self.strides[1], self.strides[0]], ..self }
    }
}

/// Writes each column of `from` as a row of `to`. Those begin `stride` values apart.
pub fn transpose(from: View, to: &mut [f32], stride: usize) {
    let View { values, shape: [rows, columns], strides: [row_step, column_step] } = from;
    let blocked = if column_step == 1 { rows / 4 * 4 } else { 0 };
    // Strips of a cache line, so that each line of `to` is finished while it is near.
    for strip in (0..blocked).step_by(16) {
        for column in (0..columns / 4 * 4).step_by(4) {
            let to = &mut to[column * stride..][..3 * stride + rows];
            for row in (strip..blocked.min(strip + 16)).step_by(4) {
                let block = &values[row * row_step + column..][..3 * row_step + 4];
                let four = |at: usize| *block[at * row_step..].first_chunk().expect("the block has four rows");
                for (at, four) in transpose_block([four(0), four(1), four(2), four(3)]).iter().enumerate() {
                    to[at * stride + row..][..4].copy_from_slice(four);
                }
            }
        }
    }
    for column in 0..columns {
        for row in if column < columns / 4 * 4 { blocked } else { 0 }..rows {
            to[column * stride + row] = values[row * row_step + column * column_step];
        }
    }
}

#[inline(always)]
fn transpose_block(block: [[f32; 4]; 4]) -> [[f32; 4]; 4] {
    #[cfg(target_arch = "x86_64")]
    {
        let [mut a, mut b, mut c, mut d] = bytemuck::cast::<_, [std::arch::x86_64::__m128; 4]>(block);
        // SAFETY: every x86-64 has SSE.
        unsafe { std::arch::x86_64::_MM_TRANSPOSE4_PS(&mut a, &mut b, &mut c, &mut d) };
        bytemuck::cast([a, b, c, d])
    }
    #[cfg(not(target_arch = "x86_64"))]
    std::array::from_fn(|column| block.map(|row| row[column]))
}

/// Sets `out` to the product of `a` and `b`, row-major, on this thread.
pub fn multiply(a: View, b: View, out: &mut Vec<f32>) {
    let ([rows, depth], [b_depth, columns]) = (a.shape, b.shape);
    assert_eq!(depth, b_depth);
    out.resize(rows * columns, 0.0);
    let (mut copy, mut packed, mut sums) = (Vec::new(), Aligned::default(), Aligned::default());
    if a.strides[1] != 1 {
        copy.resize(rows * depth, 0.0);
        transpose(a.transposed(), &mut copy, depth);
    }
    let a = if copy.is_empty() { a } else { View::rows(&copy, a.shape, depth) };
    for first in (0..columns).step_by(panel::widest()) {
        let count = panel::widest().min(columns - first);
        let part = View { values: &b.values[first * b.strides[1]..], shape: [depth, count], ..b };
        let width = panel::pack(part.transposed(), &mut packed);
        panel::multiply(a, &packed, sums.reuse(rows * width), false);
        for (out, sums) in out.chunks_mut(columns).zip(sums.chunks(width)) {
            out[first..][..count].copy_from_slice(&sums[..count]);
        }
    }
}
