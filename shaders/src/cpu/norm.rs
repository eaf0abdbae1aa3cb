//! RMS and layer normalisation on the CPU.

use rayon::prelude::*;

use super::{Output, dot, sum, vectorized};
use crate::Activation;

/// A [`Norm`](crate::Norm) and its [`NormSteps`](crate::NormSteps), as slices.
#[derive(Clone, Copy)]
pub struct Steps<'a> {
    /// The values that are normalised together. The gain and the shift cover a whole number of such runs.
    pub width: usize,
    pub gain: &'a [f32],
    pub shift: Option<&'a [f32]>,
    pub epsilon: f32,
    pub activation: Option<Activation>,
    pub residual: Option<&'a [f32]>,
    pub scale: Option<f32>,
}

/// Values that are worth a thread.
const TASK: usize = 1 << 14;

pub fn normalize(x: &[f32], steps: Steps) -> Vec<f32> {
    let (out, width) = (Output::new(x.len()), steps.width);
    assert!(x.len().is_multiple_of(width));
    let task_size = TASK.next_multiple_of(width);
    let task = |(task, x): (usize, &[f32])| {
        let mut values = vec![0.0; width];
        for (at, run) in (task * task_size..).step_by(width).zip(x.chunks(width)) {
            values.copy_from_slice(run);
            vectorized(
                #[inline(always)]
                || normalize_run(&mut values, at, &steps),
            );
            // SAFETY: the tasks' runs are apart.
            unsafe { out.write(at, &values) };
        }
    };
    if x.len() <= task_size {
        task((0, x))
    } else {
        x.par_chunks(task_size).enumerate().for_each(task)
    }
    // SAFETY: the runs cover `x`.
    unsafe { out.finish() }
}

/// The run begins `at` values into the matrix.
#[inline(always)]
fn normalize_run(values: &mut [f32], at: usize, steps: &Steps) {
    let (count, column) = (values.len() as f32, at % steps.gain.len());
    if steps.shift.is_some() {
        let mean = sum(values) / count;
        values.iter_mut().for_each(|value| *value -= mean);
    }
    let unit = (dot(values, values) / count + steps.epsilon).sqrt().recip();
    values.iter_mut().zip(&steps.gain[column..]).for_each(|(value, gain)| *value = *value * unit * gain);
    if let Some(shift) = steps.shift {
        values.iter_mut().zip(&shift[column..]).for_each(|(value, shift)| *value += shift);
    }
    if let Some(activation) = steps.activation {
        activation.apply_on_cpu(values);
    }
    if let Some(residual) = steps.residual {
        values.iter_mut().zip(&residual[at..]).for_each(|(value, residual)| *value += residual);
    }
    if let Some(scale) = steps.scale {
        values.iter_mut().for_each(|value| *value *= scale);
    }
}
