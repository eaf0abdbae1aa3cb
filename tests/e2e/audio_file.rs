//! WAV files of one channel, with 16-bit samples at 16 kHz.

use std::fs;

use tempfile::{Builder, TempPath};

use crate::command::{SOUND, root};

pub const RATE: usize = 16_000;
const HEADER_BYTES: usize = 44;

/// The samples of a file in `tests/fixtures/sounds`.
pub fn samples_of(path: &str) -> Vec<i16> {
    let file = fs::read(root().join(path)).unwrap();
    file[HEADER_BYTES..].as_chunks().0.iter().copied().map(i16::from_le_bytes).collect()
}

/// A temporary file.
pub struct WavFile(TempPath);

impl WavFile {
    /// A fixture lends its header, in which only the two lengths change.
    pub fn new(samples: &[i16]) -> Self {
        let mut file = fs::read(root().join(SOUND)).unwrap();
        file.truncate(HEADER_BYTES);
        file.extend(samples.iter().flat_map(|sample| sample.to_le_bytes()));
        for field_end in [8, HEADER_BYTES] {
            let rest = (file.len() - field_end) as u32;
            file[field_end - 4..field_end].copy_from_slice(&rest.to_le_bytes());
        }
        let path = Builder::new().suffix(".wav").tempfile().unwrap().into_temp_path();
        fs::write(&path, file).unwrap();
        Self(path)
    }

    pub fn path(&self) -> &str {
        self.0.to_str().unwrap()
    }
}
