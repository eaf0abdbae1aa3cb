//! Pieces that the Rust kernels share. Loops are plain and written to vectorise inside [`vectorized`].

use std::marker::PhantomData;

use burn::backend::Flex;
use burn::backend::flex::FlexTensor;
use burn::tensor::{Int, Tensor};

/// A CPU tensor's values in row-major order, shared with it where it is contiguous.
pub struct Host<T>(FlexTensor, PhantomData<T>);

impl Host<f32> {
    pub fn floats<const D: usize>(tensor: &Tensor<D>) -> Self {
        Self(
            tensor.clone().try_into_primitive::<Flex>().expect("the tensor is on the CPU").to_contiguous(),
            PhantomData,
        )
    }
}

impl Host<u32> {
    pub fn words<const D: usize>(tensor: &Tensor<D, Int>) -> Self {
        Self(
            tensor.clone().try_into_primitive::<Flex>().expect("the tensor is on the CPU").to_contiguous(),
            PhantomData,
        )
    }
}

impl<T: bytemuck::Pod> std::ops::Deref for Host<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &bytemuck::cast_slice(self.0.bytes())[..self.0.layout().num_elements()]
    }
}

/// Runs `work` compiled for the widest vector instructions of this CPU. It and what it calls must be inlined.
#[inline(always)]
pub fn vectorized<R>(work: impl FnOnce() -> R) -> R {
    pulp::Arch::new().dispatch(work)
}

const LANES: usize = 32;

/// Folds `term(a[i], b[i])` with `join` in independent lanes, which a float sum needs in order to vectorise.
#[inline(always)]
fn fold(a: &[f32], b: &[f32], start: f32, term: impl Fn(f32, f32) -> f32, join: impl Fn(f32, f32) -> f32) -> f32 {
    let ((a_blocks, a_rest), (b_blocks, b_rest)) = (a.as_chunks::<LANES>(), b[..a.len()].as_chunks::<LANES>());
    let mut lanes = [start; LANES];
    for (a, b) in a_blocks.iter().zip(b_blocks) {
        for i in 0..LANES {
            lanes[i] = join(lanes[i], term(a[i], b[i]));
        }
    }
    let halves: [f32; 16] = std::array::from_fn(|i| join(lanes[i], lanes[i + 16]));
    let total = halves.into_iter().fold(start, &join);
    a_rest.iter().zip(b_rest).fold(total, |total, (&a, &b)| join(total, term(a, b)))
}

/// `b` may be longer than `a`.
#[inline(always)]
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    fold(a, b, 0.0, |a, b| a * b, |a, b| a + b)
}

#[inline(always)]
pub fn softmax(scores: &mut [f32], scale: f32) {
    let top = fold(scores, scores, f32::MIN, |a, _| a, |a, b| if b > a { b } else { a });
    for score in scores.iter_mut() {
        *score = exp((*score - top) * scale);
    }
    let share = 1.0 / fold(scores, scores, 0.0, |a, _| a, |a, b| a + b);
    for score in scores {
        *score *= share;
    }
}

/// The exponential, to about two units in the last place, saturating near the ends of `f32`. Unlike `f32::exp` it is
/// no call, so loops over it vectorise.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    // Adding this leaves the nearest integer in the low bits of the sum.
    const ROUND: f32 = 12_582_912.0;
    // ln 2 in two parts, the first short enough that its multiples are exact.
    const LN2: (f32, f32) = (355.0 / 512.0, -2.121_944_4e-4);
    let x = x.clamp(-87.0, 87.0);
    let shifted = x * std::f32::consts::LOG2_E + ROUND;
    let twos = shifted - ROUND;
    let r = x - twos * LN2.0 - twos * LN2.1;
    let series =
        1.0 + r * (1.0 + r * (0.5 + r * (1.0 / 6.0 + r * (1.0 / 24.0 + r * (1.0 / 120.0 + r * (1.0 / 720.0))))));
    series * f32::from_bits(shifted.to_bits().wrapping_add(127) << 23)
}

/// A matrix within a slice.
#[derive(Clone, Copy)]
pub struct View<'a> {
    values: &'a [f32],
    shape: [usize; 2],
    strides: [usize; 2],
}

impl<'a> View<'a> {
    /// Rows that begin `stride` values apart.
    pub fn rows(values: &'a [f32], shape: [usize; 2], stride: usize) -> Self {
        assert!((shape[0] - 1) * stride + shape[1] <= values.len());
        Self { values, shape, strides: [stride, 1] }
    }

    pub fn transposed(self) -> Self {
        Self { shape: [self.shape[1], self.shape[0]], strides: [self.strides[1], self.strides[0]], ..self }
    }
}

/// Sets `out` to the product of `a` and `b`, row-major, on this thread.
pub fn multiply(a: View, b: View, out: &mut Vec<f32>) {
    let ([rows, depth], [b_depth, columns]) = (a.shape, b.shape);
    assert_eq!(depth, b_depth);
    out.resize(rows * columns, 0.0);
    let ([a_row, a_column], [b_row, b_column]) =
        (a.strides.map(|stride| stride as isize), b.strides.map(|stride| stride as isize));
    // SAFETY: each view checked that its matrix lies within its slice, and `out` has room for the product.
    unsafe {
        gemm::gemm(
            rows,
            columns,
            depth,
            out.as_mut_ptr(),
            1,
            columns as isize,
            false,
            a.values.as_ptr(),
            a_column,
            a_row,
            b.values.as_ptr(),
            b_column,
            b_row,
            0.0,
            1.0,
            false,
            false,
            false,
            gemm::Parallelism::None,
        );
    }
}

/// Cuts a row-major matrix into bands of columns of the given widths, so that threads can fill them side by side.
pub fn column_bands(matrix: &mut [f32], widths: impl Iterator<Item = usize> + Clone) -> Vec<Vec<&mut [f32]>> {
    let mut bands: Vec<Vec<&mut [f32]>> = widths.clone().map(|_| Vec::new()).collect();
    for mut row in matrix.chunks_mut(widths.clone().sum()) {
        for (band, width) in bands.iter_mut().zip(widths.clone()) {
            band.push(row.split_off_mut(..width).expect("the widths add up to a row"));
        }
    }
    bands
}
