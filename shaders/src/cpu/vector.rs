//! Vector arithmetic. Most loops are plain and written to vectorise inside [`vectorized`]. Those that must keep values
//! in registers name their vectors, through [`with_simd`].

use pulp::{Simd, WithSimd};

/// [`vectorized`] for work that names its vectors.
#[inline(always)]
pub fn with_simd<W: WithSimd>(work: W) -> W::Output {
    // Browsers run models on the GPU, so the smallest copy of each kernel will do there.
    if cfg!(target_family = "wasm") { work.with_simd(pulp::Scalar::new()) } else { instructions().dispatch(work) }
}

#[cfg(test)]
pub static FORCED: std::sync::RwLock<Option<pulp::Arch>> = std::sync::RwLock::new(None);

#[inline(always)]
fn instructions() -> pulp::Arch {
    #[cfg(test)]
    if let Some(forced) = *FORCED.read().unwrap() {
        return forced;
    }
    pulp::Arch::new()
}

/// Runs `work` compiled for the widest vector instructions of this CPU. It and what it calls must be inlined.
#[inline(always)]
pub fn vectorized<R>(work: impl FnOnce() -> R) -> R {
    instructions().dispatch(work)
}

/// The values in a vector of [`with_simd`].
pub fn lanes() -> usize {
    struct Lanes;
    impl WithSimd for Lanes {
        type Output = usize;

        fn with_simd<S: Simd>(self, _: S) -> usize {
            S::F32_LANES
        }
    }
    with_simd(Lanes)
}

/// The values in a cache line, and in the widest vector.
pub const LINE: usize = 16;

/// Values that begin on a cache line, so that they can be seen as vectors.
#[derive(Default)]
pub struct Aligned {
    values: Vec<f32>,
    count: usize,
}

impl Aligned {
    pub fn zeros(count: usize) -> Self {
        Self { values: vec![0.0; count + LINE], count }
    }

    /// Makes it `count` values long, whatever they are.
    pub fn reuse(&mut self, count: usize) -> &mut [f32] {
        if self.values.len() < count + LINE {
            *self = Self::zeros(count);
        }
        self.count = count;
        self
    }

    #[inline(always)]
    fn range(&self) -> std::ops::Range<usize> {
        let start = (self.values.as_ptr().addr() / size_of::<f32>()).wrapping_neg() % LINE;
        if self.count == 0 { 0..0 } else { start..start + self.count }
    }
}

impl std::ops::Deref for Aligned {
    type Target = [f32];

    #[inline(always)]
    fn deref(&self) -> &[f32] {
        &self.values[self.range()]
    }
}

impl std::ops::DerefMut for Aligned {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [f32] {
        let range = self.range();
        &mut self.values[range]
    }
}

/// Asks for the line at `address`, which need not be valid. The second-level cache can await more lines than the first.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has the instruction, and it never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

const LANES: usize = 32;

/// Folds `term(a[i], b[i])` with `join` in independent lanes, which a float sum needs in order to vectorise.
#[inline(always)]
fn fold(a: &[f32], b: &[f32], start: f32, term: impl Fn(f32, f32) -> f32, join: impl Fn(f32, f32) -> f32) -> f32 {
    let ((a_blocks, a_rest), (b_blocks, b_rest)) = (a.as_chunks::<LANES>(), b[..a.len()].as_chunks::<LANES>());
    let mut lanes = [start; LANES];
    for (a, b) in a_blocks.iter().zip(b_blocks) {
        for i in 0..LANES {
            lanes[i] = join(lanes[i], term(a[i], b[i]));
        }
    }
    for half in [16, 8, 4, 2, 1] {
        for i in 0..half {
            lanes[i] = join(lanes[i], lanes[i + half]);
        }
    }
    a_rest.iter().zip(b_rest).fold(lanes[0], |total, (&a, &b)| join(total, term(a, b)))
}

/// `b` may be longer than `a`.
#[inline(always)]
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    fold(a, b, 0.0, |a, b| a * b, |a, b| a + b)
}

#[inline(always)]
pub fn sum(values: &[f32]) -> f32 {
    fold(values, values, 0.0, |a, _| a, |a, b| a + b)
}

/// Passes over NaN.
#[inline(always)]
pub fn largest(values: &[f32]) -> f32 {
    fold(values, values, f32::NEG_INFINITY, |a, _| a, |a, b| if b > a { b } else { a })
}

#[inline(always)]
pub fn softmax(scores: &mut [f32], scale: f32) {
    let top = largest(scores);
    for score in scores.iter_mut() {
        *score = exp((*score - top) * scale);
    }
    let share = 1.0 / sum(scores);
    for score in scores {
        *score *= share;
    }
}

/// Adding this leaves the nearest integer in the low bits of the sum.
const ROUND: f32 = 12_582_912.0;

/// The exponential, to about two units in the last place, saturating near the ends of `f32`. Unlike `f32::exp` it is
/// no call, so loops over it vectorise.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    // ln 2 in two parts, the first short enough that its multiples are exact.
    const LN2: (f32, f32) = (355.0 / 512.0, -2.121_944_4e-4);
    let x = x.clamp(-87.0, 87.0);
    let shifted = x * std::f32::consts::LOG2_E + ROUND;
    let twos = shifted - ROUND;
    let r = x - twos * LN2.0 - twos * LN2.1;
    let series =
        1.0 + r * (1.0 + r * (0.5 + r * (1.0 / 6.0 + r * (1.0 / 24.0 + r * (1.0 / 120.0 + r * (1.0 / 720.0))))));
    series * f32::from_bits(shifted.to_bits().wrapping_add(127) << 23)
}

/// Two to the power of values that are not positive. Far below zero it is exactly zero, and never subnormal.
#[inline(always)]
pub fn exp2<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    // Taylor's series: the powers of ln 2 over the factorials.
    const SERIES: [f32; 6] = [1.333_355_8e-3, 9.618_129e-3, 5.550_411e-2, 0.240_226_5, std::f32::consts::LN_2, 1.0];
    let round = simd.splat_f32s(ROUND + 127.0);
    let shifted = simd.add_f32s(x, round);
    let fraction = simd.sub_f32s(x, simd.sub_f32s(shifted, round));
    let mut series = simd.splat_f32s(1.540_353e-4);
    for term in SERIES {
        series = simd.mul_add_e_f32s(series, fraction, simd.splat_f32s(term));
    }
    let twos = simd.wrapping_dyn_shl_u32s(simd.transmute_u32s_f32s(shifted), simd.splat_u32s(23));
    let power = simd.mul_f32s(series, simd.transmute_f32s_u32s(twos));
    simd.select_f32s(simd.less_than_f32s(x, simd.splat_f32s(-100.0)), simd.splat_f32s(0.0), power)
}
