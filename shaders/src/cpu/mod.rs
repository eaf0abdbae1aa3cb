//! The Rust kernels that work on plain slices, and the pieces that all Rust kernels share.

mod matrix;
pub mod norm;
mod output;
pub mod panel;
pub mod rotary;
pub mod sample;
mod vector;

use std::marker::PhantomData;

use burn::backend::Flex;
use burn::backend::flex::FlexTensor;
use burn::tensor::{Int, Tensor};

pub use matrix::{View, multiply, transpose};
pub use output::{Output, column_bands};
#[cfg(test)]
pub use vector::FORCED;
pub use vector::{Aligned, LINE, dot, exp, exp2, lanes, largest, prefetch, softmax, sum, vectorized, with_simd};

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

/// Lets `change` write to a CPU tensor's values. They are copied only if another tensor or a [`Host`] shares them.
pub fn in_place<const D: usize>(tensor: &mut Tensor<D>, change: impl FnOnce(&mut [f32])) {
    tensor.inplace(|tensor| {
        let mut values = Host::floats(&tensor).0;
        drop(tensor);
        change(values.storage_mut::<f32>());
        Tensor::from_primitive::<Flex>(values)
    });
}
