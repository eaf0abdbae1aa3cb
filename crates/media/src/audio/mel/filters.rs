//! The triangular filters that gather a spectrum into mel bins.

use super::{MelRecipe, MelSettings};
use crate::Audio;

/// One bin's weights for the run of spectrum lines that it covers. A narrow one may cover none.
pub(super) struct Triangle {
    start: usize,
    weights: Vec<f64>,
}

impl Triangle {
    /// Triangles evenly spaced in mels. Each peaks at one where its neighbours end.
    pub(super) fn bank(settings: &MelSettings) -> Vec<Triangle> {
        // The HTK and Kaldi scales are multiples of this one, and the factor cancels.
        let mel = |hertz: f64| (hertz / 700.0).ln_1p();
        let (low, high) = (mel(settings.min_frequency), mel(settings.max_frequency));
        let corners =
            (0..settings.bins + 2).map(|index| low + (high - low) * index as f64 / (settings.bins + 1) as f64);
        let spacing = f64::from(Audio::SAMPLE_RATE) / settings.fft_length as f64;
        let lines = (0..=settings.fft_length / 2).map(|index| index as f64 * spacing);
        let (corners, lines): (Vec<_>, Vec<_>) = match settings.recipe {
            MelRecipe::HtkMagnitude => (corners.map(|mel| 700.0 * mel.exp_m1()).collect(), lines.collect()),
            MelRecipe::KaldiPower => (corners.collect(), lines.map(mel).collect()),
        };
        corners.array_windows().map(|&corners| Triangle::new(corners, &lines)).collect()
    }

    fn new([left, peak, right]: [f64; 3], lines: &[f64]) -> Triangle {
        let start = lines.partition_point(|&line| line <= left);
        let covered = lines[start..].iter().take_while(|&&line| line < right);
        let weight = |line: &f64| ((line - left) / (peak - left)).min((right - line) / (right - peak));
        Triangle { start, weights: covered.map(weight).collect() }
    }

    pub(super) fn gather(&self, spectrum: &[f64]) -> f64 {
        self.weights.iter().zip(&spectrum[self.start..]).map(|(weight, line)| weight * line).sum()
    }
}
