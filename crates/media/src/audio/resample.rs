//! Brings one channel to 16 kHz as it arrives, with no delay and no aliasing.

use rubato::audioadapter_buffers::direct::InterleavedSlice;
use rubato::{Fft, FixedSync, Resampler as _, WindowFunction};

use super::SECOND;
use crate::MediaError;

/// The least length of the low-pass filter, in samples at the lower rate. It keeps all below 7.5 kHz.
const FILTER_LENGTH: usize = 512;

pub(super) struct Resampler {
    filter: Fft<f32>,
    rate: u32,
    /// The part of a block that has arrived.
    input: Vec<f32>,
    output: Vec<f32>,
    /// How much output still precedes the first sample's time.
    delay: usize,
    taken: u64,
    given: u64,
}

impl Resampler {
    pub(super) fn new(rate: u32) -> Option<Resampler> {
        let source = rate as usize;
        let divisor = (1..=SECOND).rfind(|&n| SECOND.is_multiple_of(n) && source.is_multiple_of(n))?;
        // The delay is half a block, so blocks of even length make it a whole number of samples at both rates.
        let periods = FILTER_LENGTH.div_ceil(source.min(SECOND) / divisor).next_multiple_of(2);
        let block = periods * (source / divisor);
        let window = WindowFunction::BlackmanHarris2;
        let filter = Fft::new_custom(source, SECOND, block, 1, 1, window, FixedSync::Both).ok()?;
        let (output, delay) = (vec![0.0; filter.output_frames_next()], filter.output_delay());
        Some(Resampler { filter, rate, input: Vec::with_capacity(block), output, delay, taken: 0, given: 0 })
    }

    pub(super) fn rate(&self) -> u32 {
        self.rate
    }

    /// Calls `emit` with whatever output these samples complete.
    pub(super) fn push(
        &mut self,
        mut samples: &[f32],
        mut emit: impl FnMut(&[f32]) -> Result<(), MediaError>,
    ) -> Result<(), MediaError> {
        self.taken += samples.len() as u64;
        while let Some((first, rest)) = samples.split_at_checked(self.filter.input_frames_next() - self.input.len()) {
            self.input.extend_from_slice(first);
            emit(self.run_block()?)?;
            samples = rest;
        }
        self.input.extend_from_slice(samples);
        Ok(())
    }

    /// Calls `emit` with the rest.
    pub(super) fn finish(mut self, mut emit: impl FnMut(&[f32]) -> Result<(), MediaError>) -> Result<(), MediaError> {
        while self.owed() > 0 {
            emit(self.run_block()?)?;
        }
        Ok(())
    }

    /// The output is as long as the input, rounded up to a whole sample.
    fn owed(&self) -> usize {
        ((self.taken * SECOND as u64).div_ceil(self.rate.into()) - self.given) as usize
    }

    /// Filters the waiting input, followed by silence if it is short of a block.
    fn run_block(&mut self) -> Result<&[f32], MediaError> {
        let (input_length, output_length) = (self.filter.input_frames_next(), self.output.len());
        self.input.resize(input_length, 0.0);
        // rubato panics on a spectrum that is not finite. Below this bound no sum over a block overflows.
        if !self.input.iter().all(|sample| sample.abs() < 1e24) {
            return Err(MediaError::NonFiniteSamples);
        }
        let failed = |cause: String| MediaError::AudioDamaged { cause };
        let (input, output) = InterleavedSlice::new(&self.input, 1, input_length)
            .and_then(|input| Ok((input, InterleavedSlice::new_mut(&mut self.output, 1, output_length)?)))
            .map_err(|error| failed(error.to_string()))?;
        self.filter.process_into_buffer(&input, &mut { output }, None).map_err(|error| failed(error.to_string()))?;
        self.input.clear();
        let start = std::mem::take(&mut self.delay);
        let length = (output_length - start).min(self.owed());
        self.given += length as u64;
        Ok(&self.output[start..][..length])
    }
}
