//! The text of an answer as it grows, and the stop words that end it.

use super::Detokenizer;
use crate::Error;

pub struct StopWords {
    /// None is empty.
    pub words: Vec<String>,
    /// The text ends before the word, where otherwise it ends after it.
    pub dropped: bool,
}

#[derive(Clone)]
pub struct Transcript<'a> {
    /// `None` once the text is final.
    detokenizer: Option<Detokenizer<'a>>,
    stop_words: &'a StopWords,
    text: String,
}

impl<'a> Transcript<'a> {
    pub fn new(detokenizer: Detokenizer<'a>, stop_words: &'a StopWords) -> Self {
        Self { detokenizer: Some(detokenizer), stop_words, text: String::new() }
    }

    /// Returns whether a stop word has ended the text. One counts only where it leaves a text that `may_be_final`.
    pub fn push(&mut self, token: u32, may_be_final: impl Fn(&str) -> bool) -> Result<bool, Error> {
        let Some(detokenizer) = &mut self.detokenizer else { return Ok(true) };
        let searched = self.text.len();
        self.text += &detokenizer.push(token)?;
        if self.stop_words.words.is_empty() {
            return Ok(false);
        }
        // The detokenizer may be holding back whole characters, and this token may be the last that they need.
        let settled = self.text.len();
        self.text += detokenizer.pending()?.trim_end_matches(char::REPLACEMENT_CHARACTER);
        let cut_at = |end: usize| {
            let text = self.text.get(..end)?;
            let longest = self.stop_words.words.iter().filter(|word| text.ends_with(*word)).map(String::len).max()?;
            Some(if self.stop_words.dropped { end - longest } else { end })
        };
        let cut = (searched + 1..=self.text.len()).filter_map(cut_at).find(|&cut| may_be_final(&self.text[..cut]));
        self.text.truncate(cut.unwrap_or(settled));
        if cut.is_some() {
            self.detokenizer = None;
        }
        Ok(cut.is_some())
    }

    /// Makes the text final, with whatever was held back.
    pub fn close(&mut self) -> Result<(), Error> {
        if let Some(detokenizer) = self.detokenizer.take() {
            self.text += &detokenizer.pending()?;
        }
        Ok(())
    }

    /// What the final text is sure to begin with.
    pub fn certain(&self) -> &str {
        if self.detokenizer.is_none() || !self.stop_words.dropped {
            return &self.text;
        }
        let begun = |word: &String| {
            let starts = (1..word.len().min(self.text.len() + 1)).rev().filter_map(|length| word.get(..length));
            starts.into_iter().find(|start| self.text.ends_with(start)).map(str::len)
        };
        &self.text[..self.text.len() - self.stop_words.words.iter().filter_map(begun).max().unwrap_or(0)]
    }
}
