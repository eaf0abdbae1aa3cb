//! Keeping values within bounds, by cutting or smoothly.

use burn::tensor::Tensor;
use cubecl::prelude::*;

use crate::device::Work;
use crate::kernel::{F4, FLAT_GROUP, flat_grid, flat_index, group_of};
use crate::{Device, cpu};

/// A bound on values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    /// The least and the largest value.
    Clamp([f32; 2]),
    /// `cap * tanh(x / cap)`, for a positive cap.
    Soft(f32),
}

impl Limit {
    pub(crate) fn definition<const D: usize>(self, x: Tensor<D>) -> Tensor<D> {
        match self {
            Self::Clamp([least, most]) => x.clamp_min(least).clamp_max(most),
            Self::Soft(cap) => (x / cap).tanh() * cap,
        }
    }

    /// A value that is not a number stays so, and is found in the logits.
    #[inline(always)]
    pub(crate) fn apply_on_cpu(self, values: &mut [f32]) {
        for x in values {
            *x = match self {
                _ if x.is_nan() => *x,
                Self::Clamp([least, most]) => x.max(least).min(most),
                Self::Soft(cap) => cap - 2.0 * cap / (cpu::exp(2.0 * *x / cap) + 1.0),
            };
        }
    }

    /// The bounds as a kernel takes them. WGSL promises nothing of infinities.
    pub(crate) fn bounds(self) -> [f32; 2] {
        match self {
            Self::Clamp(bounds) => bounds.map(|bound| bound.clamp(f32::MIN, f32::MAX)),
            Self::Soft(cap) => [-cap, cap],
        }
    }
}

/// [`Limit::Soft`] in a kernel. Some GPUs' own `tanh` overflows.
#[cube]
pub(crate) fn soft_cap(x: F4, cap: f32) -> F4 {
    let exponent = x * F4::new(2.0f32 / cap);
    let bounded = select_many(exponent.greater_than(&F4::new(80.0f32)), F4::new(80.0f32), exponent);
    F4::new(cap) - F4::new(2.0f32 * cap) / (F4::exp(bounded) + F4::new(1.0f32))
}

/// Cuts each value to lie between the least and the largest.
pub fn clamp(device: &Device, x: &Tensor<2>, bounds: [f32; 2]) -> Tensor<2> {
    let _span = device.span(|| Work::moving("clamp", 2 * x.shape().num_elements()));
    if !device.is_gpu() {
        return Limit::Clamp(bounds).definition(x.clone());
    }
    let (out, count, [least, most]) = (device.empty(x.dims()), x.shape().num_elements(), Limit::Clamp(bounds).bounds());
    let (x, output) = (device.bind(x), device.bind(&out));
    device.launch(flat_grid(count), move |client, grid| unsafe {
        clamp_kernel::launch_unchecked(client, grid, group_of(FLAT_GROUP), x, output, count, least, most)
    });
    out
}

#[cube(launch_unchecked)]
fn clamp_kernel(x: &[f32], out: &mut [f32], count: usize, least: f32, most: f32) {
    let index = flat_index();
    if index < count {
        out[index] = min(max(x[index], least), most);
    }
}
