//! What a log-mel front end can vary.

use crate::audio::SECOND;
use crate::{Audio, MediaError};

const MAX_BINS: usize = 512;
const MAX_FFT_LENGTH: usize = 8192;

/// A millisecond. With `MAX_BINS`, it keeps the features within 32 times the size of the sound.
const MIN_HOP_LENGTH: usize = 16;

/// The steps in which front ends differ by more than a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MelRecipe {
    /// Half a frame of silence comes first, and a frame counts only if one more sample follows it. A periodic Hann
    /// window, the magnitude spectrum, triangles that are straight in hertz, and the floor added before the logarithm.
    HtkMagnitude,
    /// No padding, a symmetric Hamming window, the power spectrum, triangles that are straight in mels, and the floor
    /// as the least value before the logarithm.
    KaldiPower,
}

/// How a sound becomes log-mel features. Lengths are in samples at 16 kHz.
#[derive(Clone, Debug, PartialEq)]
pub struct MelSettings {
    /// The padding, the window, the spectrum and the filters' shape.
    pub recipe: MelRecipe,
    /// The features in a frame.
    pub bins: usize,
    /// The samples in a frame.
    pub frame_length: usize,
    /// The distance from one frame to the next.
    pub hop_length: usize,
    /// The length to which a frame is padded for its Fourier transform.
    pub fft_length: usize,
    /// Where the lowest filter begins, in hertz.
    pub min_frequency: f64,
    /// Where the highest filter ends, in hertz.
    pub max_frequency: f64,
    /// What keeps the logarithm of silence finite.
    pub floor: f64,
    /// The share of the sample before it that is taken from each sample. Zero turns this off.
    pub preemphasis: f64,
    /// Whether a frame's first sample stands in for the one before it, as in HTK and Kaldi. Otherwise a frame with
    /// pre-emphasis begins one sample later, so that each of its samples has one before it.
    pub preemphasis_within_frame: bool,
    /// The factor applied to the samples first.
    pub input_scale: f64,
    /// What is taken from each bin's logarithm.
    pub mean: Option<Vec<f32>>,
    /// What each bin is divided by after that.
    pub deviation: Option<Vec<f32>>,
}

impl MelSettings {
    /// 128 bins up to 8 kHz from the magnitudes of 20 ms frames, as Gemma 4 publishes.
    pub fn htk_magnitude() -> MelSettings {
        MelSettings {
            recipe: MelRecipe::HtkMagnitude,
            bins: 128,
            frame_length: 320,
            hop_length: 160,
            fft_length: 512,
            min_frequency: 0.0,
            max_frequency: 8000.0,
            floor: 0.001,
            preemphasis: 0.0,
            preemphasis_within_frame: true,
            input_scale: 1.0,
            mean: None,
            deviation: None,
        }
    }

    /// 80 bins up to 7,690 Hz from the power of 25 ms frames on the 16-bit scale, as Phi-4-multimodal publishes.
    pub fn kaldi_power() -> MelSettings {
        MelSettings {
            recipe: MelRecipe::KaldiPower,
            bins: 80,
            frame_length: 400,
            max_frequency: 7690.0,
            floor: 1.0,
            preemphasis: 0.97,
            input_scale: 32768.0,
            ..MelSettings::htk_magnitude()
        }
    }

    /// How many frames a sound of this many samples gives: none if it is shorter than one.
    pub fn frames(&self, samples: usize) -> usize {
        let span = self.frame_length.saturating_add(usize::from(self.recipe == MelRecipe::HtkMagnitude));
        let spare = samples.saturating_add(self.padding()).checked_sub(span);
        spare.and_then(|spare| spare.checked_div(self.hop_length)).map_or(0, |hops| hops.saturating_add(1))
    }

    /// Checks that the settings give finite features of a reasonable size.
    ///
    /// # Errors
    /// Names the first setting that is out of range.
    pub fn validate(&self) -> Result<(), MediaError> {
        let require =
            |holds: bool, name, allowed| holds.then_some(()).ok_or(MediaError::BadMelSetting { name, allowed });
        let for_each_bin = |values: &Option<Vec<f32>>, fits: fn(&f32) -> bool| {
            values.as_ref().is_none_or(|values| values.len() == self.bins && values.iter().all(fits))
        };
        let top = f64::from(Audio::SAMPLE_RATE);
        require((1..=MAX_BINS).contains(&self.bins), "bins", "from 1 to 512")?;
        require((2..=MAX_FFT_LENGTH).contains(&self.frame_length), "frame_length", "from 2 to 8192 samples")?;
        require((MIN_HOP_LENGTH..=SECOND).contains(&self.hop_length), "hop_length", "from 16 to 16000 samples")?;
        let fits = (self.frame_length..=MAX_FFT_LENGTH).contains(&self.fft_length) && self.fft_length.is_multiple_of(2);
        require(fits, "fft_length", "even, and from the frame's length to 8192")?;
        require((0.0..top / 2.0).contains(&self.min_frequency), "min_frequency", "at least 0 and below 8000 Hz")?;
        let fits = (self.min_frequency + 1.0..=top).contains(&self.max_frequency);
        require(fits, "max_frequency", "above the lowest frequency and at most 16000 Hz")?;
        require(self.floor > 0.0 && self.floor.is_finite(), "floor", "positive and finite")?;
        require((0.0..=1.0).contains(&self.preemphasis), "preemphasis", "from 0 to 1")?;
        require(self.input_scale > 0.0 && self.input_scale <= 1e12, "input_scale", "positive and at most 1e12")?;
        require(for_each_bin(&self.mean, |mean| mean.abs() <= 1e12), "mean", "one number a bin, within 1e12 of zero")?;
        let fits = for_each_bin(&self.deviation, |deviation| (1e-12..=1e12).contains(deviation));
        require(fits, "deviation", "one number a bin, from 1e-12 to 1e12")
    }

    /// The silence that is put before the sound.
    pub(super) fn padding(&self) -> usize {
        match self.recipe {
            MelRecipe::HtkMagnitude => self.frame_length / 2,
            MelRecipe::KaldiPower => 0,
        }
    }
}
