//! Copying chosen rows: for splicing media among tokens, growing or unrolling a cache, and cutting a grid into squares.

use burn::tensor::{Int, Tensor};
use cubecl::prelude::*;
use rayon::prelude::*;

use crate::Device;
use crate::cpu::Host;
use crate::device::Work;
use crate::kernel::{FLAT_GROUP, flat_grid, flat_index, group_of, vector_size};

/// Stands for a row of zeros.
const PADDING: u32 = i32::MAX as u32;

/// A new matrix of the `rows` of `source`, in that order.
pub fn select_rows(device: &Device, source: &Tensor<2>, rows: impl ExactSizeIterator<Item = usize>) -> Tensor<2> {
    let mut target = device.empty([rows.len(), source.dims()[1]]);
    gather_rows(device, source, rows, &mut target, 0);
    target
}

/// The same, with zeros for each row that is `None`.
pub fn select_padded_rows(device: &Device, source: &Tensor<2>, rows: impl Iterator<Item = Option<usize>>) -> Tensor<2> {
    let [source_rows, width] = source.dims();
    let checked = |row: usize| u32::try_from(row).ok().filter(|_| row < source_rows).expect("the row is in the source");
    let rows: Vec<u32> = rows.map(|row| row.map_or(PADDING, checked)).collect();
    let shape = [rows.len(), width];
    let _span = device.span(|| Work::moving("gather", 2 * rows.len() * width));
    if !device.is_gpu() {
        let (source, mut out) = (Host::floats(source), vec![0.0; rows.len() * width]);
        let (source, copies) = (&*source, out.par_chunks_mut(width).zip(rows).filter(|(_, row)| *row != PADDING));
        copies.for_each(|(target, row)| target.copy_from_slice(&source[row as usize * width..][..width]));
        return device.floats(out, shape);
    }
    let target = device.empty(shape);
    launch(device, source, &device.words(rows, [shape[0]]), &target, 0);
    target
}

/// Copies the `rows` of `source`, in that order, over the rows of `target` from `first` on.
pub fn gather_rows(
    device: &Device,
    source: &Tensor<2>,
    rows: impl IntoIterator<Item = usize>,
    target: &mut Tensor<2>,
    first: usize,
) {
    let ([source_rows, width], [target_rows, target_width]) = (source.dims(), target.dims());
    let rows: Vec<u32> = rows.into_iter().map(|row| row as u32).collect();
    let count = rows.len();
    assert!(
        width == target_width && first + count <= target_rows && rows.iter().all(|&row| (row as usize) < source_rows)
    );
    if count == 0 {
        return;
    }
    let rows = device.words(rows, [count]);
    let _span = device.span(|| Work::moving("gather", 2 * count * width));
    if !device.is_gpu() {
        return target.inplace(|target| definition(source.clone(), rows, target, first));
    }
    launch(device, source, &rows, target, first);
}

fn launch(device: &Device, source: &Tensor<2>, rows: &Tensor<1, Int>, target: &Tensor<2>, first: usize) {
    let ([count], [_, width]) = (rows.dims(), source.dims());
    let size = vector_size(&[width]);
    let (source, rows, target) = (device.bind(source), device.bind(rows), device.bind(target));
    device.launch(flat_grid(count * width / size), move |client, grid| unsafe {
        gather_kernel::launch_unchecked(
            client,
            grid,
            group_of(FLAT_GROUP),
            size,
            source,
            rows,
            target,
            count,
            width / size,
            first,
        )
    });
}

fn definition(source: Tensor<2>, rows: Tensor<1, Int>, target: Tensor<2>, first: usize) -> Tensor<2> {
    let ([count], [_, width]) = (rows.dims(), source.dims());
    target.slice_assign([first..first + count, 0..width], source.select(0, rows))
}

#[cube(launch_unchecked)]
fn gather_kernel<N: Size>(
    source: &[Vector<f32, N>],
    rows: &[u32],
    target: &mut [Vector<f32, N>],
    count: usize,
    width: usize,
    first: usize,
) {
    let index = flat_index();
    if index < count * width {
        let row = rows[index / width];
        let mut values = Vector::<f32, N>::new(0.0f32);
        if row != PADDING {
            values = source[row as usize * width + index % width];
        }
        target[first * width + index] = values;
    }
}
