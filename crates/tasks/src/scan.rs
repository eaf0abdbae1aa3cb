//! Finds runs of location tokens in an answer, as transformers' regular expressions do, in linear time.

/// The zero of each script's ten digits in Unicode 14. Python's `\d` and `int` take them all.
const ZEROS: &[u32] = &[
    0x30, 0x660, 0x6f0, 0x7c0, 0x966, 0x9e6, 0xa66, 0xae6, 0xb66, 0xbe6, 0xc66, 0xce6, 0xd66, 0xde6, 0xe50, 0xed0,
    0xf20, 0x1040, 0x1090, 0x17e0, 0x1810, 0x1946, 0x19d0, 0x1a80, 0x1a90, 0x1b50, 0x1bb0, 0x1c40, 0x1c50, 0xa620,
    0xa8d0, 0xa900, 0xa9d0, 0xa9f0, 0xaa50, 0xabf0, 0xff10, 0x104a0, 0x10d30, 0x11066, 0x110f0, 0x11136, 0x111d0,
    0x112f0, 0x11450, 0x114d0, 0x11650, 0x116c0, 0x11730, 0x118e0, 0x11950, 0x11c50, 0x11d50, 0x11da0, 0x16a60,
    0x16ac0, 0x16b50, 0x1d7ce, 0x1d7d8, 0x1d7e2, 0x1d7ec, 0x1d7f6, 0x1e140, 0x1e2f0, 0x1e950, 0x1fbf0,
];

/// The fewest tokens that count as a run.
const SHORTEST_RUN: usize = 4;

/// A token of a shape.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Token {
    Location(u64),
    Separator,
    Open,
    Close,
}

impl Token {
    pub(crate) fn bin(self) -> Option<u64> {
        if let Token::Location(bin) = self { Some(bin) } else { None }
    }
}

/// Takes one token off the front of a text.
pub(crate) type Reader = fn(&str) -> Option<(Token, &str)>;

/// Four or more tokens in a row.
pub(crate) struct Run<'a> {
    /// The label, if one was asked for, and the tokens as they were written.
    pub(crate) text: &'a str,
    pub(crate) tokens: Vec<Token>,
}

/// Reads `<loc_N>` with any number, even one that the vocabulary lacks.
pub(crate) fn location(text: &str) -> Option<(Token, &str)> {
    let digits = text.strip_prefix("<loc_")?;
    let mut bin = 0_u64;
    for (index, character) in digits.char_indices() {
        if character == '>' && index > 0 {
            return Some((Token::Location(bin), &digits[index + 1..]));
        }
        let digit =
            ZEROS.iter().find_map(|&zero| u32::from(character).checked_sub(zero).filter(|&digit| digit < 10))?;
        bin = bin.saturating_mul(10).saturating_add(digit.into());
    }
    None
}

/// Reads a location, or a token that groups locations into polygons.
pub(crate) fn polygon_token(text: &str) -> Option<(Token, &str)> {
    let words = [("<sep>", Token::Separator), ("<poly>", Token::Open), ("</poly>", Token::Close)];
    location(text).or_else(|| words.into_iter().find_map(|(word, token)| Some((token, text.strip_prefix(word)?))))
}

/// Reads up to `most` tokens in a row, and gives the text after them.
pub(crate) fn take(mut text: &str, read: Reader, most: usize) -> (Vec<Token>, &str) {
    let mut tokens = Vec::new();
    while tokens.len() < most
        && let Some((token, rest)) = read(text)
    {
        tokens.push(token);
        text = rest;
    }
    (tokens, text)
}

/// Every run in a text. With `labelled`, a run needs a label: all that stands since the last `<` or the last run.
///
/// So the tail of a token can be a label. Five locations with nothing before them are a box labelled `loc_N>`.
pub(crate) fn runs(mut text: &str, read: Reader, labelled: bool) -> Vec<Run<'_>> {
    let mut runs = Vec::new();
    while let Some(start) = text.find('<') {
        // Not reading a run that lacks its label keeps the time linear.
        let most = if labelled && start == 0 { 0 } else { usize::MAX };
        let (tokens, rest) = take(&text[start..], read, most);
        if tokens.len() < SHORTEST_RUN {
            text = &text[start + 1..];
        } else {
            runs.push(Run { text: &text[if labelled { 0 } else { start }..text.len() - rest.len()], tokens });
            text = rest;
        }
    }
    runs
}

/// White space as Python has it, which includes four ASCII separators.
pub(crate) fn is_space(character: char) -> bool {
    character.is_whitespace() || ('\x1c'..='\x1f').contains(&character)
}

/// Python's `strip`.
pub(crate) fn strip(text: &str) -> &str {
    text.trim_matches(is_space)
}
