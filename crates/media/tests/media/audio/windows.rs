//! Cutting a sound into windows.

use ocellus_media::Audio;

use super::{medium, mono};

/// A steady buzz, a hundred times quieter for a tenth of a second around each of `pauses`.
fn buzz(seconds: f64, pauses: &[f64]) -> Audio {
    let sample = |index: usize| {
        let is_quiet = pauses.iter().any(|pause| (index as f64 / 16_000.0 - pause).abs() < 0.05);
        [0.5, -0.5][index % 2] * if is_quiet { 0.01 } else { 1.0 }
    };
    mono(&Vec::from_iter((0..(seconds * 16_000.0) as usize).map(sample)))
}

fn ends(audio: &Audio, seconds: f64) -> Vec<f64> {
    audio.windows(seconds).iter().map(|window| window.end).collect()
}

#[test]
fn windows_share_every_sample_once_and_keep_within_the_length() {
    let speech = medium().repeat(3);
    for count in [1, 15_999, 16_000, 16_001, 32_001, 48_001, speech.len()] {
        let audio = mono(&speech[..count]);
        for seconds in [1.0, 1.00003, 1.5, 2.0, 3.0, 1e300] {
            let (mut rest, mut time) = (audio.samples(), 0.0);
            for window in audio.windows(seconds) {
                assert!(std::ptr::eq(window.audio.samples(), rest.split_off(..window.audio.samples().len()).unwrap()));
                assert_eq!(window.start, time);
                assert!((window.end - window.start - window.audio.seconds()).abs() < 1e-9);
                assert!((audio.seconds().min(0.375)..=seconds).contains(&window.audio.seconds()), "{window:?}");
                time = window.end;
            }
            assert_eq!((rest.len(), time), (0, audio.seconds()));
        }
    }
}

#[test]
fn a_cut_falls_in_a_pause_of_the_last_quarter() {
    assert_eq!(ends(&buzz(10.0, &[1.0, 3.3, 4.2, 6.5]), 4.0), [3.3, 6.5, 10.0]);
}

#[test]
fn without_a_pause_windows_are_full() {
    assert_eq!(ends(&buzz(10.0, &[]), 4.0), [4.0, 8.0, 10.0]);
}

#[test]
fn the_last_window_is_no_scrap() {
    assert_eq!(ends(&buzz(4.25, &[3.9]), 4.0), [3.25, 4.25]);
    assert_eq!(ends(&buzz(1.25, &[]), 1.0), [0.625, 1.25]);
}
