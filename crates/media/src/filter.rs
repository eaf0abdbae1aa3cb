//! Resampling filters, and the fixed-point weights they give along one axis.

use std::f64::consts::PI;

/// The most fractional bits a weight can have while a sum of weighted bytes still fits in an `i32`.
const MAX_PRECISION: u32 = 22;

/// A resampling filter. All of them are antialiased: they widen when a picture shrinks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filter {
    /// A triangle that reaches one pixel each way.
    Bilinear,
    /// Keys' cubic with the coefficient -0.5, reaching two pixels each way.
    Bicubic,
    /// A windowed sinc that reaches three pixels each way.
    Lanczos,
}

impl Filter {
    /// The filter that a preprocessor config's `resample` number names, if it is one of these.
    pub fn from_pillow_code(code: u32) -> Option<Filter> {
        match code {
            1 => Some(Filter::Lanczos),
            2 => Some(Filter::Bilinear),
            3 => Some(Filter::Bicubic),
            _ => None,
        }
    }

    fn radius(self) -> f64 {
        match self {
            Filter::Bilinear => 1.0,
            Filter::Bicubic => 2.0,
            Filter::Lanczos => 3.0,
        }
    }

    fn weight(self, distance: f64) -> f64 {
        let x = distance.abs();
        let sinc = |x: f64| if x == 0.0 { 1.0 } else { (PI * x).sin() / (PI * x) };
        match self {
            _ if x >= self.radius() => 0.0,
            Filter::Bilinear => 1.0 - x,
            Filter::Bicubic if x < 1.0 => (1.5 * x - 2.5) * x * x + 1.0,
            Filter::Bicubic => ((-0.5 * x + 2.5) * x - 4.0) * x + 2.0,
            Filter::Lanczos => sinc(x) * sinc(x / 3.0),
        }
    }
}

/// The run of source pixels that one target pixel is blended from.
pub(crate) struct Window<Weight> {
    pub(crate) start: usize,
    pub(crate) weights: Vec<Weight>,
}

/// One window for each target pixel of an axis.
pub(crate) struct Windows<Weight> {
    pub(crate) windows: Vec<Window<Weight>>,
    /// The number of fractional bits in every weight.
    pub(crate) precision: u32,
}

/// The type of a rounded weight: `i16` in torchvision, and `i32` in Pillow.
pub(crate) trait Fixed: Copy + Default + Into<i32> {
    const MAX: i32;

    fn from_whole(value: f64) -> Self;
}

impl Fixed for i16 {
    const MAX: i32 = i16::MAX as i32;

    fn from_whole(value: f64) -> Self {
        value as i16
    }
}

impl Fixed for i32 {
    const MAX: i32 = i32::MAX;

    fn from_whole(value: f64) -> Self {
        value as i32
    }
}

impl<Weight: Fixed> Windows<Weight> {
    /// Rounds the weights to the most fractional bits that keep the axis' largest in their type.
    pub(crate) fn new(source_length: usize, target_length: usize, filter: Filter) -> Self {
        let scale = source_length as f64 / target_length as f64;
        let exact: Vec<_> = (0..target_length).map(|index| exact_window(index, source_length, scale, filter)).collect();
        let largest = exact.iter().flat_map(|window| &window.weights).copied().fold(0.0, f64::max);
        let fixed = |weight: f64, precision: u32| (weight * f64::from(1 << precision)).round();
        let precision = (1..=MAX_PRECISION).rfind(|&bits| fixed(largest, bits) <= f64::from(Weight::MAX)).unwrap_or(1);
        let round = |window: Window<f64>| Window {
            start: window.start,
            weights: window.weights.iter().map(|&weight| Weight::from_whole(fixed(weight, precision))).collect(),
        };
        Windows { windows: exact.into_iter().map(round).collect(), precision }
    }
}

/// The weights of target pixel `index`, cut at the picture's edges and scaled to sum to one.
fn exact_window(index: usize, source_length: usize, scale: f64, filter: Filter) -> Window<f64> {
    let stretch = scale.max(1.0);
    let (centre, reach) = (scale * (index as f64 + 0.5), filter.radius() * stretch);
    let start = (centre - reach + 0.5).max(0.0) as usize;
    let end = ((centre + reach + 0.5) as usize).min(source_length);
    let mut weights: Vec<_> =
        (start..end).map(|x| filter.weight((x as f64 - centre + 0.5) * stretch.recip())).collect();
    let total: f64 = weights.iter().sum();
    weights.iter_mut().for_each(|weight| *weight /= total);
    Window { start, weights }
}
