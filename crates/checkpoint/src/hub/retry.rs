//! Which failures are worth another try, and when.

use std::time::{Duration, SystemTime};

use ureq::http::HeaderMap;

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

/// The pause that a response asks for: by `Retry-After`, in seconds or as a date, or by the hub's own
/// `RateLimit: "resolvers";r=0;t=55`, which comes with every answer and counts only when no request remains.
pub(super) fn asked_pause(headers: &HeaderMap) -> Option<Duration> {
    let text = |name: &str| headers.get(name)?.to_str().ok();
    let seconds = |text: &str| text.parse().ok().map(Duration::from_secs);
    let date = |name: &str| httpdate::parse_http_date(text(name)?).ok();
    // The server's clock may differ from ours.
    let until_date = || date("retry-after")?.duration_since(date("date").unwrap_or_else(SystemTime::now)).ok();
    let field = |name: &str| text("ratelimit")?.split(';').find_map(|part| part.trim().strip_prefix(name));
    let until_reset = || field("t=").filter(|_| field("r=") == Some("0")).and_then(seconds);
    text("retry-after").and_then(seconds).or_else(until_date).or_else(until_reset)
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
