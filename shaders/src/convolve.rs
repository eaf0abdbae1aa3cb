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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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

/// What a kernel is compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Shape {
    down: Sweep,
    across: Sweep,
    group_inputs: usize,
    activation: Option<Activation>,
}

/// Consecutive output points, which an invocation takes together so that they share each load of the weights.
const POINTS: usize = 4;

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
    // The channels of an output vector have each an input of their own, or all the same.
    let size = vector_size(&[if depthwise { channels } else { group_outputs }]);
    let input_size = if depthwise { size } else { 1 };
    let shape = Shape { down: sweeps[0], across: sweeps[1], group_inputs, activation };
    let out = device.empty([count, outputs]);
    let (x, weight, bias) = (device.bind(x), device.bind(&filter.weight), device.bind(&filter.bias));
    let output = device.bind(&out);
    device.launch(flat_grid(count.div_ceil(POINTS) * outputs / size), move |client, grid| unsafe {
        convolution_kernel::launch_unchecked(
            client,
            grid,
            group_of(FLAT_GROUP),
            input_size,
            size,
            x,
            weight,
            bias,
            output,
            lengths[0],
            columns,
            sweeps[1].outputs(columns),
            count,
            channels / input_size,
            outputs / size,
            group_outputs.div_ceil(size),
            shape,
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

/// An invocation takes one vector of channels at [`POINTS`] points. Neighbours take neighbouring channels, and so read
/// neighbouring weights. Channels are counted in vectors.
#[cube(launch_unchecked)]
fn convolution_kernel<I: Size, N: Size>(
    x: &[Vector<f32, I>],
    weight: &[Vector<f32, N>],
    bias: &[Vector<f32, N>],
    out: &mut [Vector<f32, N>],
    rows: usize,
    columns: usize,
    out_columns: usize,
    points: usize,
    channels: usize,
    outputs: usize,
    group_outputs: usize,
    #[comptime] shape: Shape,
) {
    let taps = comptime!(shape.across.taps);
    let first_point = flat_index() / outputs * POINTS;
    let channel = flat_index() % outputs;
    if first_point < points {
        let first_input = channel / group_outputs * comptime!(shape.group_inputs);
        let mut sums = Array::<Vector<f32, N>>::new(POINTS);
        let mut tops = Array::<usize>::new(POINTS);
        let mut lefts = Array::<usize>::new(POINTS);
        #[unroll]
        for each in 0..POINTS {
            let line = (first_point + each) / out_columns;
            sums[each] = bias[channel];
            // In the padding before the grid these wrap around, and so lie past its end too.
            tops[each] = line * comptime!(shape.down.stride) - comptime!(shape.down.padding[0]);
            lefts[each] = (first_point + each - line * out_columns) * comptime!(shape.across.stride)
                - comptime!(shape.across.padding[0]);
        }

        for line in 0..comptime!(shape.down.taps) {
            #[unroll]
            for tap in 0..taps {
                for input in 0..comptime!(shape.group_inputs) {
                    let gains = weight[((input * comptime!(shape.down.taps) + line) * taps + tap) * outputs + channel];
                    #[unroll]
                    for each in 0..POINTS {
                        let row = tops[each] + line;
                        let column = lefts[each] + tap;
                        let inside = row < rows && column < columns;
                        let start = select(inside, row * columns + column, 0usize) * channels + first_input;
                        let value = Vector::<f32, N>::cast_from(x[start + input]);
                        sums[each] = fma(select(inside, value, Vector::<f32, N>::new(0.0f32)), gains, sums[each]);
                    }
                }
            }
        }

        #[unroll]
        for each in 0..POINTS {
            let mut sum = sums[each];
            if comptime!(shape.activation.is_some()) {
                let activated = activate(F4::cast_from(sum), comptime!(shape.activation.unwrap_or(Activation::Relu)));
                #[unroll]
                for i in 0..N::value() {
                    sum.insert(i, activated.extract(i));
                }
            }
            if first_point + each < points {
                out[(first_point + each) * outputs + channel] = sum;
            }
        }
    }
}
