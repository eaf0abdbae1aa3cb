//! Convolution over a grid with the channels last: for the front of an audio tower, depthwise layers, and pooling.

use burn::module::Module;
use burn::tensor::Tensor;
use burn::tensor::module::conv2d;
use burn::tensor::ops::ConvOptions;
use cubecl::prelude::*;
use rayon::prelude::*;

use crate::activation::activate;
use crate::cpu::{Host, vectorized};
use crate::device::Work;
use crate::kernel::{F4, FLAT_GROUP, flat_grid, flat_index, group_of, vector_size};
use crate::{Activation, Device};

/// How a convolution moves along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sweep {
    /// The inputs that one output sees.
    pub taps: usize,
    /// The inputs from one output to the next.
    pub stride: usize,
    /// The zeros before the first input and after the last.
    pub padding: [usize; 2],
}

impl Sweep {
    /// Each input gives one output.
    pub const POINT: Self = Self { taps: 1, stride: 1, padding: [0, 0] };

    /// How many outputs so many inputs give. They must fill the taps once.
    pub fn outputs(self, inputs: usize) -> usize {
        (inputs + self.padding[0] + self.padding[1] - self.taps) / self.stride + 1
    }

    /// Which of so many inputs an output sees at a tap, unless it sees padding there.
    pub fn input(self, output: usize, tap: usize, inputs: usize) -> Option<usize> {
        (output * self.stride + tap).checked_sub(self.padding[0]).filter(|&input| input < inputs)
    }

    /// Each tap at which an output sees an input, with that input.
    fn seen(self, output: usize, inputs: usize) -> impl Iterator<Item = (usize, usize)> {
        (0..self.taps).filter_map(move |tap| Some((tap, self.input(output, tap, inputs)?)))
    }
}

/// A filter in `f32`, which is small in every model.
#[derive(Module, Debug)]
pub struct Convolution {
    /// A row for each input channel of a group and each tap, and a column for each output channel.
    weight: Tensor<2>,
    bias: Tensor<1>,
    groups: usize,
    #[module(skip)]
    sweeps: [Sweep; 2],
}

impl Convolution {
    /// `weight` is in PyTorch's order: output channel, input channel of its group, and the taps down and across. `bias`
    /// has a value for each output channel.
    pub fn new(device: &Device, weight: &[f32], bias: Vec<f32>, groups: usize, sweeps: [Sweep; 2]) -> Self {
        let (outputs, depth) = (bias.len(), weight.len() / bias.len());
        assert!(outputs.is_multiple_of(groups) && depth.is_multiple_of(sweeps[0].taps * sweeps[1].taps));
        let transposed = (0..weight.len()).map(|at| weight[at % outputs * depth + at / outputs]).collect();
        Self {
            weight: device.floats(transposed, [depth, outputs]),
            bias: device.floats(bias, [outputs]),
            groups,
            sweeps,
        }
    }

    /// How many columns a grid of so many becomes.
    pub fn columns(&self, inputs: usize) -> usize {
        self.sweeps[1].outputs(inputs)
    }

    fn group_inputs(&self) -> usize {
        self.weight.dims()[0] / (self.sweeps[0].taps * self.sweeps[1].taps)
    }
}

#[derive(Clone, Copy, CubeType, CubeLaunch)]
struct Axis {
    inputs: usize,
    outputs: usize,
    taps: usize,
    stride: usize,
    before: usize,
}

/// `x` has a row for each point of a grid that is `columns` wide, in row-major order, and so has the result.
pub fn convolve(
    device: &Device,
    x: &Tensor<2>,
    columns: usize,
    filter: &Convolution,
    activation: Option<Activation>,
) -> Tensor<2> {
    let ([points, channels], [outputs], group_inputs) = (x.dims(), filter.bias.dims(), filter.group_inputs());
    assert!(points.is_multiple_of(columns) && channels == filter.groups * group_inputs);
    let (lengths, sweeps, group_outputs) = ([points / columns, columns], filter.sweeps, outputs / filter.groups);
    let count = sweeps[0].outputs(lengths[0]) * sweeps[1].outputs(columns);
    let depthwise = channels == filter.groups && outputs == channels;
    let _span = device.span(|| {
        let flops = 2 * (count * outputs) as u64 * (group_inputs * sweeps[0].taps * sweeps[1].taps) as u64;
        Work::moving("convolution", points * channels + count * outputs).with_flops(flops)
    });
    if !device.is_gpu() {
        if !depthwise {
            return definition(x.clone(), columns, filter, activation);
        }
        let y = depthwise_on_cpu(device, x, columns, filter);
        return activation.into_iter().fold(y, |y, activation| activation.definition(y));
    }
    let size = if depthwise { vector_size(&[channels]) } else { 1 };
    let out = device.empty([count, outputs]);
    let (x, weight, bias) = (device.bind(x), device.bind(&filter.weight), device.bind(&filter.bias));
    let output = device.bind(&out);
    device.launch(flat_grid(count * outputs / size), move |client, grid| unsafe {
        let [down, across] = [0, 1].map(|axis| {
            let (sweep, inputs) = (sweeps[axis], lengths[axis]);
            AxisLaunch::new(inputs, sweep.outputs(inputs), sweep.taps, sweep.stride, sweep.padding[0])
        });
        convolution_kernel::launch_unchecked(
            client,
            grid,
            group_of(FLAT_GROUP),
            size,
            x,
            weight,
            bias,
            output,
            down,
            across,
            channels / size,
            outputs / size,
            group_inputs,
            group_outputs,
            activation,
        )
    });
    out
}

