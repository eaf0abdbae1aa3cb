//! The sound type.

mod decode;
#[cfg(not(target_family = "wasm"))]
mod file;
mod mel;
mod mixer;
mod resample;
mod windows;

use std::fmt;
use std::hash::{Hash, Hasher};
use std::io::Cursor;
use std::ops::Range;
use std::sync::Arc;

pub use self::mel::{MelRecipe, MelSettings};
use self::mixer::Mixer;
pub use self::windows::AudioWindow;
use crate::{MediaError, MediaLimits};

/// One channel of finite samples at [`Audio::SAMPLE_RATE`], with full scale at -1 and 1. It always has at least one
/// sample, and clones share theirs. Two sounds are equal when their samples are.
#[derive(Clone)]
pub struct Audio {
    recording: Arc<Vec<f32>>,
    range: Range<usize>,
}

impl Audio {
    /// Samples a second.
    pub const SAMPLE_RATE: u32 = 16_000;

    /// Decodes WAV, FLAC, MP3, Ogg Vorbis, or MP4 with AAC-LC or ALAC, told apart by content.
    ///
    /// The channels are averaged and resampled as they are decoded. The silence that an encoder adds at both ends is
    /// removed where the file states its length.
    ///
    /// # Errors
    /// If the bytes are of another format, cut short or corrupt, or hold no sound or more than [`MediaLimits`] allow.
    pub fn decode(bytes: &[u8]) -> Result<Audio, MediaError> {
        Self::decode_within(bytes, MediaLimits::DEFAULT)
    }

    /// [`Audio::decode`] with other limits.
    pub fn decode_within(bytes: &[u8], limits: MediaLimits) -> Result<Audio, MediaError> {
        decode::decode(&mut Cursor::new(bytes), limits)
    }

    /// Reads a file as [`Audio::decode`] does, a piece at a time. Other codecs and containers, such as Opus, WebM and
    /// AIFF, go through the `ffmpeg` on `PATH`. Of a video, the first sound track is read.
    ///
    /// A pipe is first copied to a temporary file, since several formats cannot be read in one pass.
    ///
    /// # Errors
    /// As [`Audio::decode`], and if the file cannot be read or needs an ffmpeg that is not installed.
    #[cfg(not(target_family = "wasm"))]
    pub fn open(path: impl AsRef<std::path::Path>) -> Result<Audio, MediaError> {
        Self::open_within(path, MediaLimits::DEFAULT)
    }

    /// [`Audio::open`] with other limits.
    #[cfg(not(target_family = "wasm"))]
    pub fn open_within(path: impl AsRef<std::path::Path>, limits: MediaLimits) -> Result<Audio, MediaError> {
        file::open(path.as_ref(), limits)
    }

    /// Averages and resamples `channels` interleaved channels. One channel at 16 kHz is kept exactly.
    ///
    /// # Errors
    /// If there are no samples, one is not finite, they do not divide into the channels, or the rate lies outside 1 to
    /// 768 kHz.
    pub fn from_samples(samples: &[f32], sample_rate: u32, channels: usize) -> Result<Audio, MediaError> {
        Self::from_samples_within(samples, sample_rate, channels, MediaLimits::DEFAULT)
    }

    /// [`Audio::from_samples`] with other limits.
    pub fn from_samples_within(
        samples: &[f32],
        sample_rate: u32,
        channels: usize,
        limits: MediaLimits,
    ) -> Result<Audio, MediaError> {
        let mut mixer = Mixer::new(limits);
        mixer.admit(samples.len().checked_div(channels).unwrap_or(0) as u64, Some(sample_rate))?;
        mixer.push(samples, sample_rate, channels)?;
        mixer.finish()
    }

    /// The samples, from first to last.
    pub fn samples(&self) -> &[f32] {
        &self.recording[self.range.clone()]
    }

    /// How long the sound lasts.
    pub fn seconds(&self) -> f64 {
        seconds_of(self.range.len())
    }

    fn bits(&self) -> impl Iterator<Item = u32> {
        self.samples().iter().map(|sample| sample.to_bits())
    }
}

/// [`Audio::SAMPLE_RATE`] as a count.
const SECOND: usize = Audio::SAMPLE_RATE as usize;

fn seconds_of(samples: usize) -> f64 {
    samples as f64 / SECOND as f64
}

impl PartialEq for Audio {
    fn eq(&self, other: &Audio) -> bool {
        std::ptr::eq(self.samples(), other.samples()) || self.bits().eq(other.bits())
    }
}

impl Eq for Audio {}

impl Hash for Audio {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_usize(self.range.len());
        self.bits().for_each(|bits| state.write_u32(bits));
    }
}

impl fmt::Debug for Audio {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Audio({:.3} s)", self.seconds())
    }
}
