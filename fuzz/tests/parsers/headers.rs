//! The headers of the hub's answers.

/// The module is private, and needs nothing else of its crate.
#[path = "../../../crates/checkpoint/src/hub/headers.rs"]
mod values;

use std::path::{Component, Path};
use std::time::Duration;

use ocellus_fuzz::{Parser, texts};
use ureq::http::{HeaderMap, HeaderName};

pub const ETAG: Parser = Parser {
    name: "etag",
    seeds: || texts(&["\"0123456789abcdef\"", "W/\"5d41-a_b\"", "abc"]),
    rounds: 5000,
    property: an_etag_names_one_file_in_the_cache,
};

pub const RANGE: Parser = Parser {
    name: "range",
    seeds: || texts(&["bytes 0-99/1000", "bytes 4294967296-4294967299/*", "bytes */1000"]),
    rounds: 5000,
    property: a_range_starts_at_its_first_number,
};

/// `Retry-After`, a line break, and `RateLimit`.
pub const PAUSE: Parser = Parser {
    name: "pause",
    seeds: || texts(&["7\n", "Sun, 06 Nov 1994 08:50:07 GMT\n\"api\";r=9;t=2", "\n\"resolvers\";r=0;t=55"]),
    rounds: 5000,
    property: a_pause_is_one_that_was_asked_for,
};

fn an_etag_names_one_file_in_the_cache(input: &[u8]) -> Option<()> {
    let header = String::from_utf8_lossy(input);
    let etag = values::parse_etag(&header)?;
    assert!(matches!(Vec::from_iter(Path::new(&etag).components())[..], [Component::Normal(_)]), "{etag:?}");
    // A dot could make it another blob's partial file.
    assert!(etag.len() < 200 && !etag.contains(['.', '/', '\\', ':', '\0']) && header.contains(&etag), "{etag:?}");
    assert_eq!(values::parse_etag(&format!("W/\"{etag}\"")), Some(etag));
    Some(())
}

fn a_range_starts_at_its_first_number(input: &[u8]) -> Option<()> {
    let header = String::from_utf8_lossy(input);
    assert_eq!(values::range_start(&format!("bytes 12-{header}")), Some(12));
    let start = values::range_start(&header)?;
    assert!(header.starts_with("bytes ") && numbers(&header).next() == Some(start), "{start}");
    Some(())
}

fn a_pause_is_one_that_was_asked_for(input: &[u8]) -> Option<()> {
    let (after, limit) = str::from_utf8(input).ok()?.split_once('\n')?;
    let pause = |after: &str, limit: &str| {
        let mut headers = HeaderMap::new();
        for (name, value) in [("date", "Sun, 06 Nov 1994 08:49:37 GMT"), ("retry-after", after), ("ratelimit", limit)] {
            headers.insert(HeaderName::from_static(name), value.parse().ok()?);
        }
        Some(values::asked_pause(&headers))
    };
    let (both, by_after, by_limit) = (pause(after, limit)?, pause(after, "")?, pause("", limit)?);
    assert_eq!(both, by_after.or(by_limit));
    assert_eq!(pause("Sun, 06 Nov 1994 08:50:07 GMT", limit)?, Some(Duration::from_secs(30)));
    if let Some(pause) = by_after.filter(|_| !after.contains(':')) {
        assert_eq!(Vec::from_iter(numbers(after)), [pause.as_secs()]);
    }
    if let Some(pause) = by_limit {
        assert!(limit.contains("r=0") && numbers(limit).any(|number| number == pause.as_secs()), "{pause:?}");
    }
    both.map(drop)
}

fn numbers(text: &str) -> impl Iterator<Item = u64> {
    text.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok())
}
