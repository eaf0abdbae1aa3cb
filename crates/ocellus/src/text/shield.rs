//! Keeps what users write from becoming control tokens.
//!
//! Wherever a control token could begin in a user's text, its first character gives way to a private-use one. The text
//! goes through the template like that, the tokenizer picks out the template's own control tokens, and only then do the
//! characters return. So other text is tokenised exactly as it would be anyway, even if the template trims it.

use std::collections::HashSet;

use crate::Error;

/// The stand-ins for one request.
pub struct Shield<'a> {
    controls: Vec<&'a str>,
    /// Each first character of a control token, and its stand-in.
    swaps: Vec<(char, char)>,
}

impl<'a> Shield<'a> {
    /// Chooses stand-ins that occur in none of `texts`.
    pub fn new<'t>(
        controls: impl Iterator<Item = &'a str>,
        texts: impl Iterator<Item = &'t str>,
    ) -> Result<Self, Error> {
        const STAND_INS: std::ops::RangeInclusive<char> = '\u{f0000}'..='\u{10fffd}';
        let controls: Vec<&str> = controls.collect();
        let taken: HashSet<char> = texts.flat_map(str::chars).filter(|c| STAND_INS.contains(c)).collect();
        let firsts: HashSet<char> = controls.iter().filter_map(|control| control.chars().next()).collect();
        let swaps: Vec<(char, char)> = firsts.iter().copied().zip(STAND_INS.filter(|c| !taken.contains(c))).collect();
        if swaps.len() < firsts.len() {
            return Err(Error::InvalidRequest("the text uses every private-use character; remove some of them".into()));
        }
        Ok(Self { controls, swaps })
    }

    /// A text that ends part-way into a control token counts too, since the next text may complete it. So does another
    /// letter case, which a template may change.
    pub fn cover(&self, text: &str) -> String {
        let trimmed = text.trim_end().as_bytes();
        let begins_control = |at: usize| {
            let rest = trimmed.get(at..).unwrap_or_default();
            self.controls.iter().any(|control| control.bytes().zip(rest).all(|(a, b)| a.eq_ignore_ascii_case(b)))
        };
        let swap = |(at, c)| self.swaps.iter().find(|swap| swap.0 == c && begins_control(at)).map_or(c, |swap| swap.1);
        text.char_indices().map(swap).collect()
    }

    pub fn is_control(&self, text: &str) -> bool {
        self.controls.contains(&text)
    }

    pub fn uncover(&self, c: char) -> char {
        self.swaps.iter().find(|(_, stand_in)| *stand_in == c).map_or(c, |swap| swap.0)
    }
}

#[cfg(test)]
mod tests {
    use super::Shield;

    const CONTROLS: [&str; 3] = ["<|end|>", "<image>", "[INST]"];

    #[test]
    fn no_way_of_splitting_a_control_token_survives() {
        for control in CONTROLS {
            for cut in 0..control.len() {
                let texts = [format!("\u{f0000} <{}  ", &control[..cut]), format!("{} b", &control[cut..])];
                let shield = Shield::new(CONTROLS.into_iter(), texts.iter().map(String::as_str)).unwrap();
                let joined: String = texts.iter().map(|text| shield.cover(text).trim().to_owned()).collect();
                assert!(CONTROLS.iter().all(|control| !joined.contains(control)), "{joined}");
                let restored: String = joined.chars().map(|c| shield.uncover(c)).collect();
                assert_eq!(restored, texts.map(|text| text.trim().to_owned()).concat());
            }
        }
    }

    #[test]
    fn other_text_is_left_alone() {
        let text = "if a < b [see <images>] then <|ending|>.";
        assert_eq!(Shield::new(CONTROLS.into_iter(), [text].into_iter()).unwrap().cover(text), text);
    }
}
