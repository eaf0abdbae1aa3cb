//! From log-mel frames to a conformer's input: convolutions that halve time and frequency, and a projection.

use std::ops::Range;

use burn::module::Module;
use burn::tensor::Tensor;
use ocellus_shaders::{
    Activation, Convolution, Device, Fused, Norm, NormSteps, Sweep, convolve, gather_rows, normalize_with,
};

use crate::linear::Linear;

pub const HALVING: [Sweep; 2] = [Sweep { taps: 3, stride: 2, padding: [1, 1] }; 2];

/// The most rows of output to make at once. With 1,024 channels, the first layer then gives 42 MB.
const PIECE: usize = 64;

/// Along time only, seeing the present and the past.
pub fn causal(taps: usize) -> [Sweep; 2] {
    [Sweep { taps, stride: 1, padding: [taps - 1, 0] }, Sweep::POINT]
}

/// A convolution and, before the activation, at most one further step.
#[derive(Module, Debug)]
pub struct Halving {
    pub filter: Convolution,
    pub pointwise: Option<Linear>,
    pub norm: Option<Norm>,
}

#[derive(Module, Debug)]
pub struct Subsampling {
    pub halvings: Vec<Halving>,
    #[module(skip)]
    pub activation: Activation,
    /// Takes a frame's frequencies side by side.
    pub output: Linear,
}

impl Subsampling {
    /// These `rows` of the output for `features` of so many `bins`. Rows past the recording's end are zero.
    pub fn run(&self, device: &Device, features: &[f32], bins: usize, rows: Range<usize>) -> Tensor<2> {
        let (reduction, width) = (1 << self.halvings.len(), self.output.weight.rows());
        let mut out = device.floats(vec![0.0; rows.len() * width], [rows.len(), width]);
        let end = rows.end.min((features.len() / bins).div_ceil(reduction));
        for first in (rows.start..end).step_by(PIECE) {
            // The padding before a piece spoils only its first row, so each begins one early.
            let (start, last) = (first.saturating_sub(1), end.min(first + PIECE));
            let frames = &features[start * reduction * bins..features.len().min(last * reduction * bins)];
            let piece = self.piece(device, device.floats(frames.to_vec(), [frames.len(), 1]), bins);
            gather_rows(device, &piece, first - start..last - start, &mut out, first - rows.start);
            device.flush();
        }
        out
    }

    fn piece(&self, device: &Device, mut x: Tensor<2>, mut columns: usize) -> Tensor<2> {
        let activation = Some(self.activation);
        for Halving { filter, pointwise, norm } in &self.halvings {
            x = convolve(device, &x, columns, filter, activation.filter(|_| pointwise.is_none() && norm.is_none()));
            columns = filter.columns(columns);
            if let Some(pointwise) = pointwise {
                x = pointwise.forward(device, &x, Fused { activation, ..Fused::default() });
            } else if let Some(norm) = norm {
                x = normalize_with(device, &x, norm, NormSteps { activation, ..NormSteps::default() });
            }
        }
        let [points, channels] = x.dims();
        self.output.forward(device, &x.reshape([points / columns, columns * channels]), Fused::default())
    }
}
