//! Reading the values of the hub's headers. The property tests include this file, so it uses nothing of its crate.

use std::time::{Duration, SystemTime};

use ureq::http::HeaderMap;

/// The etag as a blob's name, unless it would be unsafe as one.
pub(super) fn parse_etag(header: &str) -> Option<String> {
    let etag = header.trim_start_matches("W/").trim_matches('"');
    let is_safe = etag.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    (is_safe && (1..=128).contains(&etag.len())).then(|| etag.to_owned())
}

/// Where a `Content-Range` starts.
pub(super) fn range_start(header: &str) -> Option<u64> {
    header.strip_prefix("bytes ")?.split_once('-')?.0.parse().ok()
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
