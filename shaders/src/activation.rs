//! Activation functions. Kernels apply them to a product's sums before storing, so they cost no pass of their own.

use std::f32::consts::FRAC_1_SQRT_2;

use burn::tensor::{Tensor, activation};
use cubecl::prelude::*;

use crate::cpu;
use crate::kernel::F4;

/// An element-wise nonlinearity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Activation {
    /// `x * sigmoid(x)`.
    Silu,
    /// GELU through the error function.
    Gelu,
    /// GELU through its `tanh` approximation.
    GeluTanh,
    /// `x * sigmoid(1.702 * x)`.
    QuickGelu,
    /// `max(x, 0)`.
    Relu,
    /// `1 / (1 + exp(-x))`.
    Sigmoid,
}

impl Activation {
    pub(crate) fn definition(self, x: Tensor<2>) -> Tensor<2> {
        match self {
            Self::Silu => activation::silu(x),
            Self::Gelu => activation::gelu(x),
            Self::GeluTanh => activation::gelu_approximate(x),
            Self::QuickGelu => x.clone() * activation::sigmoid(x * 1.702),
            Self::Relu => activation::relu(x),
            Self::Sigmoid => activation::sigmoid(x),
        }
    }

    /// Most are `x * sigmoid(a * x + b * x^3)`. Unlike `tanh`, that form overflows on no GPU.
    fn sigmoid_terms(self) -> Option<(f32, f32)> {
        match self {
            Self::Silu => Some((1.0, 0.0)),
            Self::Gelu | Self::Relu | Self::Sigmoid => None,
            Self::GeluTanh => Some((1.595_769_2, 1.595_769_2 * 0.044_715)),
            Self::QuickGelu => Some((1.702, 0.0)),
        }
    }

    #[inline(always)]
    pub(crate) fn apply_on_cpu(self, values: &mut [f32]) {
        match self {
            Self::Relu => return values.iter_mut().for_each(|x| *x = x.max(0.0)),
            Self::Sigmoid => return values.iter_mut().for_each(|x| *x = 1.0 / (1.0 + cpu::exp(-*x))),
            _ => {}
        }
        if let Some((a, b)) = self.sigmoid_terms() {
            for x in values {
                *x /= 1.0 + cpu::exp(-*x * (a + b * *x * *x));
            }
            return;
        }
        for x in values {
            // Abramowitz and Stegun's 7.1.26, which is within 1.5e-7 of the error function.
            let z = x.abs() * FRAC_1_SQRT_2;
            let t = 1.0 / (1.0 + 0.327_591_1 * z);
            let series =
                t * (0.254_829_6 + t * (-0.284_496_72 + t * (1.421_413_8 + t * (-1.453_152_1 + t * 1.061_405_4))));
            *x *= 0.5 + 0.5 * (1.0 - series * cpu::exp(-z * z)).copysign(*x);
        }
    }
}

#[cube]
pub(crate) fn activate(x: F4, #[comptime] activation: Activation) -> F4 {
    if comptime!(activation == Activation::Gelu) {
        x * (F4::new(0.5f32) + F4::new(0.5f32) * F4::erf(x * F4::new(FRAC_1_SQRT_2)))
    } else if comptime!(activation == Activation::Relu) {
        max(x, F4::new(0.0f32))
    } else if comptime!(activation == Activation::Sigmoid) {
        F4::new(1.0f32) / (F4::new(1.0f32) + F4::exp(min(-x, F4::new(80.0f32))))
    } else {
        let a = comptime!(activation.sigmoid_terms().unwrap_or_default().0);
        let b = comptime!(activation.sigmoid_terms().unwrap_or_default().1);
        let exponent = min(-x * (F4::new(a) + F4::new(b) * x * x), F4::new(80.0f32));
        x / (F4::new(1.0f32) + F4::exp(exponent))
    }
}
