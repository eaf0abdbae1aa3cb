//! Which failures are worth another try, and when.

use std::time::Duration;

use super::HubConfig;
use super::background::Interest;
use crate::CheckpointError;

/// A server that asks for a longer pause is reported in place of being waited for.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub(super) enum Failure {
    /// The same request may work later, after `pause` if the server named one.
    Passing { error: CheckpointError, pause: Option<Duration> },
    /// Trying again would change nothing.
    Final(CheckpointError),
}

impl Failure {
    pub(super) fn passing(error: CheckpointError) -> Self {
        Self::Passing { error, pause: None }
    }

    pub(super) fn into_error(self) -> CheckpointError {
        match self {
            Self::Passing { error, .. } | Self::Final(error) => error,
        }
    }
}

impl From<CheckpointError> for Failure {
    fn from(error: CheckpointError) -> Self {
        Self::Final(error)
    }
}

/// How long to tell the user to wait. A short pause has been tried already.
pub(super) fn in_words(pause: Option<Duration>) -> String {
    match pause.filter(|pause| *pause > LONGEST_PAUSE).map(|pause| pause.as_secs()) {
        Some(seconds @ ..120) => format!("{seconds} seconds"),
        Some(seconds) => format!("{} minutes", seconds.div_ceil(60)),
        None => "a few minutes".to_owned(),
    }
}

/// Counts the failures of one request, and pauses for twice as long after each.
pub(super) struct Retry<'a> {
    config: &'a HubConfig,
    interest: &'a Interest,
    failures: u32,
}

impl<'a> Retry<'a> {
    pub(super) fn new(config: &'a HubConfig, interest: &'a Interest) -> Self {
        Self { config, interest, failures: 0 }
    }

    /// Forgets the failures so far, because the work has advanced.
    pub(super) fn reset(&mut self) {
        self.failures = 0;
    }

    /// Pauses if another try is due, and otherwise returns the error.
    pub(super) fn after(&mut self, failure: Failure) -> Result<(), CheckpointError> {
        let Failure::Passing { error, pause } = failure else { return Err(failure.into_error()) };
        let backoff = self.config.backoff.saturating_mul(2u32.saturating_pow(self.failures)).min(LONGEST_PAUSE);
        let pause = pause.unwrap_or_default().max(backoff);
        if self.failures >= self.config.retries || pause > LONGEST_PAUSE || !self.interest.wait(pause) {
            return Err(error);
        }
        self.failures += 1;
        Ok(())
    }
}
