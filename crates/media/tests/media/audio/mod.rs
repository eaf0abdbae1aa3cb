//! Sounds. Files are made from the test sounds with the ffmpeg on `PATH`, which `cargo xtask test` provides.

mod codecs;
mod mel;
#[cfg(unix)]
mod programs;
mod refusals;
mod samples;
mod windows;

use std::path::Path;

use ocellus_media::Audio;

use crate::folder::Folder;
use crate::{in_repository, read};

const MEDIUM: &str = "tests/fixtures/sounds/medium.wav";

/// The samples of `MEDIUM`, read without the decoder.
fn medium() -> Vec<f32> {
    let bytes = read(&in_repository(MEDIUM));
    bytes[44..].as_chunks().0.iter().map(|&sample| f32::from(i16::from_le_bytes(sample)) / 32768.0).collect()
}

/// A folder that holds `MEDIUM` as `in.wav`.
fn folder() -> Folder {
    let folder = Folder::new();
    folder.write("in.wav", read(&in_repository(MEDIUM)));
    folder
}

fn mono(samples: &[f32]) -> Audio {
    Audio::from_samples(samples, Audio::SAMPLE_RATE, 1).unwrap()
}

pub fn open(path: &Path) -> Audio {
    Audio::open(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// Decodes without ffmpeg, and checks that opening the file gives the same.
pub fn decode(path: &Path) -> Audio {
    let audio = Audio::decode(&read(path)).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    assert_eq!(audio, open(path), "{}", path.display());
    audio
}

/// The size of the difference as a share of the size of `expected`. A shift by one sample makes it 0.2 for `MEDIUM`.
pub fn relative_error(found: &[f32], expected: &[f32]) -> f32 {
    let difference: f32 = found.iter().zip(expected).map(|(a, b)| (a - b).powi(2)).sum();
    (difference / expected.iter().map(|sample| sample.powi(2)).sum::<f32>()).sqrt()
}

fn position_of(mark: &[u8], bytes: &[u8]) -> usize {
    bytes.windows(mark.len()).position(|window| window == mark).unwrap()
}
