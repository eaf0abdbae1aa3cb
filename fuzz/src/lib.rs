//! Tries the properties of parsers on mutations of valid inputs.
//!
//! A test calls [`check`]. In an ordinary build that replays the committed finds and runs seeded mutations. In the
//! build of `cargo xtask fuzz` the same test runs libFuzzer.

mod clock;
#[cfg(fuzzing)]
mod guided;
mod inputs;
mod judge;
mod mutate;
mod seeded;
mod source;

pub use inputs::{files, root, saved_forms, texts};
pub use seeded::faults;
pub use source::MemorySource;

/// The most bytes of a seed or a mutation.
const LONGEST_INPUT: usize = 16 << 10;

/// A parser, and what must hold of it.
pub struct Parser {
    /// The first line of its finds.
    pub name: &'static str,
    /// Inputs to mutate, most of them valid.
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// How many mutations an ordinary test run tries.
    pub rounds: u64,
    /// Panics if a property does not hold, and gives `None` for an input that was properly refused.
    pub property: fn(&[u8]) -> Option<()>,
}

/// Tests the parsers of one target of `cargo xtask fuzz`.
pub fn check(target: &str, parsers: &'static [Parser]) {
    #[cfg(fuzzing)]
    guided::run(target, parsers);
    let faults = faults(target, parsers);
    assert!(faults.is_empty(), "\n{}", faults.join("\n\n"));
}

/// Passes on a value. An error must be one line that is safe to print.
#[track_caller]
pub fn accepted<T>(outcome: Result<T, impl std::fmt::Display>) -> Option<T> {
    if let Err(error) = &outcome {
        let message = error.to_string();
        assert!(!message.is_empty() && !message.contains(char::is_control), "the message is {message:?}");
    }
    outcome.ok()
}
