//! The product of activations and a packed weight, with what usually surrounds it fused in.

mod cpu;
mod direct;
mod epilogue;
mod tiled;

use burn::tensor::{Tensor, s};
use cubecl::prelude::BufferArg;

use crate::{Activation, Device, KernelClass, Norm, Storage, Weight, norm, normalize};
use epilogue::{Epilogue, Extent};

/// What [`linear`] does around the product, in this order.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fused<'a> {
    /// Applied to the input.
    pub norm: Option<&'a Norm>,
    /// Added to the product.
    pub bias: Option<&'a Tensor<1>>,
    /// Applied to the product.
    pub activation: Option<Activation>,
    /// The weight's rows alternate between a gate and a value. Each pair gives one output: the activated gate times the
    /// value.
    pub gated: bool,
    /// Added to the output.
    pub residual: Option<&'a Tensor<2>>,
}

impl Fused<'_> {
    fn rows_per_output(&self) -> usize {
        if self.gated { 2 } else { 1 }
    }
}

/// Up to this many tokens, a product is bound by reading the weight, and reads it once for all of them.
const FEW_TOKENS: usize = 4;

/// Computes `x @ weight.T` and what is `fused` with it.
pub fn linear(device: &Device, x: &Tensor<2>, weight: &Weight, fused: Fused) -> Tensor<2> {
    let [tokens, width] = x.dims();
    let out_width = weight.rows() / fused.rows_per_output();
    assert_eq!([width, out_width * fused.rows_per_output()], [weight.columns(), weight.rows()]);
    assert!(fused.bias.is_none_or(|bias| bias.dims() == [weight.rows()]));
    assert!(fused.residual.is_none_or(|residual| residual.dims() == [tokens, out_width]));

    if let Some(norm) = fused.norm {
        assert_eq!(norm.gain.dims(), [width]);
        // An RMS norm only scales the sums, but each row's invocations repeat its work: worth it to save a dispatch.
        if !(device.is_gpu() && tokens <= FEW_TOKENS && norm.shift.is_none()) {
            return linear(device, &normalize(device, x, norm), weight, Fused { norm: None, ..fused });
        }
    }
    if !device.is_gpu() {
        return device.floats(cpu::linear(x, weight, fused), [tokens, out_width]);
    }

    let out = device.empty([tokens, out_width]);
    for (first_row, piece) in weight.pieces() {
        let product = Product {
            x: device.bind(x),
            words: device.bind(piece),
            bias: device.bind_or(fused.bias, x),
            residual: device.bind_or(fused.residual, x),
            out: device.bind(&out),
            extent: Extent { tokens, width, rows: piece.dims()[0], first_row, out_width },
            storage: weight.storage,
            epilogue: Epilogue {
                bias: fused.bias.is_some(),
                activation: fused.activation,
                gated: fused.gated,
                residual: fused.residual.is_some(),
            },
        };
        if tokens > FEW_TOKENS && device.class() == KernelClass::Hardware {
            tiled::launch(device, product);
        } else {
            let gain = device.bind_or(fused.norm.map(|norm| &norm.gain), x);
            direct::launch(device, product, gain, fused.norm.map(|norm| norm.epsilon));
        }
    }
    out
}

/// The arguments of one dispatch, which covers one piece of the weight.
struct Product {
    x: BufferArg,
    words: BufferArg,
    bias: BufferArg,
    residual: BufferArg,
    out: BufferArg,
    extent: Extent,
    storage: Storage,
    epilogue: Epilogue,
}

pub(crate) fn definition(x: Tensor<2>, weight: Tensor<2>, fused: Fused) -> Tensor<2> {
    let activate = |x| match fused.activation {
        Some(activation) => activation.definition(x),
        None => x,
    };
    let x = match fused.norm {
        Some(norm) => norm::definition(x, norm),
        None => x,
    };
    let mut y = x.matmul(weight.transpose());
    if let Some(bias) = fused.bias {
        y = y + bias.clone().unsqueeze();
    }
    y = if fused.gated { activate(y.clone().slice(s![.., 0..;2])) * y.slice(s![.., 1..;2]) } else { activate(y) };
    match fused.residual {
        Some(residual) => y + residual.clone(),
        None => y,
    }
}
