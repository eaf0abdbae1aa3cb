//! Work on more rows than one buffer holds the activations of.

use std::ops::Range;

use burn::tensor::Tensor;
use ocellus_shaders::{Device, copy_block, select_rows};

/// Cuts `count` rows into equal pieces of at most `most`, or fewer where rows of `width` values would overfill a buffer.
pub fn cut(device: &Device, count: usize, width: usize, most: usize) -> Vec<Range<usize>> {
    let most = (device.max_weight_buffer() / (width as u64 * 4)).min(most as u64).max(1) as usize;
    let length = count.div_ceil(count.div_ceil(most));
    (0..count).step_by(length).map(|first| first..count.min(first + length)).collect()
}

/// Some rows of `x`, which are copied unless they are all.
pub fn rows_of(device: &Device, x: &Tensor<2>, rows: Range<usize>) -> Tensor<2> {
    if rows.len() == x.dims()[0] { x.clone() } else { select_rows(device, x, rows) }
}

/// One matrix of the `count` rows of all pieces. Each is dropped before the next is made.
pub fn join(device: &Device, count: usize, pieces: impl IntoIterator<Item = Tensor<2>>) -> Tensor<2> {
    let (mut whole, mut first) = (None, 0);
    for piece in pieces {
        let [rows, width] = piece.dims();
        if rows == count {
            return piece;
        }
        copy_block(
            device,
            &piece,
            rows,
            0..width,
            whole.get_or_insert_with(|| device.empty([count, width])),
            [first, 0],
        );
        device.flush();
        first += rows;
    }
    whole.filter(|_| first == count).expect("the pieces have that many rows")
}
