//! The kernel of every large product. A panel is a few vectors' worth of tokens, transposed so that a lane is a token.
//! The other operand's values are broadcast from its rows as they lie, so it needs no packing.

use pulp::{Simd, WithSimd};

use super::{Aligned, View, lanes, transpose, with_simd};

/// The rows whose sums are in registers at a time.
pub const ROWS: usize = 6;

/// The vectors across a panel: as many as leave registers for the operands.
const fn vectors<S: Simd>() -> usize {
    match (S::IS_SCALAR, S::REGISTER_COUNT) {
        (false, 32..) => 4,
        _ => 2,
    }
}

/// The most tokens in a panel.
pub fn widest() -> usize {
    struct Widest;
    impl WithSimd for Widest {
        type Output = usize;

        fn with_simd<S: Simd>(self, _: S) -> usize {
            vectors::<S>() * S::F32_LANES
        }
    }
    with_simd(Widest)
}

/// Makes a panel of the rows of `tokens`, and returns its width: their number, padded with zeros to whole vectors.
pub fn pack(tokens: View, panel: &mut Aligned) -> usize {
    let ([count, depth], width) = (tokens.shape, tokens.shape[0].next_multiple_of(lanes()));
    let panel = panel.reuse(depth * width);
    if count < width {
        panel.fill(0.0);
    }
    transpose(tokens, panel, width);
    width
}

/// Sets `sums` to the product of `rows` and `panel`, or with `add` adds that. Both slices are aligned, and as wide.
pub fn multiply(rows: View, panel: &[f32], sums: &mut [f32], add: bool) {
    with_simd(Product { rows, panel, sums, add });
}

struct Product<'a> {
    rows: View<'a>,
    panel: &'a [f32],
    sums: &'a mut [f32],
    add: bool,
}

impl WithSimd for Product<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        match self.sums.len() / (self.rows.shape[0] * S::F32_LANES) {
            1 => self.run::<S, 1>(simd),
            2 => self.run::<S, 2>(simd),
            3 if const { vectors::<S>() > 2 } => self.run::<S, 3>(simd),
            4 if const { vectors::<S>() > 2 } => self.run::<S, 4>(simd),
            _ => unreachable!("the panel is too wide"),
        }
    }
}

impl Product<'_> {
    #[inline(always)]
    fn run<S: Simd, const V: usize>(self, simd: S) {
        let View { values, shape: [count, depth], strides: [stride, step] } = self.rows;
        let panel = bytemuck::cast_slice::<f32, S::f32s>(self.panel).as_chunks::<V>().0;
        let sums = bytemuck::cast_slice_mut::<f32, S::f32s>(self.sums).as_chunks_mut::<V>().0;
        assert!(step == 1 && panel.len() == depth && sums.len() == count);
        let mut row = 0;
        while row < count {
            let (values, sums) = (&values[row * stride..], &mut sums[row..]);
            row += match count - row {
                ROWS.. => tile::<S, ROWS, V>(simd, values, stride, panel, sums, self.add),
                4.. => tile::<S, 4, V>(simd, values, stride, panel, sums, self.add),
                _ => tile::<S, 1, V>(simd, values, stride, panel, sums, self.add),
            };
        }
    }
}

/// Does the first `R` rows, and returns `R`.
#[inline(always)]
fn tile<S: Simd, const R: usize, const V: usize>(
    simd: S,
    values: &[f32],
    stride: usize,
    panel: &[[S::f32s; V]],
    sums: &mut [[S::f32s; V]],
    add: bool,
) -> usize {
    assert!((R - 1) * stride + panel.len() <= values.len());
    let sums: &mut [_; R] = sums.first_chunk_mut().expect("there are sums for each row");
    let mut held = if add { *sums } else { [[simd.splat_f32s(0.0); V]; R] };
    for (column, &tokens) in panel.iter().enumerate() {
        for (row, held) in held.iter_mut().enumerate() {
            // SAFETY: the last value of the last row was checked above.
            let value = simd.splat_f32s(unsafe { *values.get_unchecked(row * stride + column) });
            for at in 0..V {
                held[at] = simd.mul_add_e_f32s(value, tokens[at], held[at]);
            }
        }
    }
    *sums = held;
    R
}
