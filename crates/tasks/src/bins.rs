//! Converts between pixels and the bins that locations name, in float32 as transformers does.

/// How many bins each side of a picture has.
pub(crate) const BINS: u64 = 1000;

/// The pixel at the centre of a bin, rounded down. `index` is the place in a list of alternating x and y.
pub(crate) fn to_pixel(bin: u64, index: usize, size: (usize, usize)) -> u32 {
    ((bin as f32 + 0.5) * bin_length(index, size)) as u32
}

/// The bin that holds a coordinate, or the nearest one.
pub(crate) fn to_bin(coordinate: f64, index: usize, size: (usize, usize)) -> u64 {
    ((coordinate as f32 / bin_length(index, size)) as u64).min(BINS - 1)
}

/// The pixels of whole points. An x with no y is dropped.
pub(crate) fn to_pixels(bins: &[u64], size: (usize, usize)) -> Vec<u32> {
    bins.as_chunks::<2>().0.iter().flat_map(|&[x, y]| [to_pixel(x, 0, size), to_pixel(y, 1, size)]).collect()
}

fn bin_length(index: usize, (width, height): (usize, usize)) -> f32 {
    let side = if index.is_multiple_of(2) { width } else { height };
    (side as f64 / BINS as f64) as f32
}
