//! RMS and layer normalisation of rows.

use burn::module::Module;
use burn::tensor::Tensor;
use cubecl::prelude::*;

use crate::activation::activate;
use crate::cpu::{self, Host};
use crate::kernel::{F4, grid_of, group_of, load4, store4, sum4, vector_size};
use crate::team::{Team, team_sum};
use crate::{Activation, Device, Work};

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

/// What [`normalize_with`] does beyond the norm, in this order.
#[derive(Clone, Copy, Debug, Default)]
pub struct NormSteps<'a> {
    /// Each run of this many columns is normalised on its own. The norm has values for one run, or for a whole row.
    pub run: Option<usize>,
    /// Applied to the normalised values.
    pub activation: Option<Activation>,
    /// Added to them.
    pub residual: Option<&'a Tensor<2>>,
    /// Multiplies the sum.
    pub scale: Option<f32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Variant {
    team: Team,
    centred: bool,
    activation: Option<Activation>,
    residual: bool,
}

const GROUP: usize = 64;

/// Normalises each row of `x`.
pub fn normalize(device: &Device, x: &Tensor<2>, norm: &Norm) -> Tensor<2> {
    normalize_with(device, x, norm, NormSteps::default())
}

/// Normalises `x`, and does the further `steps` in the same pass.
pub fn normalize_with(device: &Device, x: &Tensor<2>, norm: &Norm, steps: NormSteps) -> Tensor<2> {
    let ([tokens, columns], [gains]) = (x.dims(), norm.gain.dims());
    let width = steps.run.unwrap_or(columns);
    assert!(columns.is_multiple_of(width) && [width, columns].contains(&gains));
    assert!(steps.residual.is_none_or(|residual| residual.dims() == x.dims()));
    let _span = device.span(|| Work::moving("norm", (2 + usize::from(steps.residual.is_some())) * tokens * columns));
    if !device.is_gpu() {
        let (gain, [shift, residual]) =
            (Host::floats(&norm.gain), [norm.shift.as_ref().map(Host::floats), steps.residual.map(Host::floats)]);
        let steps = cpu::norm::Steps {
            width,
            gain: &gain,
            shift: shift.as_deref(),
            epsilon: norm.epsilon,
            activation: steps.activation,
            residual: residual.as_deref(),
            scale: steps.scale,
        };
        return device.floats(cpu::norm::normalize(&Host::floats(x), steps), [tokens, columns]);
    }
    let team = device.team(32);
    let (out, rows) = (device.empty(x.dims()), tokens * (columns / width));
    let (input, gain, output) = (device.bind(x), device.bind(&norm.gain), device.bind(&out));
    let (shift, residual) = (device.bind_or(norm.shift.as_ref(), x), device.bind_or(steps.residual, x));
    let (epsilon, scale) = (norm.epsilon, steps.scale.unwrap_or(1.0));
    let variant = Variant {
        team,
        centred: norm.shift.is_some(),
        activation: steps.activation,
        residual: steps.residual.is_some(),
    };
    device.launch(grid_of(rows.div_ceil(GROUP / team.lanes)), move |client, grid| unsafe {
        norm_kernel::launch_unchecked(
            client,
            grid,
            group_of(GROUP),
            vector_size(&[width]),
            input,
            gain,
            shift,
            residual,
            output,
            rows,
            width,
            gains / width,
            epsilon,
            scale,
            variant,
        )
    });
    out
}

pub(crate) fn definition(x: Tensor<2>, norm: &Norm, steps: NormSteps) -> Tensor<2> {
    let (shape, [gains]) = (x.dims(), norm.gain.dims());
    let x = x.reshape([-1, steps.run.unwrap_or(shape[1]) as i64]);
    let x = if norm.shift.is_some() { x.clone() - x.mean_dim(1) } else { x };
    let unit = x.clone() * (x.square().mean_dim(1) + norm.epsilon).sqrt().recip();
    let y = unit.reshape([-1, gains as i64]) * norm.gain.clone().unsqueeze();
    let y = norm.shift.iter().fold(y, |y, shift| y + shift.clone().unsqueeze()).reshape(shape);
    let y = steps.activation.into_iter().fold(y, |y, activation| activation.definition(y));
    let y = steps.residual.into_iter().fold(y, |y, residual| y + residual.clone());
    steps.scale.into_iter().fold(y, |y, scale| y * scale)
}

/// A team takes a row. The gains repeat after `period` rows.
#[cube(launch_unchecked)]
fn norm_kernel<N: Size>(
    x: &[Vector<f32, N>],
    gain: &[Vector<f32, N>],
    shift: &[Vector<f32, N>],
    residual: &[Vector<f32, N>],
    out: &mut [Vector<f32, N>],
    rows: usize,
    width: usize,
    period: usize,
    epsilon: f32,
    factor: f32,
    #[comptime] variant: Variant,
) {
    let lanes = comptime!(variant.team.lanes);
    let team = comptime!(variant.team);
    let centred = comptime!(variant.centred);
    let mut scratch = Shared::<[F4]>::new_slice(GROUP);
    let row = (CUBE_POS * GROUP + UNIT_POS as usize) / lanes;
    let start = min(row, rows - 1) * width;
    let first = UNIT_POS as usize % lanes * 4;
    let share = 1.0f32 / f32::cast_from(width);

    let mut mean = 0.0f32;
    if centred {
        let mut sum = F4::new(0.0f32);
        for column in range_stepped(first, width, lanes * 4) {
            sum += load4(x, start, column, width);
        }
        mean = sum4(team_sum(&mut scratch, sum, team)) * share;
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
    let scale = f32::inverse_sqrt(sum4(team_sum(&mut scratch, squares, team)) * share + epsilon);

    if row < rows {
        let own = row % period * width;
        for column in range_stepped(first, width, lanes * 4) {
            let mut values =
                (load4(x, start, column, width) - F4::new(mean)) * F4::new(scale) * load4(gain, own, column, width);
            if centred {
                values += load4(shift, own, column, width);
            }
            if comptime!(variant.activation.is_some()) {
                values = activate(values, comptime!(variant.activation.unwrap_or(Activation::Relu)));
            }
            if comptime!(variant.residual) {
                values += load4(residual, start, column, width);
            }
            store4(out, start, column, width, values * F4::new(factor));
        }
    }
}
