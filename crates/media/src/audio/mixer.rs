//! Gathers pieces of sound, at any rate and with any channels, into an `Audio`.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::resample::Resampler;
use super::{Audio, SECOND};
use crate::{MediaError, MediaLimits};

const RATES: RangeInclusive<u32> = 1_000..=768_000;

/// Each new rate plans a filter, and an MP3 can claim another at every frame.
const MAX_RATE_CHANGES: usize = 1000;

/// The frames that are mixed at a time. A frame is one sample of each channel.
const PIECE_FRAMES: usize = 4096;

/// Holds only the result and one piece at the source's rate.
pub(super) struct Mixer {
    samples: Vec<f32>,
    piece: Vec<f32>,
    /// Present while the source's rate is not 16 kHz.
    resampler: Option<Resampler>,
    rate_changes: usize,
    max_seconds: u64,
}

impl Mixer {
    pub(super) fn new(limits: MediaLimits) -> Mixer {
        let max_seconds = limits.audio_seconds;
        Mixer { samples: Vec::new(), piece: Vec::new(), resampler: None, rate_changes: 0, max_seconds }
    }

    /// Judges the length that a header states. Only whole seconds count, since it may include a codec's padding.
    pub(super) fn admit(&self, frames: u64, rate: Option<u32>) -> Result<(), MediaError> {
        match rate.filter(|rate| RATES.contains(rate)).map(|rate| frames / u64::from(rate)) {
            Some(seconds) if seconds > self.max_seconds => Err(too_long(&seconds.to_string(), self.max_seconds)),
            _ => Ok(()),
        }
    }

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
                Some(resampler) => {
                    resampler.push(&self.piece, |done| append(&mut self.samples, done, self.max_seconds))?
                }
                None => append(&mut self.samples, &self.piece, self.max_seconds)?,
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
        self.rate_changes += 1;
        if self.rate_changes > MAX_RATE_CHANGES {
            return Err(MediaError::AudioDamaged { cause: "its sample rate keeps changing".into() });
        }
        if let Some(resampler) = self.resampler.take() {
            resampler.finish(|done| append(&mut self.samples, done, self.max_seconds))?;
        }
        if rate != Audio::SAMPLE_RATE {
            let resampler = RATES.contains(&rate).then(|| Resampler::new(rate)).flatten();
            let refusal = MediaError::BadSampleRate { rate, min: *RATES.start(), max: *RATES.end() };
            self.resampler = Some(resampler.ok_or(refusal)?);
        }
        Ok(())
    }
}

fn append(samples: &mut Vec<f32>, more: &[f32], max_seconds: u64) -> Result<(), MediaError> {
    if !more.iter().all(|sample| sample.is_finite()) {
        return Err(MediaError::NonFiniteSamples);
    }
    let length = samples.len() + more.len();
    if length as u64 > max_seconds.saturating_mul(SECOND as u64) {
        return Err(too_long(&format!("more than {max_seconds}"), max_seconds));
    }
    // A browser never gets memory back, so this grows by a quarter where `Vec` would double.
    if length > samples.capacity() && samples.try_reserve_exact(more.len() + length / 4).is_err() {
        return Err(MediaError::AudioTooLong { minutes: length / (60 * SECOND) });
    }
    samples.extend_from_slice(more);
    Ok(())
}

fn too_long(seconds: &str, limit: u64) -> MediaError {
    MediaError::LimitExceeded { name: "audio_seconds", found: format!("the audio lasts {seconds} seconds"), limit }
}
