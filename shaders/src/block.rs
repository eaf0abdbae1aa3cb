//! Copying a rectangle: how a large image's heads are spread over buffers and brought together again.

use std::ops::Range;

use burn::tensor::Tensor;
use cubecl::prelude::*;

use crate::Device;
use crate::device::Work;
use crate::kernel::{FLAT_GROUP, flat_grid, flat_index, group_of};

/// Copies the `columns` of the first `rows` rows of `source` into `target`, with their corner at a row and a column.
pub fn copy_block(
    device: &Device,
    source: &Tensor<2>,
    rows: usize,
    columns: Range<usize>,
    target: &mut Tensor<2>,
    [row, column]: [usize; 2],
) {
    let ([source_rows, from_stride], [target_rows, to_stride], width) = (source.dims(), target.dims(), columns.len());
    assert!(
        rows <= source_rows && columns.end <= from_stride && row + rows <= target_rows && column + width <= to_stride
    );
    let _span = device.span(|| Work::moving("copy", 2 * rows * width));
    if !device.is_gpu() {
        let block = source.clone().slice([0..rows, columns]);
        return target.inplace(|target| target.slice_assign([row..row + rows, column..column + width], block));
    }
    let (source, target, to) = (device.bind(source), device.bind(target), row * to_stride + column);
    device.launch(flat_grid(rows * width), move |client, grid| unsafe {
        let group = group_of(FLAT_GROUP);
        block_kernel::launch_unchecked(
            client,
            grid,
            group,
            source,
            target,
            rows,
            width,
            columns.start,
            from_stride,
            to,
            to_stride,
        )
    });
}

#[cube(launch_unchecked)]
fn block_kernel(
    source: &[f32],
    target: &mut [f32],
    rows: usize,
    width: usize,
    from_start: usize,
    from_stride: usize,
    to_start: usize,
    to_stride: usize,
) {
    let index = flat_index();
    if index < rows * width {
        let (row, column) = (index / width, index % width);
        target[to_start + row * to_stride + column] = source[from_start + row * from_stride + column];
    }
}
