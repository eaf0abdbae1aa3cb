//! Attention among the channels of a group, as DaViT has it: the scores are sums over all tokens, and mix each token's
//! values alike.

use burn::tensor::Tensor;
use burn::tensor::activation::softmax;
use cubecl::prelude::*;
use rayon::prelude::*;

use crate::Device;
use crate::cpu::{self, Host, View, column_bands, multiply};
use crate::device::Work;
use crate::kernel::{FLAT_GROUP, MASKED, flat_grid, flat_index, group_of, vector_size};

/// The tokens are summed in runs, so that an image's fill the GPU.
const MAX_RUNS: usize = 64;
const SHORTEST_RUN: usize = 128;

#[derive(Clone, Copy, CubeType, CubeLaunch)]
struct Sizes {
    tokens: usize,
    channels: usize,
    /// The channels of a group.
    width: usize,
    runs: usize,
}

/// Each row of `qkv` holds a token's queries, keys and values. The scale is the inverse root of the number of tokens.
pub fn channel_attention(device: &Device, qkv: &Tensor<2>, groups: usize) -> Tensor<2> {
    let [tokens, joined] = qkv.dims();
    assert!(joined.is_multiple_of(3 * groups));
    let (channels, runs) = (joined / 3, tokens.div_ceil(SHORTEST_RUN).min(MAX_RUNS));
    let (width, scale) = (channels / groups, (tokens as f64).powf(-0.5) as f32);
    let _span = device.span(|| {
        let flops = 4 * (tokens * channels) as u64 * width as u64;
        Work::moving("attention among channels", 4 * tokens * channels).with_flops(flops)
    });
    if !device.is_gpu() {
        return device.floats(on_cpu(qkv, Sizes { tokens, channels, width, runs }, scale), [tokens, channels]);
    }
    let (size, sizes) = (vector_size(&[width]), move || SizesLaunch::new(tokens, channels, width, runs));

    // Scores and weights have a row for each key of a group, and a column for each query.
    let scores = device.empty([runs * width, channels]);
    let (input, output) = (device.bind(qkv), device.bind(&scores));
    device.launch(flat_grid(runs * (width / size) * (channels / size)), move |client, grid| unsafe {
        score_channels::launch_unchecked(client, grid, group_of(FLAT_GROUP), size, input, output, sizes())
    });
    let weights = device.empty([width, channels]);
    let (input, output) = (device.bind(&scores), device.bind(&weights));
    device.launch(flat_grid(channels), move |client, grid| unsafe {
        weigh_channels::launch_unchecked(client, grid, group_of(FLAT_GROUP), input, output, sizes(), scale)
    });
    let out = device.empty([tokens, channels]);
    let (input, weights, output) = (device.bind(qkv), device.bind(&weights), device.bind(&out));
    device.launch(flat_grid(tokens * channels / size), move |client, grid| unsafe {
        mix_channels::launch_unchecked(client, grid, group_of(FLAT_GROUP), size, input, weights, output, sizes())
    });
    out
}

pub(crate) fn definition(qkv: Tensor<2>, groups: usize) -> Tensor<2> {
    let [tokens, channels] = [qkv.dims()[0], qkv.dims()[1] / 3];
    let [queries, keys, values] = [0, 1, 2].map(|part| {
        qkv.clone().narrow(1, part * channels, channels).transpose().reshape([groups, channels / groups, tokens])
    });
    let scores = queries.matmul(keys.transpose()) / (tokens as f32).sqrt();
    softmax(scores, 2).matmul(values).reshape([channels, tokens]).transpose()
}

fn on_cpu(qkv: &Tensor<2>, Sizes { tokens, channels, width, .. }: Sizes, scale: f32) -> Vec<f32> {
    let (qkv, mut out) = (Host::floats(qkv), vec![0.0; tokens * channels]);
    let (qkv, groups) = (&*qkv, column_bands(&mut out, std::iter::repeat_n(width, channels / width)));
    groups.into_par_iter().enumerate().for_each(|(group, outputs)| {
        let [queries, keys, values] =
            [0, 1, 2].map(|part| View::rows(&qkv[part * channels + group * width..], [tokens, width], 3 * channels));
        let (mut weights, mut mixed) = (Vec::new(), Vec::new());
        multiply(queries.transposed(), keys, &mut weights);
        weights.chunks_mut(width).for_each(|scores| cpu::softmax(scores, scale));
        multiply(values, View::rows(&weights, [width, width], width).transposed(), &mut mixed);
        outputs.into_iter().zip(mixed.chunks(width)).for_each(|(output, mixed)| output.copy_from_slice(mixed));
    });
    out
}

/// An invocation sums one run of tokens, for a vector of queries and a vector of keys.
#[cube(launch_unchecked)]
fn score_channels<N: Size>(qkv: &[Vector<f32, N>], scores: &mut [Vector<f32, N>], sizes: &Sizes) {
    let size = N::value();
    let (columns, width) = (sizes.channels / size, sizes.width / size);
    let (column, key, run) = (flat_index() % columns, flat_index() / columns % width, flat_index() / columns / width);
    if run < sizes.runs {
        let mut sums = Array::<Vector<f32, N>>::new(size);
        #[unroll]
        for k in 0..size {
            sums[k] = Vector::new(0.0f32);
        }
        let (length, key_column) = (sizes.tokens.div_ceil(sizes.runs), columns + column / width * width + key);
        for token in run * length..min((run + 1) * length, sizes.tokens) {
            let (queries, keys) = (qkv[token * 3 * columns + column], qkv[token * 3 * columns + key_column]);
            #[unroll]
            for k in 0..size {
                sums[k] = fma(queries, Vector::new(keys.extract(k)), sums[k]);
            }
        }
        #[unroll]
        for k in 0..size {
            scores[((run * width + key) * size + k) * columns + column] = sums[k];
        }
    }
}

/// An invocation takes one query: it adds up the runs, and takes the softmax over the keys.
#[cube(launch_unchecked)]
fn weigh_channels(scores: &[f32], weights: &mut [f32], sizes: &Sizes, scale: f32) {
    let query = flat_index();
    if query < sizes.channels {
        let mut top = MASKED.runtime();
        for key in 0..sizes.width {
            let mut sum = 0.0f32;
            for run in 0..sizes.runs {
                sum += scores[(run * sizes.width + key) * sizes.channels + query];
            }
            weights[key * sizes.channels + query] = sum;
            top = max(top, sum);
        }
        let mut total = 0.0f32;
        for key in 0..sizes.width {
            total += f32::exp((weights[key * sizes.channels + query] - top) * scale);
        }
        for key in 0..sizes.width {
            let at = key * sizes.channels + query;
            weights[at] = f32::exp((weights[at] - top) * scale) / total;
        }
    }
}

/// An invocation takes one vector of one token's output.
#[cube(launch_unchecked)]
fn mix_channels<N: Size>(
    qkv: &[Vector<f32, N>],
    weights: &[Vector<f32, N>],
    out: &mut [Vector<f32, N>],
    sizes: &Sizes,
) {
    let size = N::value();
    let (columns, width) = (sizes.channels / size, sizes.width / size);
    let (token, column) = (flat_index() / columns, flat_index() % columns);
    if token < sizes.tokens {
        let start = (token * 3 + 2) * columns + column / width * width;
        let mut sum = Vector::<f32, N>::new(0.0f32);
        for key in 0..width {
            let values = qkv[start + key];
            #[unroll]
            for k in 0..size {
                sum = fma(weights[(key * size + k) * columns + column], Vector::new(values.extract(k)), sum);
            }
        }
        out[flat_index()] = sum;
    }
}
