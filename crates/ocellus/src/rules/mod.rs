//! What the host does to a step's scores before a token is chosen, in transformers' order.

mod cuts;
mod penalties;
#[cfg(test)]
mod tests;

use ocellus_shaders::Sampling;

use crate::Options;
use crate::constraint::Mask;
use cuts::Cuts;
use penalties::Penalty;

/// A token that the rules leave, and its score.
pub type Candidate = (u32, f64);

pub struct Rules {
    /// What an encoder-decoder was asked. It takes the prompt's place in the rules that are named for the encoder.
    pub source: Option<Vec<u32>>,
    prompt_length: usize,
    end_tokens: Vec<u32>,
    penalties: Vec<Penalty>,
    cuts: Cuts,
}

impl Rules {
    /// `lengths` are the fewest and the most new tokens.
    pub fn new(options: &Options, sampling: Sampling, prompt_length: usize, lengths: [usize; 2]) -> Self {
        let end_tokens = options.eos_token_id.clone().unwrap_or_default();
        let penalties = penalties::in_order(options, &end_tokens, prompt_length, lengths);
        // Beams need a way to go on beside each way to end.
        let least = if options.num_beams.is_some_and(|beams| beams > 1) { end_tokens.len().max(1) + 1 } else { 1 };
        Self { source: None, prompt_length, cuts: Cuts::new(options, sampling, least), end_tokens, penalties }
    }

    /// The repetition penalty, if the device's sampler knows all the rest.
    pub fn only_repetition_penalty(&self) -> Option<f32> {
        match self.penalties[..] {
            _ if !self.cuts.suit_the_device() => None,
            [] => Some(1.0),
            [Penalty::Repetition(penalty)] => Some(penalty),
            _ => None,
        }
    }

    /// The tokens that may follow `sequence`, which is the prompt and the answer so far. There may be none.
    pub fn candidates(&self, sequence: &[u32], mut scores: Vec<f32>, mask: Option<&Mask>) -> Vec<Candidate> {
        // The mask commutes with every penalty but a forced token, which must come later.
        if let Some(mask) = mask {
            mask.apply(&mut scores, &self.end_tokens);
        }
        let (prompt, answer) = sequence.split_at(self.prompt_length);
        let asked = self.source.as_deref().unwrap_or(prompt);
        for penalty in &self.penalties {
            if !(matches!(penalty, Penalty::MinLength(_)) && mask.is_some_and(Mask::only_ends)) {
                penalty.apply(&mut scores, sequence, asked, answer, &self.end_tokens);
            }
        }
        let left = (0..).zip(scores).filter(|(_, score)| *score > f32::NEG_INFINITY);
        self.cuts.apply(left.map(|(token, score)| (token, f64::from(score.min(f32::MAX)))).collect())
    }
}
