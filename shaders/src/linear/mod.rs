//! The product of activations and a packed weight, with what usually surrounds it fused in.

mod cpu;
mod direct;
mod epilogue;
mod tiled;

use burn::tensor::{Tensor, s};
use cubecl::prelude::BufferArg;

use crate::{Activation, Device, KernelClass, Limit, Norm, Storage, Weight, Work, norm, normalize};
use epilogue::{Epilogue, Extent};

/// What [`linear`] does around the product, in this order.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fused<'a> {
    /// Applied to the input.
    pub norm: Option<&'a Norm>,
    /// Added to the product.
    pub bias: Option<Operand<'a>>,
    /// Multiplies the product.
    pub scale: Option<f32>,
    /// Bounds the product.
    pub limit: Option<Limit>,
    /// Applied to the product.
    pub activation: Option<Activation>,
    /// The weight's rows alternate between a gate and a value. Each pair gives one output: the activated gate times the
    /// value.
    pub gated: bool,
    /// Multiplies the output. It shares a binding with the residual, so there is only one of them.
    pub factor: Option<Operand<'a>>,
    /// Added to the output.
    pub residual: Option<&'a Tensor<2>>,
}

/// A run of columns of a matrix that has a row for each token, or one row for all.
#[derive(Clone, Copy, Debug)]
pub struct Operand<'a> {
    /// The matrix.
    pub values: &'a Tensor<2>,
    /// Where the run begins.
    pub first_column: usize,
}

impl<'a> From<&'a Tensor<2>> for Operand<'a> {
    fn from(values: &'a Tensor<2>) -> Self {
        Self { values, first_column: 0 }
    }
}

impl Operand<'_> {
    fn covers(self, [tokens, columns]: [usize; 2]) -> bool {
        let [rows, width] = self.values.dims();
        (rows == 1 || rows == tokens) && self.first_column + columns <= width
    }

    /// Where the first token's values are, and how far apart the tokens' lie.
    fn place(self) -> [usize; 2] {
        let [rows, width] = self.values.dims();
        [self.first_column, if rows == 1 { 0 } else { width }]
    }

    fn columns(self, count: usize) -> Tensor<2> {
        self.values.clone().narrow(1, self.first_column, count)
    }
}

impl<'a> Fused<'a> {
    /// The factor or the residual.
    fn other(&self) -> Option<Operand<'a>> {
        self.factor.or(self.residual.map(Operand::from))
    }

    fn rows_per_output(&self) -> usize {
        if self.gated { 2 } else { 1 }
    }
}

/// Up to this many tokens, a product is bound by reading the weight, and reads it once for all of them.
pub const FEW_TOKENS: usize = 4;

/// Computes `x @ weight.T` and what is `fused` with it.
pub fn linear(device: &Device, x: &Tensor<2>, weight: &Weight, fused: Fused) -> Tensor<2> {
    let [tokens, width] = x.dims();
    let out_width = weight.rows() / fused.rows_per_output();
    assert_eq!([width, out_width * fused.rows_per_output()], [weight.columns(), weight.rows()]);
    assert!(fused.bias.is_none_or(|bias| bias.covers([tokens, weight.rows()])));
    assert!(fused.factor.is_none_or(|factor| factor.covers([tokens, out_width]) && fused.residual.is_none()));
    assert!(fused.residual.is_none_or(|residual| residual.dims() == [tokens, out_width]));

    if let Some(norm) = fused.norm {
        assert_eq!(norm.gain.dims(), [width]);
        // An RMS norm only scales the sums, but each row's invocations repeat its work: worth it to save a dispatch.
        if !(device.is_gpu() && device.are_few(tokens) && norm.shift.is_none()) {
            return linear(device, &normalize(device, x, norm), weight, Fused { norm: None, ..fused });
        }
    }
    let tiled = !device.are_few(tokens) && device.class() != KernelClass::Software;
    let _span = device.span(|| {
        let passes =
            tokens.div_ceil(if tiled { tiled::TOKENS } else { direct::tokens_at_once(device, tokens, weight) });
        Work {
            kernel: format!("product {} x {width}", weight.rows()),
            bytes: weight.bytes() + 4 * tokens as u64 * (width + out_width) as u64,
            flops: 2 * tokens as u64 * width as u64 * weight.rows() as u64,
            weight_bytes: passes as u64 * weight.bytes(),
        }
    });
    if !device.is_gpu() {
        return device.floats(cpu::linear(x, weight, fused), [tokens, out_width]);
    }

    let out = device.empty([tokens, out_width]);
    for (first_row, piece) in weight.pieces() {
        let product = Product {
            x: device.bind(x),
            words: device.bind(piece),
            bias: device.bind_or(fused.bias.map(|bias| bias.values), x),
            other: device.bind_or(fused.other().map(|other| other.values), x),
            out: device.bind(&out),
            extent: Extent::new(x.dims(), first_row..first_row + piece.dims()[0], out_width, fused),
            storage: weight.storage,
            epilogue: Epilogue::of(fused),
        };
        if tiled {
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
    other: BufferArg,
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
        Some(norm) => norm::definition(x, norm, Default::default()),
        None => x,
    };
    let mut y = x.matmul(weight.transpose());
    if let Some(bias) = fused.bias {
        y = y.clone() + bias.columns(y.dims()[1]);
    }
    y = y * fused.scale.unwrap_or(1.0);
    if let Some(limit) = fused.limit {
        y = limit.definition(y);
    }
    y = if fused.gated { activate(y.clone().slice(s![.., 0..;2])) * y.slice(s![.., 1..;2]) } else { activate(y) };
    if let Some(factor) = fused.factor {
        y = y.clone() * factor.columns(y.dims()[1]);
    }
    match fused.residual {
        Some(residual) => y + residual.clone(),
        None => y,
    }
}
