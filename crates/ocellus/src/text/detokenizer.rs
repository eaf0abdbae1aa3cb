//! Turns tokens into text as they come, in pieces that join to what decoding them all at once gives.

use super::Tokenizer;
use crate::Error;

/// A token's text depends on its neighbours, so new tokens are decoded after the last piece's, whose text is then cut off.
#[derive(Clone)]
pub struct Detokenizer<'a> {
    tokenizer: &'a Tokenizer,
    window: Vec<u32>,
    /// How many of the window's tokens have been given out.
    given: usize,
    verbatim: bool,
}

impl<'a> Detokenizer<'a> {
    pub fn new(tokenizer: &'a Tokenizer) -> Self {
        Self { tokenizer, window: Vec::new(), given: 0, verbatim: false }
    }

    /// Gives the tokens' bytes as they are, where a tokenizer's decoder might drop the first space.
    pub fn verbatim(tokenizer: &'a Tokenizer) -> Self {
        Self { verbatim: true, ..Self::new(tokenizer) }
    }

    /// Returns the text that is now certain, which may be none.
    pub fn push(&mut self, id: u32) -> Result<String, Error> {
        if !self.tokenizer.is_text(id) {
            return Ok(String::new());
        }
        self.window.push(id);
        // A run of fallback bytes is decoded as a whole, and one bad byte spoils all of it.
        if !self.verbatim && self.tokenizer.fallback_byte(id).is_some() {
            return Ok(String::new());
        }
        let piece = self.pending()?;
        if piece.ends_with(char::REPLACEMENT_CHARACTER) {
            return Ok(String::new());
        }
        self.window.drain(..self.given);
        self.given = self.window.len();
        Ok(piece)
    }

    /// The text that has not been given out, as it stands.
    pub fn pending(&self) -> Result<String, Error> {
        if self.verbatim {
            let bytes: Vec<u8> = self.window[self.given..].iter().flat_map(|&id| self.tokenizer.bytes(id)).collect();
            return Ok(String::from_utf8_lossy(&bytes).into_owned());
        }
        let (before, all) = (self.tokenizer.decode(&self.window[..self.given])?, self.tokenizer.decode(&self.window)?);
        Ok(all.chars().skip(before.chars().count()).collect())
    }
}
