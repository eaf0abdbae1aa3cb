//! Log-mel features. Like the references, they are worked out in `f64`: a quiet bin beside a loud one needs it.

mod filters;
mod settings;

use std::f64::consts::TAU;

use realfft::RealFftPlanner;

use self::filters::Triangle;
pub use self::settings::{MelRecipe, MelSettings};
use super::Audio;

impl Audio {
    /// Returns [`MelSettings::frames`] rows of `settings.bins` features, or none if [`MelSettings::validate`] refuses
    /// the settings. The whole sound is used, however long.
    pub fn log_mel(&self, settings: &MelSettings) -> Vec<f32> {
        if settings.validate().is_err() {
            return Vec::new();
        }
        let (window, triangles) = (window(settings), Triangle::bank(settings));
        let fft = RealFftPlanner::<f64>::new().plan_fft_forward(settings.fft_length);
        let (mut frame, mut lines, mut scratch) = (fft.make_input_vec(), fft.make_output_vec(), fft.make_scratch_vec());
        let mut spectrum = vec![0.0; lines.len()];
        let frames = settings.frames(self.samples().len());
        let mut features = Vec::with_capacity(frames * settings.bins);
        for index in 0..frames {
            frame.fill(0.0);
            let samples = emphasised(self.samples(), index * settings.hop_length, settings);
            for ((slot, weight), sample) in frame.iter_mut().zip(&window).zip(samples) {
                *slot = weight * sample;
            }
            // It fails only on buffers of other lengths than those it made.
            let _ = fft.process_with_scratch(&mut frame, &mut lines, &mut scratch);
            for (slot, line) in spectrum.iter_mut().zip(&lines) {
                *slot = match settings.recipe {
                    MelRecipe::HtkMagnitude => line.norm_sqr().sqrt(),
                    MelRecipe::KaldiPower => line.norm_sqr(),
                };
            }
            let sums = triangles.iter().map(|triangle| triangle.gather(&spectrum));
            features.extend(sums.enumerate().map(|(bin, sum)| feature(sum, bin, settings)));
        }
        features
    }
}

fn window(settings: &MelSettings) -> Vec<f64> {
    let (level, period) = match settings.recipe {
        MelRecipe::HtkMagnitude => (0.5, settings.frame_length),
        MelRecipe::KaldiPower => (0.54, settings.frame_length - 1),
    };
    (0..settings.frame_length).map(|index| level - (1.0 - level) * (TAU * index as f64 / period as f64).cos()).collect()
}

/// The scaled and pre-emphasised samples of the frame that begins at `start` in the padded sound, and on without end.
fn emphasised(samples: &[f32], start: usize, settings: &MelSettings) -> impl Iterator<Item = f64> {
    let padding = settings.padding();
    let at =
        move |place: usize| place.checked_sub(padding).and_then(|place| samples.get(place)).map_or(0.0, |&x| x.into());
    let first = start + usize::from(settings.preemphasis > 0.0 && !settings.preemphasis_within_frame);
    (first..).scan(at(start), move |before: &mut f64, place| {
        let sample = at(place);
        Some(settings.input_scale * (sample - settings.preemphasis * std::mem::replace(before, sample)))
    })
}

fn feature(sum: f64, bin: usize, settings: &MelSettings) -> f32 {
    let floored = match settings.recipe {
        MelRecipe::HtkMagnitude => sum + settings.floor,
        MelRecipe::KaldiPower => sum.max(settings.floor),
    };
    let statistic =
        |values: &Option<Vec<f32>>, neutral| values.as_ref().map_or(neutral, |values| f64::from(values[bin]));
    ((floored.ln() - statistic(&settings.mean, 0.0)) / statistic(&settings.deviation, 1.0)) as f32
}
