//! Copying rows within a matrix: how one beam's part of the cache becomes another's.

use burn::tensor::{Int, Tensor};
use cubecl::prelude::*;

use crate::Device;
use crate::device::Work;
use crate::kernel::{FLAT_GROUP, flat_grid, flat_index, group_of, vector_size};

/// In each of `matrices`, copies the first row of each pair over the second. No row may be both read and written.
pub fn copy_rows(device: &Device, matrices: Vec<&mut Tensor<2>>, pairs: &[[usize; 2]]) {
    let Some(&last) = pairs.as_flattened().iter().max().filter(|_| !matrices.is_empty()) else { return };
    assert!(matrices.iter().all(|matrix| last < matrix.dims()[0]));
    let _span = device.span(|| Work::moving("copy", matrices.iter().map(|it| 2 * pairs.len() * it.dims()[1]).sum()));
    if !device.is_gpu() {
        return matrices.into_iter().for_each(|matrix| definition(device, matrix, pairs));
    }
    let count = pairs.len();
    let pairs = device.words(pairs.as_flattened().iter().map(|&row| row as u32).collect(), [count, 2]);
    for matrix in matrices {
        let size = vector_size(&[matrix.dims()[1]]);
        let (width, matrix, pairs) = (matrix.dims()[1] / size, device.bind(&*matrix), device.bind(&pairs));
        device.launch(flat_grid(count * width), move |client, grid| unsafe {
            copy_kernel::launch_unchecked(client, grid, group_of(FLAT_GROUP), size, matrix, pairs, count, width)
        });
    }
}

fn definition(device: &Device, matrix: &mut Tensor<2>, pairs: &[[usize; 2]]) {
    let [_, width] = matrix.dims();
    for run in pairs.chunk_by(|pair, next| pair[1] + 1 == next[1]) {
        // A selection owns its values. A slice would share the matrix's, and the assignment would copy them all.
        let sources: Tensor<1, Int> = device.words(run.iter().map(|pair| pair[0] as u32).collect(), [run.len()]);
        let (values, first) = (matrix.clone().select(0, sources), run[0][1]);
        matrix.inplace(|matrix| matrix.slice_assign([first..first + run.len(), 0..width], values));
    }
}

#[cube(launch_unchecked)]
fn copy_kernel<N: Size>(matrix: &mut [Vector<f32, N>], pairs: &[u32], count: usize, width: usize) {
    let index = flat_index();
    if index < count * width {
        let pair = index / width * 2;
        let value = matrix[pairs[pair] as usize * width + index % width];
        matrix[pairs[pair + 1] as usize * width + index % width] = value;
    }
}
