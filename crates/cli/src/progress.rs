//! Progress on standard error: a bar on a terminal, and elsewhere one line for each large download.

use std::io::IsTerminal;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};
use ocellus::{LoadProgress, Stage};

use crate::terminal;

const BYTES: &str = "{msg} [{wide_bar}] {bytes} of {total_bytes}, {bytes_per_sec}";
const COUNT: &str = "{msg} [{wide_bar}] {pos} of {len}, {elapsed}";
const OPEN_COUNT: &str = "{msg}, token {pos}, {elapsed}";
const WAIT: &str = "{msg}, {elapsed}";

/// The bar of the task in hand, with its label.
#[derive(Clone, Default)]
pub struct Progress(Arc<Mutex<Option<(String, ProgressBar)>>>);

impl Progress {
    pub fn loading(&self, progress: LoadProgress<'_>) {
        match progress {
            LoadProgress::Download { file, done, total } => {
                let label = format!("Downloading {}", file.escape_debug());
                if self.show(&label, BYTES, done, total) && total >= 1 << 20 && !std::io::stderr().is_terminal() {
                    terminal::note(&format!("{label} ({})", HumanBytes(total)));
                }
            }
            LoadProgress::Weights { done, total } => _ = self.show("Loading weights", BYTES, done, total),
            LoadProgress::Note(note) => {
                self.clear();
                terminal::note(&format!("note: {note}"));
            }
            _ => _ = self.show("Compiling shaders", WAIT, 0, 1),
        }
    }

    pub fn quantizing(&self, done: u64, total: u64) {
        self.show("Quantising", BYTES, done, total);
    }

    pub fn counting(&self, label: &str, done: usize, total: usize) {
        self.show(label, COUNT, done as u64, total as u64);
    }

    pub fn working(&self, stage: Stage, done: usize, total: usize) {
        let (label, template) = match stage {
            Stage::Upload => ("Loading weights for the media", WAIT),
            Stage::Encode => ("Encoding tiles and recordings", COUNT),
            Stage::Prefill => ("Reading prompt tokens", COUNT),
            _ => ("Answering", OPEN_COUNT),
        };
        self.show(label, template, done as u64, total as u64);
    }

    /// Takes the bar off the screen.
    pub fn clear(&self) {
        if let Some((_, bar)) = self.0.lock().unwrap_or_else(PoisonError::into_inner).take() {
            bar.finish_and_clear();
        }
    }

    /// Returns whether this began a new task.
    fn show(&self, label: &str, template: &str, done: u64, total: u64) -> bool {
        let mut current = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, bar)) = current.as_ref().filter(|(shown, _)| shown == label) {
            bar.set_position(done);
            return false;
        }
        *current = None;
        let style = ProgressStyle::with_template(template).expect("the templates are valid").progress_chars("=> ");
        let bar = ProgressBar::new(total)
            .with_style(style)
            .with_message(label.to_owned())
            .with_position(done)
            .with_finish(ProgressFinish::AndClear);
        bar.enable_steady_tick(Duration::from_millis(200));
        *current = Some((label.to_owned(), bar));
        true
    }
}
