//! Samples given directly, and resampling against tones worked out at 16 kHz.

use std::f64::consts::TAU;
use std::hash::{BuildHasher, RandomState};

use ocellus_media::{Audio, MediaError};

use super::{medium, mono};

/// A tone that swells and fades, so that it holds no other frequencies.
fn tone(hertz: f64, rate: u32, count: usize) -> Vec<f32> {
    let swell = |index: f64| 0.5 - 0.5 * (TAU * index / count as f64).cos();
    let sample = |index: f64| swell(index) * (TAU * hertz * index / f64::from(rate)).sin();
    (0..count).map(|index| sample(index as f64) as f32).collect()
}

fn worst_difference(found: &[f32], expected: &[f32]) -> f32 {
    found.iter().zip(expected).map(|(a, b)| (a - b).abs()).fold(0.0, f32::max)
}

#[test]
fn a_tone_keeps_its_pitch_level_and_phase() {
    for rate in [8_000, 11_025, 15_999, 22_050, 24_000, 44_100, 44_101, 48_000, 96_000, 192_000] {
        for hertz in [440.0, 0.46 * f64::from(rate.min(16_000))] {
            let audio = Audio::from_samples(&tone(hertz, rate, rate as usize), rate, 1).unwrap();
            assert_eq!(audio.seconds(), 1.0);
            let difference = worst_difference(audio.samples(), &tone(hertz, 16_000, 16_000));
            assert!(difference < 1e-4, "{hertz} Hz at {rate} is off by {difference}");
        }
    }
}

#[test]
fn what_lies_above_8_khz_is_removed() {
    for (rate, hertz) in [(44_100, 8_050.0), (44_100, 15_000.0), (48_000, 8_050.0), (48_000, 23_000.0)] {
        let audio = Audio::from_samples(&tone(hertz, rate, 20_000), rate, 1).unwrap();
        let level = worst_difference(audio.samples(), &[0.0; 20_000]);
        assert!(level < 1e-5, "{hertz} Hz at {rate} leaves {level}");
    }
}

#[test]
fn the_length_is_rounded_up() {
    for (rate, count, expected) in [(48_000, 1, 1), (48_000, 1536, 512), (48_000, 1537, 513), (8_000, 1, 2)] {
        assert_eq!(Audio::from_samples(&vec![0.5; count], rate, 1).unwrap().samples().len(), expected);
    }
}

#[test]
fn channels_are_averaged_and_16_khz_is_kept_exactly() {
    assert!(mono(&medium()).samples() == medium());
    assert_eq!(Audio::from_samples(&[1.0, 0.0, 0.5, -0.25, -0.25, -0.25], 16_000, 3).unwrap().samples(), [0.5, -0.25]);
}

#[test]
fn bad_samples_are_refused() {
    let refusal = |samples: &[f32], rate, channels| Audio::from_samples(samples, rate, channels).unwrap_err();
    for rate in [16_000, 48_000] {
        assert!(matches!(refusal(&[], rate, 1), MediaError::NoSamples));
        for bad in [f32::NAN, f32::INFINITY] {
            assert!(matches!(refusal(&[0.0, bad], rate, 1), MediaError::NonFiniteSamples));
        }
    }
    assert!(matches!(refusal(&[f32::MAX; 4000], 48_000, 1), MediaError::NonFiniteSamples));
    for rate in [0, 999, 768_001, u32::MAX] {
        assert!(matches!(refusal(&[0.0], rate, 1), MediaError::BadSampleRate { .. }));
    }
    for channels in [0, 2, usize::MAX] {
        assert!(matches!(refusal(&[0.0; 3], 16_000, channels), MediaError::RaggedChannels { .. }));
    }
}

#[test]
fn sounds_compare_and_hash_by_their_samples() {
    let window = mono(&medium()).windows(1.0).remove(1).audio;
    let (copy, state) = (mono(window.samples()), RandomState::new());
    assert_eq!((&window, state.hash_one(&window)), (&copy, state.hash_one(&copy)));
    assert_ne!(mono(&[0.5]), mono(&[0.25]));
    assert_ne!(state.hash_one(mono(&[0.5])), state.hash_one(mono(&[0.25])));
    assert_eq!(format!("{:?}", mono(&medium())), "Audio(2.311 s)");
}
