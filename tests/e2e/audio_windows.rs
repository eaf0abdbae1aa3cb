//! `--audio-window`, which asks one prompt of each stretch of a long sound.

use std::process::Command;

use serde::Deserialize;
use serde_json::Value;

use crate::audio_file::{RATE, WavFile, samples_of};
use crate::command::{CAT, CPU, Expect, GPU, SOUND, TINY_GEMMA4, ask, names, ocellus};
use crate::gemma::case;

const LONG: &str = "tests/fixtures/sounds/long.wav";

#[derive(Deserialize)]
struct Windowed {
    text: String,
    windows: Vec<Window>,
}

#[derive(Deserialize)]
struct Window {
    start: f64,
    end: f64,
    #[serde(flatten)]
    answer: Answer,
}

#[derive(Debug, Deserialize, PartialEq)]
struct Answer {
    text: String,
    finish_reason: String,
    prompt_token_ids: Vec<i64>,
    token_ids: Vec<u32>,
    logprobs: Vec<Value>,
}

impl Window {
    fn of<'a>(&self, samples: &'a [i16]) -> &'a [i16] {
        let [start, end] = [self.start, self.end].map(|seconds| (seconds * RATE as f64).round() as usize);
        &samples[start..end]
    }
}

impl Answer {
    /// Takes out the logprobs of the tokens, which a reused prefix may change in the last digits.
    fn take_logprobs(&mut self) -> Vec<f64> {
        self.logprobs.drain(..).map(|step| step["logprob"].as_f64().unwrap()).collect()
    }
}

fn transcribe(sound: &WavFile, device: &str, before: &[&str]) -> Command {
    let mut command = ocellus("run", TINY_GEMMA4, device);
    command.args(["Write it down.", "--no-do-sample", "--max-new-tokens", "6"]).args(before);
    command.args(["--audio", sound.path()]);
    command
}

fn in_windows(sound: &WavFile, seconds: &str) -> Windowed {
    transcribe(sound, CPU, &["--logprobs", "--audio-window", seconds]).json()
}

/// The sound lasts 18.2 s, and the model takes 8 s at once.
fn assert_windows_are_answered_as_files(device: &str, arguments: &[&str]) {
    let samples = samples_of(LONG).repeat(3);
    let command = |samples: &WavFile| transcribe(samples, device, &[&["--logprobs"], arguments].concat());
    let Windowed { text, windows } = command(&WavFile::new(&samples)).args(["--audio-window", "8"]).json();
    assert_eq!(windows.len(), 3);
    assert_eq!(windows.iter().flat_map(|window| window.of(&samples)).copied().collect::<Vec<_>>(), samples);
    assert_eq!(text, windows.iter().map(|window| &*window.answer.text).collect::<Vec<_>>().join("\n"));
    for mut window in windows {
        assert!(window.end - window.start <= 8.0);
        let mut alone: Answer = command(&WavFile::new(window.of(&samples))).json();
        let (found, expected) = (window.answer.take_logprobs(), alone.take_logprobs());
        assert_eq!((&window.answer, found.len()), (&alone, alone.token_ids.len()));
        assert!(found.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-4), "{found:?} is not {expected:?}");
    }
}

#[test]
fn each_window_is_answered_as_a_file_of_its_own() {
    assert_windows_are_answered_as_files(CPU, &[]);
}

#[test]
fn each_window_has_the_system_message_and_the_image_too() {
    assert_windows_are_answered_as_files(CPU, &["--system", "Be exact.", "--image", CAT, "--max-image-tokens", "70"]);
}

#[test]
fn each_window_is_answered_as_a_file_of_its_own_on_the_gpu() {
    assert_windows_are_answered_as_files(GPU, &[]);
}

#[test]
fn a_sound_within_one_window_gets_the_recorded_answer() {
    let case = case("gemma4-audio-medium");
    let Windowed { text, windows } = case.command(CPU).args(["--logprobs", "--audio-window", "2.5"]).json();
    let [Window { start, end, answer }] = &windows[..] else { panic!("{} windows came", windows.len()) };
    assert!(*start == 0.0 && (end - 2.311).abs() < 0.001, "{start} to {end}");
    assert_eq!(
        (&answer.prompt_token_ids, &answer.token_ids),
        (&case.expected.prompt_token_ids, &case.expected.best.token_ids)
    );
    assert_eq!(text, case.expected.best.text);
}

#[test]
fn the_cut_falls_in_a_pause() {
    let mut buzz: Vec<i16> = [8000, 8000, -8000, -8000].repeat(6 * RATE / 4);
    buzz[33 * RATE / 10..35 * RATE / 10].fill(0);
    let cut = in_windows(&WavFile::new(&buzz), "4").windows[0].end;
    assert!((3.3..=3.5).contains(&cut), "{cut}");
}

/// The sound lasts over a minute.
#[test]
fn plain_output_puts_the_times_before_each_answer() {
    let sound = WavFile::new(&samples_of(LONG).repeat(11));
    let clock = |seconds: f64| format!("00:{:02}:{:06.3}", (seconds / 60.0).floor(), seconds % 60.0);
    let line = |Window { start, end, answer }| format!("[{} --> {}] {}\n", clock(start), clock(end), answer.text);
    let expected: String = in_windows(&sound, "7.5").windows.into_iter().map(line).collect();
    assert!(expected.contains("--> 00:01:06.775] "), "{expected}");
    assert_eq!(transcribe(&sound, CPU, &["--audio-window", "7.5"]).stdout_text(), expected);
}

#[test]
fn a_window_of_no_length_is_refused() {
    for seconds in ["0", "-3", "nan", "soon"] {
        let window = format!("--audio-window={seconds}");
        ask(TINY_GEMMA4).args(["--audio", SOUND, &window]).assert_refused("audio-window");
    }
}

#[test]
fn a_window_longer_than_the_model_takes_is_refused() {
    transcribe(&WavFile::new(&samples_of(LONG).repeat(3)), CPU, &["--audio-window", "12"]).assert_refused(" 8 s");
}

#[test]
fn windows_of_two_sounds_are_refused() {
    ask(TINY_GEMMA4).args(["--audio", SOUND, "--audio", SOUND, "--audio-window", "4"]).assert_refused("audio-window");
}

#[test]
fn a_window_without_a_sound_is_noted() {
    let notes = ask(TINY_GEMMA4).args(["--max-new-tokens", "1", "--audio-window", "4"]).notes();
    assert!(names(&notes, "audio-window"), "{notes}");
}
