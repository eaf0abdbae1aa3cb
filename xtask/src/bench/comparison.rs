//! What is measured beside a native peer, and how the two sides are compared.

use anyhow::{Context, Result};

use super::ours::Ours;
use super::{SMOLLM2, SMOLVLM, median};

/// One thing to measure.
#[derive(Clone, Copy)]
pub enum Figure {
    /// Tokens a second over a prompt.
    Prefill { tokens: usize },
    /// Tokens a second, generated after a prompt. Both sides attend over the same length.
    Decode { tokens: usize, after: usize, weights: Weights },
    /// Milliseconds to encode one image tile.
    Tile,
}

/// How wide the decoder's matrices are.
#[derive(Clone, Copy, PartialEq)]
pub enum Weights {
    Stored,
    /// 4.5 bits on both sides, with the scales.
    Q4,
}

impl Figure {
    /// Its row's label.
    pub fn name(self) -> String {
        match self {
            Self::Prefill { tokens } => format!("Prefill of {tokens}, tokens/s"),
            Self::Decode { tokens, after, weights } => {
                let bits = if weights == Weights::Q4 { " at 4 bits" } else { "" };
                format!("Decode of {tokens} after {after}{bits}, tokens/s")
            }
            Self::Tile => "One tile, ms".into(),
        }
    }

    /// The model that it is measured on.
    pub fn model(self) -> &'static str {
        if matches!(self, Self::Tile) { SMOLVLM } else { SMOLLM2 }
    }

    /// The weights that it is measured on.
    pub fn weights(self) -> Weights {
        if let Self::Decode { weights, .. } = self { weights } else { Weights::Stored }
    }

    /// A measured value on a scale where more is faster.
    pub fn speed(self, value: f64) -> f64 {
        if matches!(self, Self::Tile) { value.recip() } else { value }
    }

    /// The settings that were measured fastest, with their value.
    pub fn fastest<S>(self, measured: impl IntoIterator<Item = (S, f64)>) -> Result<(S, f64)> {
        let fastest = measured.into_iter().max_by(|a, b| self.speed(a.1).total_cmp(&self.speed(b.1)));
        fastest.context("the peer failed with every setting")
    }

    /// A measured value as tables show it.
    pub fn cell(self, value: f64) -> String {
        if matches!(self, Self::Tile) { format!("{value:.0}") } else { format!("{value:.1}") }
    }
}

/// Our measurements of one figure, and the ratio that it should reach.
pub struct Comparison {
    /// What is measured.
    pub figure: Figure,
    reach: f64,
    benchmarked: Vec<f64>,
    answered: Vec<f64>,
}

impl Comparison {
    /// One with no measurements yet.
    pub fn new((figure, reach): (Figure, f64)) -> Self {
        Self { figure, reach, benchmarked: Vec::new(), answered: Vec::new() }
    }

    /// Measures our side once more, in both ways.
    pub fn measure(&mut self, ours: &Ours) -> Result<()> {
        let (benchmarked, answered) = (ours.benchmark(self.figure)?, ours.answer(self.figure)?);
        eprintln!("{}: ocellus bench {benchmarked:.1}, ocellus run {answered:.1}", self.figure.name());
        self.benchmarked.push(benchmarked);
        self.answered.push(answered);
        Ok(())
    }

    /// The headings of `cells`.
    pub fn header(peer: &str) -> Vec<&str> {
        vec!["Work", "Ocellus", peer, "Ratio", "Ratio of a fresh `ocellus run`", "Reach"]
    }

    /// Its row, beside the peer's median. A ratio above 1 means that Ocellus is faster.
    pub fn cells(&self, peer: f64) -> Vec<String> {
        let figure = self.figure;
        let (benchmarked, answered) = (median(self.benchmarked.clone()), median(self.answered.clone()));
        let ratio = |ours| format!("{:.2}", figure.speed(ours) / figure.speed(peer));
        let reach = self.reach.to_string();
        vec![figure.name(), figure.cell(benchmarked), figure.cell(peer), ratio(benchmarked), ratio(answered), reach]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PREFILL: Figure = Figure::Prefill { tokens: 1 };

    #[test]
    fn the_ratio_of_medians_is_above_one_when_we_are_faster() {
        let cells = |figure, peer| {
            let (benchmarked, answered) = (vec![90.0, 2.0, 8.0], vec![5.0, 3.0]);
            Comparison { figure, reach: 1.25, benchmarked, answered }.cells(peer)
        };
        assert_eq!(cells(PREFILL, 4.0)[1..], ["8.0", "4.0", "2.00", "1.00", "1.25"]);
        assert_eq!(cells(Figure::Tile, 16.0)[1..], ["8", "16", "2.00", "4.00", "1.25"]);
    }

    #[test]
    fn the_fastest_setting_has_the_most_tokens_or_the_least_time() {
        let measured = [("few", 1.0), ("many", 9.0)];
        assert_eq!(PREFILL.fastest(measured).unwrap().0, "many");
        assert_eq!(Figure::Tile.fastest(measured).unwrap().0, "few");
    }
}
