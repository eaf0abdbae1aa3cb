//! Results that several threads fill side by side.

/// Values that are each written once, so are never cleared.
pub struct Output {
    values: Vec<f32>,
    start: *mut f32,
    count: usize,
}

// SAFETY: the callers of `write` keep to separate values.
unsafe impl Sync for Output {}

impl Output {
    pub fn new(count: usize) -> Self {
        let mut values = Vec::with_capacity(count);
        Self { start: values.as_mut_ptr(), values, count }
    }

    /// # Safety
    /// No other thread may write to the same places.
    #[inline(always)]
    pub unsafe fn write(&self, at: usize, values: &[f32]) {
        assert!(at + values.len() <= self.count);
        // SAFETY: the places lie within the allocation, and are this thread's.
        unsafe { self.start.add(at).copy_from_nonoverlapping(values.as_ptr(), values.len()) }
    }

    /// # Safety
    /// Every value must have been written.
    pub unsafe fn finish(mut self) -> Vec<f32> {
        // SAFETY: the caller's promise.
        unsafe { self.values.set_len(self.count) };
        self.values
    }
}

/// Cuts a row-major matrix into bands of columns of the given widths, so that threads can fill them side by side.
pub fn column_bands(matrix: &mut [f32], widths: impl Iterator<Item = usize> + Clone) -> Vec<Vec<&mut [f32]>> {
    let mut bands: Vec<Vec<&mut [f32]>> = widths.clone().map(|_| Vec::new()).collect();
    for mut row in matrix.chunks_mut(widths.clone().sum()) {
        for (band, width) in bands.iter_mut().zip(widths.clone()) {
            band.push(row.split_off_mut(..width).expect("the widths add up to a row"));
        }
    }
    bands
}
