//! How far a batch has come: a bar on a terminal, and elsewhere a line now and then.

use std::collections::HashSet;
use std::io::IsTerminal;
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};
use ocellus::{Answer, FinishReason};

use super::row::Origin;
use crate::failure::Failure;
use crate::problem::Problem;
use crate::{request, terminal};

const BAR: &str = "[{wide_bar}] {pos} of {len} rows{msg}";
const BETWEEN_LINES: Duration = Duration::from_secs(10);

pub struct Tally {
    total: usize,
    /// The rows that an earlier run answered.
    earlier: usize,
    answered: usize,
    failed: usize,
    cut_off: usize,
    tokens: usize,
    resumes: bool,
    noted: HashSet<String>,
    bar: ProgressBar,
    started: Instant,
    last_line: Instant,
}

impl Tally {
    /// Of the `total` rows, some are still `open`. It `resumes` if a later run can go on from this one.
    pub fn new(total: usize, open: usize, resumes: bool) -> Self {
        let (earlier, noted, bar, now) = (total - open, HashSet::new(), ProgressBar::hidden(), Instant::now());
        let (answered, failed, cut_off, tokens) = Default::default();
        Self { total, earlier, answered, failed, cut_off, tokens, resumes, noted, bar, started: now, last_line: now }
    }

    pub fn begin(&mut self) {
        if self.earlier > 0 {
            terminal::note(&format!("Resuming: the output has {} of {} rows", self.earlier, self.total));
        }
        let style = ProgressStyle::with_template(BAR).expect("the template is valid").progress_chars("=> ");
        let bar = ProgressBar::new(self.total as u64).with_style(style).with_position(self.earlier as u64);
        self.bar = bar.with_finish(ProgressFinish::AndClear);
        self.bar.enable_steady_tick(Duration::from_millis(200));
        (self.started, self.last_line) = (Instant::now(), Instant::now());
    }

    /// Runs `write` with the bar off the screen.
    pub fn aside<T>(&self, write: impl FnOnce() -> T) -> T {
        self.bar.suspend(write)
    }

    /// Shows a note for the first row that has it.
    pub fn note(&mut self, origin: &Origin, note: String) {
        if !self.noted.contains(&note) {
            self.aside(|| terminal::note(&format!("note: {origin}: {note}")));
            self.noted.insert(note);
        }
    }

    pub fn count(&mut self, origin: &Origin, outcome: &Result<Box<Answer>, Problem>) {
        match outcome {
            Ok(answer) => {
                self.answered += 1;
                self.cut_off += usize::from(answer.finish_reason != FinishReason::Stop);
                self.tokens += request::completion_tokens(answer);
            }
            Err(problem) => {
                self.failed += 1;
                self.aside(|| terminal::note(&format!("failed: {origin}: {}", problem.message)));
            }
        }
        let (done, left) = (self.total - self.left(), self.left() as f64 / self.answered.max(1) as f64);
        let failed = if self.failed > 0 { format!(", {} failed", self.failed) } else { String::new() };
        let rest = HumanDuration(self.started.elapsed().mul_f64(left));
        let pace = (self.answered > 0).then(|| format!(", {:.1} tokens/s, {rest} left", self.speed()));
        let message = failed + &pace.unwrap_or_default();
        if !std::io::stderr().is_terminal() && self.left() > 0 && self.last_line.elapsed() >= BETWEEN_LINES {
            terminal::note(&format!("{done} of {} rows{message}", self.total));
            self.last_line = Instant::now();
        }
        self.bar.set_message(message);
        self.bar.set_position(done as u64);
    }

    /// Sums up. A row that failed makes the command fail.
    pub fn conclude(self, outcome: Result<(), Failure>) -> Result<(), Failure> {
        self.bar.finish_and_clear();
        let Self { total, earlier, answered, failed, cut_off, .. } = self;
        if earlier == total {
            terminal::note("The output has every row already; --overwrite answers them again");
            return outcome;
        }
        let (seconds, speed) = (self.started.elapsed().as_secs_f64(), self.speed());
        let done = earlier + answered;
        terminal::note(&format!(
            "Answered {done} of {total} rows; this run took {seconds:.1} s, at {speed:.1} tokens/s"
        ));
        if cut_off > 0 {
            terminal::note(&format!("note: a limit cut off {cut_off} of the answers; see their finish_reason"));
        }
        if self.resumes && matches!(outcome, Err(Failure::Interrupted)) {
            terminal::note("Run the same command to go on");
        }
        outcome?;
        let remedy = if self.resumes { "; the same command tries only those again" } else { "" };
        match failed {
            0 => Ok(()),
            _ => {
                Err(Failure::Other(format!("{failed} of {total} rows failed, and have an error in the output{remedy}")))
            }
        }
    }

    fn left(&self) -> usize {
        self.total - self.earlier - self.answered - self.failed
    }

    fn speed(&self) -> f64 {
        self.tokens as f64 / self.started.elapsed().as_secs_f64().max(1e-3)
    }
}
