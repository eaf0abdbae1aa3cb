//! RMS and layer normalisation of rows.

use burn::module::Module;
use burn::tensor::Tensor;
use cubecl::prelude::*;

use crate::kernel::{F4, group_of, load4, store4, sum4, team_sum, vector_size};
use crate::{Device, KernelClass};

/// A layer norm if it has a `shift`, else an RMS norm.
#[derive(Module, Debug)]
pub struct Norm {
    /// Multiplies each normalised column.
    pub gain: Tensor<1>,
    /// Added to each column last. With it, rows are centred first.
    pub shift: Option<Tensor<1>>,
    /// Added to the mean square.
    pub epsilon: f32,
}

const GROUP: usize = 64;

/// Normalises each row of `x`.
pub fn normalize(device: &Device, x: &Tensor<2>, norm: &Norm) -> Tensor<2> {
    let [rows, width] = x.dims();
    assert_eq!(norm.gain.dims(), [width]);
    if !device.is_gpu() {
        return definition(x.clone(), norm);
    }
    let lanes = match device.class() {
        KernelClass::Hardware => 32,
        KernelClass::Software => 1,
    };
    let out = device.empty([rows, width]);
    let (input, gain, output) = (device.bind(x), device.bind(&norm.gain), device.bind(&out));
    let (shift, centred, epsilon) = (device.bind_or(norm.shift.as_ref(), x), norm.shift.is_some(), norm.epsilon);
    device.launch([rows.div_ceil(GROUP / lanes), 1, 1], move |client, grid| unsafe {
        norm_kernel::launch_unchecked(
            client,
            grid,
            group_of(GROUP),
            vector_size(&[width]),
            input,
            gain,
            shift,
            output,
            rows,
            width,
            epsilon,
            centred,
            lanes,
        )
    });
    out
}

pub(crate) fn definition(x: Tensor<2>, norm: &Norm) -> Tensor<2> {
    let x = if norm.shift.is_some() { x.clone() - x.mean_dim(1) } else { x };
    let scale = (x.clone().square().mean_dim(1) + norm.epsilon).sqrt().recip();
    let scaled = x * scale * norm.gain.clone().unsqueeze();
    match &norm.shift {
        Some(shift) => scaled + shift.clone().unsqueeze(),
        None => scaled,
    }
}

/// A team of `lanes` invocations takes a row.
#[cube(launch_unchecked)]
fn norm_kernel<N: Size>(
    x: &[Vector<f32, N>],
    gain: &[Vector<f32, N>],
    shift: &[Vector<f32, N>],
    out: &mut [Vector<f32, N>],
    rows: usize,
    width: usize,
    epsilon: f32,
    #[comptime] centred: bool,
    #[comptime] lanes: usize,
) {
    let mut scratch = Shared::<[F4]>::new_slice(GROUP);
    let row = (CUBE_POS_X as usize * GROUP + UNIT_POS as usize) / lanes;
    let start = min(row, rows - 1) * width;
    let first = UNIT_POS as usize % lanes * 4;
    let share = 1.0f32 / f32::cast_from(width);

    let mut mean = 0.0f32;
    if centred {
        let mut sum = F4::new(0.0f32);
        for column in range_stepped(first, width, lanes * 4) {
            sum += load4(x, start, column, width);
        }
        mean = sum4(team_sum(&mut scratch, sum, lanes)) * share;
    }
    let mut squares = F4::new(0.0f32);
    for column in range_stepped(first, width, lanes * 4) {
        let mut deviation = load4(x, start, column, width) - F4::new(mean);
        #[unroll]
        for i in 1..4usize {
            deviation.insert(i, select(column + i < width, deviation.extract(i), 0.0f32));
        }
        squares += deviation * deviation;
    }
    let scale = f32::inverse_sqrt(sum4(team_sum(&mut scratch, squares, lanes)) * share + epsilon);

    if row < rows {
        for column in range_stepped(first, width, lanes * 4) {
            let mut values =
                (load4(x, start, column, width) - F4::new(mean)) * F4::new(scale) * load4(gain, 0, column, width);
            if centred {
                values += load4(shift, 0, column, width);
            }
            store4(out, start, column, width, values);
        }
    }
}
