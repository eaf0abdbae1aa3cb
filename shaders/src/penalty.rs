//! The repetition penalty. The tokens seen so far are marked on the device, so a step needs nothing from the host.

use burn::tensor::{Int, Tensor};
use cubecl::prelude::*;

use crate::Device;
use crate::cursor::{TOKEN, WORDS};
use crate::device::Work;
use crate::kernel::{FLAT_GROUP, flat_grid, flat_index, group_of};

/// Marks each cursor's token with a one in its row of `seen`, and returns the logits with those of all marked tokens
/// lowered: divided by `penalty`, or multiplied where they are negative.
pub fn penalize_repeats(
    device: &Device,
    logits: &Tensor<2>,
    penalty: f32,
    cursors: &Tensor<2, Int>,
    seen: &mut Tensor<2>,
) -> Tensor<2> {
    let [sequences, vocabulary] = logits.dims();
    assert_eq!([seen.dims(), cursors.dims()], [[sequences, vocabulary], [sequences, WORDS]]);
    let _span = device.span(|| Work::moving("penalty", 3 * sequences * vocabulary));
    if !device.is_gpu() {
        return definition(logits.clone(), penalty, cursors.clone(), seen);
    }
    let (out, count) = (device.empty([sequences, vocabulary]), sequences * vocabulary);
    let (logits, cursors, seen, output) =
        (device.bind(logits), device.bind(cursors), device.bind(seen), device.bind(&out));
    device.launch(flat_grid(count), move |client, grid| unsafe {
        let group = group_of(FLAT_GROUP);
        penalty_kernel::launch_unchecked(client, grid, group, logits, cursors, seen, output, count, vocabulary, penalty)
    });
    out
}

fn definition(logits: Tensor<2>, penalty: f32, cursors: Tensor<2, Int>, seen: &mut Tensor<2>) -> Tensor<2> {
    let shape = logits.dims();
    let ids = Tensor::<1, Int>::arange(0..shape[1] as i64, &logits.device()).unsqueeze::<2>().expand(shape);
    let current = ids.equal(cursors.narrow(1, TOKEN, 1).expand(shape));
    seen.inplace(|seen| seen.mask_fill(current, 1.0));
    let lowered = (logits.clone() / penalty).mask_where(logits.clone().lower_elem(0.0), logits.clone() * penalty);
    logits.mask_where(seen.clone().greater_elem(0.0), lowered)
}

#[cube(launch_unchecked)]
fn penalty_kernel(
    logits: &[f32],
    cursors: &[u32],
    seen: &mut [f32],
    out: &mut [f32],
    count: usize,
    vocabulary: usize,
    penalty: f32,
) {
    let index = flat_index();
    if index < count {
        if cursors[index / vocabulary * WORDS + TOKEN] as usize == index % vocabulary {
            seen[index] = 1.0f32;
        }
        let logit = logits[index];
        let lowered = select(logit < 0.0f32, logit * penalty, logit / penalty);
        out[index] = select(seen[index] > 0.0f32, lowered, logit);
    }
}