fn depthwise_on_cpu(device: &Device, x: &Tensor<2>, columns: usize, filter: &Convolution) -> Tensor<2> {
    let ([points, channels], [down, across]) = (x.dims(), filter.sweeps);
    let (x, weight, bias) = (Host::floats(x), Host::floats(&filter.weight), Host::floats(&filter.bias));
    let (x, weight, rows, out_columns) = (&*x, &*weight, points / columns, across.outputs(columns));
    let count = down.outputs(rows) * out_columns;
    let mut out = bias.repeat(count);
    out.par_chunks_mut(channels).enumerate().for_each(|(point, sums)| {
        vectorized(
            #[inline(always)]
            || {
                for (line, row) in down.seen(point / out_columns, rows) {
                    for (tap, column) in across.seen(point % out_columns, columns) {
                        let inputs = &x[(row * columns + column) * channels..][..channels];
                        let gains = &weight[(line * across.taps + tap) * channels..][..channels];
                        sums.iter_mut().zip(inputs).zip(gains).for_each(|((sum, input), gain)| *sum += input * gain);
                    }
                }
            },
        );
    });
    device.floats(out, [count, channels])
}

pub(crate) fn definition(
    x: Tensor<2>,
    columns: usize,
    filter: &Convolution,
    activation: Option<Activation>,
) -> Tensor<2> {
    let ([points, channels], [outputs], [down, across]) = (x.dims(), filter.bias.dims(), filter.sweeps);
    let planes = x.transpose().reshape([1, channels, points / columns, columns]);
    let weight = filter.weight.clone().transpose().reshape([outputs, filter.group_inputs(), down.taps, across.taps]);
    let padding = filter.sweeps.map(|sweep| sweep.padding.into());
    let options = ConvOptions::new_with_padding([down.stride, across.stride], padding, [1, 1], filter.groups);
    let y = conv2d(planes, weight, Some(filter.bias.clone()), options).reshape([outputs as i64, -1]).transpose();
    activation.into_iter().fold(y, |y, activation| activation.definition(y))
}

/// An invocation takes one output value, or in a depthwise layer a vector of them. Neighbours take neighbouring channels,
/// and so read neighbouring weights.
#[cube(launch_unchecked)]
fn convolution_kernel<N: Size>(
    x: &[Vector<f32, N>],
    weight: &[Vector<f32, N>],
    bias: &[Vector<f32, N>],
    out: &mut [Vector<f32, N>],
    down: &Axis,
    across: &Axis,
    channels: usize,
    outputs: usize,
    group_inputs: usize,
    group_outputs: usize,
    #[comptime] activation: Option<Activation>,
) {
    let index = flat_index();
    if index < down.outputs * across.outputs * outputs {
        let (point, channel) = (index / outputs, index % outputs);
        let mut sum = bias[channel];
        let (top, left) = (point / across.outputs * down.stride, point % across.outputs * across.stride);
        let first_input = channel / group_outputs * group_inputs;
        for row in max(top, down.before)..min(top + down.taps, down.before + down.inputs) {
            for column in max(left, across.before)..min(left + across.taps, across.before + across.inputs) {
                let start = ((row - down.before) * across.inputs + column - across.before) * channels + first_input;
                let tap = (row - top) * across.taps + column - left;
                for input in 0..group_inputs {
                    sum += x[start + input] * weight[(input * down.taps * across.taps + tap) * outputs + channel];
                }
            }
        }
        if comptime!(activation.is_some()) {
            let activated = activate(F4::cast_from(sum), comptime!(activation.unwrap_or(Activation::Relu)));
            #[unroll]
            for i in 0..N::value() {
                sum.insert(i, activated.extract(i));
            }
        }
        out[index] = sum;
    }
}
