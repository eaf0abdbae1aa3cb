//! The tokens that Florence-2 has beyond BART's.

use crate::bins::BINS;

const BEFORE_LOCATIONS: &str = "<od> </od> <ocr> </ocr>";

/// "desciption" is the checkpoint's spelling.
const AFTER_LOCATIONS: &str = "<cap> </cap> <ncap> </ncap> <dcap> </dcap> <grounding> </grounding> <seg> </seg> <sep> \
    <region_cap> </region_cap> <region_to_desciption> </region_to_desciption> <proposal> </proposal> <poly> </poly> \
    <and>";

/// The 1,024 tokens that Microsoft's Python code appends to the tokenizer, in the order of their ids.
pub fn added_tokens() -> impl Iterator<Item = String> {
    let words = |list: &'static str| list.split(' ').map(String::from);
    words(BEFORE_LOCATIONS).chain((0..BINS).map(location)).chain(words(AFTER_LOCATIONS))
}

/// Whether `token` is one of `<loc_0>` to `<loc_999>`.
pub fn is_location(token: &str) -> bool {
    bin_of(token).is_some()
}

pub(crate) fn location(bin: u64) -> String {
    format!("<loc_{bin}>")
}

/// The bin of a location that is spelt as in the vocabulary, with no sign and no leading zero.
pub(crate) fn bin_of(token: &str) -> Option<u64> {
    let bin = token.strip_prefix("<loc_")?.strip_suffix('>')?.parse().ok()?;
    (bin < BINS && token == location(bin)).then_some(bin)
}
