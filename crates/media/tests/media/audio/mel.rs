//! Log-mel features against transformers. `tests/reference/mel.py` describes the answers.

use ocellus_media::{MediaError, MelSettings};

use super::{medium, mono};
use crate::{in_repository, read};

fn settings(name: &str) -> MelSettings {
    let (htk, kaldi) = (MelSettings::htk_magnitude(), MelSettings::kaldi_power());
    match name {
        "htk" => htk,
        "htk-varied" => MelSettings {
            bins: 20,
            frame_length: 401,
            hop_length: 120,
            fft_length: 1024,
            min_frequency: 125.0,
            max_frequency: 7600.0,
            preemphasis: 0.9,
            input_scale: 3.0,
            floor: 0.02,
            mean: Some((0..20).map(|bin| bin as f32 / 4.0 - 2.0).collect()),
            deviation: Some((0..20).map(|bin| bin as f32 / 8.0 + 0.5).collect()),
            ..htk
        },
        "htk-lookahead" => MelSettings { preemphasis_within_frame: false, ..settings("htk-varied") },
        "kaldi" => kaldi,
        "kaldi-varied" => MelSettings {
            bins: 23,
            frame_length: 301,
            hop_length: 100,
            fft_length: 360,
            preemphasis: 0.5,
            min_frequency: 60.0,
            max_frequency: 7000.0,
            ..kaldi
        },
        _ => panic!("no settings are named {name}"),
    }
}

#[test]
fn features_equal_transformers() {
    let answers = String::from_utf8(read(&in_repository("tests/fixtures/answers/mel.json"))).unwrap();
    let lines: Vec<_> = answers.lines().filter_map(|line| line.strip_prefix("[\"")?.split_once("\",")).collect();
    assert!(!lines.is_empty());
    for (name, numbers) in lines {
        let numbers: Vec<f64> = numbers.trim_end_matches([']', ',']).split(',').map(|n| n.parse().unwrap()).collect();
        let (settings, count, frames) = (settings(name), numbers[0] as usize, numbers[1] as usize);
        let features: Vec<_> = mono(&medium()[..count]).log_mel(&settings).into_iter().map(f64::from).collect();
        assert_eq!((settings.frames(count), features.len()), (frames, frames * settings.bins), "{name} of {count}");

        let means = features.chunks(settings.bins).map(|row| row.iter().sum::<f64>() / row.len() as f64);
        let rows = features.chunks(settings.bins).enumerate();
        let chosen = rows.filter(|(index, _)| [0, frames / 2, frames - 1].contains(index)).flat_map(|(_, row)| row);
        let found: Vec<_> = means.chain(chosen.copied()).collect();
        assert_eq!(found.len(), numbers.len() - 2);
        let worst = found.iter().zip(&numbers[2..]).map(|(a, b)| (a - b).abs()).max_by(f64::total_cmp).unwrap_or(0.0);
        assert!(worst < 3e-5, "{name} of {count} samples is off by {worst}");
    }
}

#[test]
fn silence_gives_the_floor_and_the_loudest_sound_stays_finite() {
    for (name, floor) in [("htk", 0.001_f32.ln()), ("kaldi", 0.0)] {
        assert!(mono(&[0.0; 800]).log_mel(&settings(name)).iter().all(|value| (value - floor).abs() < 1e-6));
        assert!(mono(&[f32::MAX; 800]).log_mel(&settings(name)).iter().all(|value| value.is_finite()));
    }
    assert_eq!([0, 399].map(|count| settings("kaldi").frames(count)), [0, 0]);
}

#[test]
fn settings_out_of_range_are_named_and_give_no_features() {
    let htk = MelSettings::htk_magnitude;
    let cases = [
        ("bins", MelSettings { bins: 0, ..htk() }),
        ("bins", MelSettings { bins: usize::MAX, ..htk() }),
        ("frame_length", MelSettings { frame_length: usize::MAX, ..htk() }),
        ("hop_length", MelSettings { hop_length: 0, ..htk() }),
        ("fft_length", MelSettings { fft_length: 256, ..htk() }),
        ("fft_length", MelSettings { fft_length: 1 << 30, ..htk() }),
        ("min_frequency", MelSettings { min_frequency: f64::NAN, ..htk() }),
        ("max_frequency", MelSettings { max_frequency: 0.0, ..htk() }),
        ("floor", MelSettings { floor: 0.0, ..htk() }),
        ("preemphasis", MelSettings { preemphasis: f64::INFINITY, ..htk() }),
        ("input_scale", MelSettings { input_scale: 1e300, ..htk() }),
        ("mean", MelSettings { mean: Some(vec![0.0; 3]), ..htk() }),
        ("deviation", MelSettings { deviation: Some(vec![0.0; 128]), ..htk() }),
    ];
    for (expected, settings) in cases {
        assert!(matches!(settings.validate(), Err(MediaError::BadMelSetting { name, .. }) if name == expected));
        assert_eq!(mono(&[0.5; 800]).log_mel(&settings), []);
        let _ = settings.frames(usize::MAX);
    }
}
