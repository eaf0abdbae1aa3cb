//! Cuts a long sound at its pauses.

use std::ops::RangeInclusive;

use super::{Audio, SECOND, seconds_of};

/// How far each side of a cut is listened to. A tenth of a second in all outlasts the hush inside a word.
const REACH: usize = SECOND / 20;

/// The distance between the places that are tried.
const STEP: usize = SECOND / 100;

/// A stretch of a longer sound.
#[derive(Clone, Debug, PartialEq)]
pub struct AudioWindow {
    /// When it begins in that sound, in seconds.
    pub start: f64,
    /// When it ends, which is when the next begins.
    pub end: f64,
    /// Its samples, which are shared with that sound.
    pub audio: Audio,
}

impl Audio {
    /// Divides the sound into windows of at most `seconds` that hold every sample once. Less than one counts as one.
    ///
    /// Each ends at the quietest point of its last quarter. A cut comes earlier where it would leave under a second, or
    /// under half of what remains if that is less.
    pub fn windows(&self, seconds: f64) -> Vec<AudioWindow> {
        let longest = (seconds.max(1.0) * SECOND as f64) as usize;
        let (mut windows, mut start) = (Vec::new(), 0);
        while let rest @ [_, ..] = &self.samples()[start..] {
            let mut length = rest.len();
            if length > longest {
                let latest = longest.min(length - SECOND.min(length / 2));
                length = quietest(rest, latest - latest / 4..=latest);
            }
            let first = self.range.start + start;
            let audio = Audio { recording: self.recording.clone(), range: first..first + length };
            windows.push(AudioWindow { start: seconds_of(start), end: seconds_of(start + length), audio });
            start += length;
        }
        windows
    }
}

/// The place with the least energy around it, and the latest of equals. All lie at least `REACH` from both ends.
fn quietest(samples: &[f32], places: RangeInclusive<usize>) -> usize {
    let energy = |place: usize| samples[place - REACH..place + REACH].iter().map(|sample| sample * sample).sum::<f32>();
    let latest = *places.end();
    let energies = places.rev().step_by(STEP).map(|place| (place, energy(place)));
    energies.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(latest, |(place, _)| place)
}
