//! The audio containers.

use std::sync::LazyLock;

use ocellus_fuzz::{Parser, accepted, files, texts};
use ocellus_media::Audio;

use crate::{LIMITS, file_of, wholes};

static SOUNDS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| files("fuzz/seeds/sounds"));

pub const SOUND: Parser =
    Parser { name: "sound", seeds: || SOUNDS.clone(), rounds: 2000, property: a_sound_is_whole_and_within_the_limit };

/// The checksums are kept right, since any change would otherwise stop at them.
pub const OGG: Parser = Parser {
    name: "ogg",
    seeds: || SOUNDS.iter().filter(|seed| seed.starts_with(b"OggS")).cloned().collect(),
    rounds: 300,
    property: |file| a_sound_is_whole_and_within_the_limit(&resealed(file)),
};

/// The input is the samples, and also the content of the chunks around them.
pub const WAV: Parser = Parser {
    name: "wav",
    seeds: || texts(&["data\x04\0\0\0abcdfmt \x10\0\0\0", "RIFF\x7f\0\0\0WAVELIST"]),
    rounds: 1000,
    property: samples_come_back_from_among_other_chunks,
};

fn a_sound_is_whole_and_within_the_limit(file: &[u8]) -> Option<()> {
    let sound = accepted(Audio::decode_within(file, LIMITS))?;
    assert!(sound.seconds() > 0.0 && sound.seconds() <= LIMITS.audio_seconds as f64, "{sound:?}");
    assert!(sound.samples().iter().all(|sample| sample.is_finite()));
    assert_eq!(Audio::open(file_of(file).path()).unwrap(), sound, "a file is read otherwise than its bytes");
    for whole in wholes(file, &SOUNDS).filter(|whole| states_its_length(whole)) {
        assert_eq!(Audio::decode(whole).unwrap(), sound, "a part of a file gave another sound");
    }
    Some(())
}

/// Ogg, MP3 without a summary and MP4 in fragments do not, so a cut between two of their blocks leaves a valid file.
fn states_its_length(seed: &[u8]) -> bool {
    !seed.starts_with(b"OggS") && !seed.starts_with(b"\xff") && !seed.windows(4).any(|name| name == b"moof")
}

fn resealed(file: &[u8]) -> Vec<u8> {
    let mut file = file.to_vec();
    let mut rest = &mut file[..];
    while let Some(size) = page_size(rest) {
        let page = rest.split_off_mut(..size).unwrap();
        page[22..26].fill(0);
        let shift = |sum: u32, _: u8| (sum << 1) ^ ((sum >> 31) * 0x04c1_1db7);
        let sum = page.iter().fold(0u32, |sum, &byte| (0..8).fold(sum ^ (u32::from(byte) << 24), shift));
        page[22..26].copy_from_slice(&sum.to_le_bytes());
    }
    file
}

/// The length of the whole page that `bytes` begin with.
fn page_size(bytes: &[u8]) -> Option<usize> {
    let segments = bytes.get(27..27 + usize::from(*bytes.get(26)?))?;
    let size = 27 + segments.len() + segments.iter().copied().map(usize::from).sum::<usize>();
    (size <= bytes.len()).then_some(size)
}

fn chunk(name: &[u8; 4], content: &[u8]) -> Vec<u8> {
    [&name[..], &(content.len() as u32).to_le_bytes(), content, &[0][..content.len() % 2]].concat()
}

fn samples_come_back_from_among_other_chunks(input: &[u8]) -> Option<()> {
    let pairs = Some(input.as_chunks::<2>().0).filter(|pairs| !pairs.is_empty())?;
    // One channel of 16-bit samples at 16 kHz.
    let format = chunk(b"fmt ", b"\x01\0\x01\0\x80\x3e\0\0\0\x7d\0\0\x02\0\x10\0");
    let chunks = [b"WAVE".to_vec(), chunk(b"JUNK", input), format, chunk(b"data", pairs.as_flattened())];
    let file = chunk(b"RIFF", &[chunks.concat(), chunk(b"LIST", input)].concat());
    let samples: Vec<f32> = pairs.iter().map(|&pair| f32::from(i16::from_le_bytes(pair)) / 32768.0).collect();
    assert_eq!(Audio::decode(&file).unwrap().samples(), samples);
    Some(())
}
