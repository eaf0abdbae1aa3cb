//! The `Range` request header.

use std::ops::Range;

/// Which bytes of a file a request asks for.
#[derive(Debug, PartialEq)]
pub enum Wanted {
    Whole,
    /// Never empty, and never past the end.
    Part(Range<u64>),
    Unsatisfiable,
}

impl Wanted {
    /// Reads the header for a file of `size` bytes. HTTP lets a server ignore a header that is malformed or that
    /// asks for several ranges.
    pub fn parse(header: Option<&str>, size: u64) -> Self {
        match header.and_then(|header| single_range(header, size)) {
            None => Self::Whole,
            Some(bytes) if bytes.is_empty() => Self::Unsatisfiable,
            Some(bytes) => Self::Part(bytes),
        }
    }
}

fn single_range(header: &str, size: u64) -> Option<Range<u64>> {
    let number = |text: &str| text.parse::<u64>().ok();
    match header.strip_prefix("bytes=")?.trim().split_once('-')? {
        ("", suffix) => Some(size.saturating_sub(number(suffix)?)..size),
        (first, "") => Some(number(first)?..size),
        (first, last) => {
            let (first, last) = (number(first)?, number(last)?);
            (first <= last).then(|| first..size.min(last.saturating_add(1)))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Wanted::{self, Part, Unsatisfiable, Whole};

    #[test]
    fn ranges_are_clipped_refused_or_ignored() {
        const SIZE: u64 = 5 << 32;
        for (header, wanted) in [
            ("bytes=0-0", Part(0..1)),
            ("bytes=4294967296-4294967299", Part(1 << 32..(1 << 32) + 4)),
            ("bytes=7-", Part(7..SIZE)),
            ("bytes=-3", Part(SIZE - 3..SIZE)),
            ("bytes=2-18446744073709551615", Part(2..SIZE)),
            ("bytes=21474836480-", Unsatisfiable),
            ("bytes=-0", Unsatisfiable),
            ("bytes=5-2", Whole),
            ("bytes=0-1,4-5", Whole),
            ("lines=0-1", Whole),
        ] {
            assert_eq!(Wanted::parse(Some(header), SIZE), wanted, "{header}");
        }
        assert_eq!(Wanted::parse(Some("bytes=0-0"), 0), Unsatisfiable);
    }
}
