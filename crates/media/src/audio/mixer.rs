//! Gathers pieces of sound, at any rate and with any channels, into an `Audio`.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::resample::Resampler;
use super::{Audio, SECOND};
use crate::MediaError;

const RATES: RangeInclusive<u32> = 1_000..=768_000;

/// Twelve hours, or 2.8 GB. A few megabytes of compressed silence can claim far more.
const MAX_SAMPLES: usize = 12 * 3600 * SECOND;

/// The frames that are mixed at a time. A frame is one sample of each channel.
const PIECE_FRAMES: usize = 4096;

/// Holds only the result and one piece at the source's rate.
#[derive(Default)]
pub(super) struct Mixer {
    samples: Vec<f32>,
    piece: Vec<f32>,
    /// Present while the source's rate is not 16 kHz.
    resampler: Option<Resampler>,
}

impl Mixer {
    /// Appends interleaved samples. The rate and the channels may change, as they do where files were joined.
    pub(super) fn push(&mut self, samples: &[f32], rate: u32, channels: usize) -> Result<(), MediaError> {
        if channels == 0 || !samples.len().is_multiple_of(channels) {
            return Err(MediaError::RaggedChannels { length: samples.len(), channels });
        }
        self.set_rate(rate)?;
        // Adding zero turns -0 into 0, so that equal samples have equal bits.
        let mean = |frame: &[f32]| (frame.iter().copied().map(f64::from).sum::<f64>() / channels as f64) as f32 + 0.0;
        for frames in samples.chunks(PIECE_FRAMES.saturating_mul(channels)) {
            self.piece.clear();
            self.piece.extend(frames.chunks_exact(channels).map(mean));
            match &mut self.resampler {
                Some(resampler) => resampler.push(&self.piece, |done| append(&mut self.samples, done))?,
                None => append(&mut self.samples, &self.piece)?,
            }
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<Audio, MediaError> {
        self.set_rate(Audio::SAMPLE_RATE)?;
        if self.samples.is_empty() {
            return Err(MediaError::NoSamples);
        }
        self.samples.shrink_to_fit();
        Ok(Audio { range: 0..self.samples.len(), recording: Arc::new(self.samples) })
    }

    fn set_rate(&mut self, rate: u32) -> Result<(), MediaError> {
        if rate == self.resampler.as_ref().map_or(Audio::SAMPLE_RATE, Resampler::rate) {
            return Ok(());
        }
        if let Some(resampler) = self.resampler.take() {
            resampler.finish(|done| append(&mut self.samples, done))?;
        }
        if rate != Audio::SAMPLE_RATE {
            let resampler = RATES.contains(&rate).then(|| Resampler::new(rate)).flatten();
            let refusal = MediaError::BadSampleRate { rate, min: *RATES.start(), max: *RATES.end() };
            self.resampler = Some(resampler.ok_or(refusal)?);
        }
        Ok(())
    }
}

fn append(samples: &mut Vec<f32>, more: &[f32]) -> Result<(), MediaError> {
    if !more.iter().all(|sample| sample.is_finite()) {
        return Err(MediaError::NonFiniteSamples);
    }
    let length = samples.len() + more.len();
    // A browser never gets memory back, so this grows by a quarter where `Vec` would double.
    if length > MAX_SAMPLES
        || length > samples.capacity() && samples.try_reserve_exact(more.len() + length / 4).is_err()
    {
        return Err(MediaError::AudioTooLong { minutes: length.min(MAX_SAMPLES) / (60 * SECOND) });
    }
    samples.extend_from_slice(more);
    Ok(())
}
