//! The temperature, and the rules that narrow what is sampled from. Each sees the distribution that the last one left.

use ocellus_shaders::Sampling;

use super::Candidate;
use crate::Options;

pub struct Cuts {
    temperature: f64,
    cuts: Vec<Cut>,
    /// No cut leaves fewer tokens.
    least: usize,
    renormalize: bool,
}

#[derive(Clone, Copy)]
enum Cut {
    TopK(usize),
    TopP(f64),
    MinP(f64),
    Typical(f64),
    Epsilon(f64),
    Eta(f64),
}

impl Cuts {
    pub fn new(options: &Options, sampling: Sampling, least: usize) -> Self {
        let renormalize = options.renormalize_logits.unwrap_or(false);
        if sampling.temperature == 0.0 {
            return Self { temperature: 1.0, cuts: Vec::new(), least, renormalize };
        }
        let unless = |neutral: f32, value: Option<f32>| value.filter(|&value| value != neutral).map(f64::from);
        let cuts = [
            (sampling.top_k > 0).then_some(Cut::TopK(sampling.top_k as usize)),
            unless(1.0, Some(sampling.top_p)).map(Cut::TopP),
            unless(0.0, options.min_p).map(Cut::MinP),
            unless(1.0, options.typical_p).map(Cut::Typical),
            unless(0.0, options.epsilon_cutoff).map(Cut::Epsilon),
            unless(0.0, options.eta_cutoff).map(Cut::Eta),
        ];
        Self {
            temperature: sampling.temperature.into(),
            cuts: cuts.into_iter().flatten().collect(),
            least,
            renormalize,
        }
    }

    pub fn suit_the_device(&self) -> bool {
        self.cuts.iter().all(|cut| matches!(cut, Cut::TopK(_) | Cut::TopP(_)))
    }

    pub fn apply(&self, mut candidates: Vec<Candidate>) -> Vec<Candidate> {
        candidates.iter_mut().for_each(|(_, score)| *score /= self.temperature);
        for cut in &self.cuts {
            if candidates.len() > self.least {
                cut.apply(&mut candidates, self.least);
            }
        }
        if self.renormalize {
            let spread = Spread::of(&candidates);
            candidates.iter_mut().for_each(|(_, score)| *score = spread.logprob(*score));
        }
        candidates
    }
}

impl Cut {
    /// There are more than `least` candidates.
    fn apply(self, candidates: &mut Vec<Candidate>, least: usize) {
        match self {
            Self::TopK(count) => {
                let floor = score_at(candidates, count.max(least));
                candidates.retain(|&(_, score)| score >= floor);
            }
            Self::TopP(mass) => keep_mass(candidates, mass, least, |logprob| -logprob),
            Self::Typical(mass) => {
                let entropy = entropy(candidates);
                keep_mass(candidates, mass, least, |logprob| (logprob + entropy).abs());
            }
            Self::MinP(share) => {
                let likeliest = (-Spread::of(candidates).log_total).exp();
                keep_likely(candidates, share * likeliest, least);
            }
            Self::Epsilon(floor) => keep_likely(candidates, floor, least),
            Self::Eta(floor) => {
                let floor = floor.min(floor.sqrt() * (-entropy(candidates)).exp());
                keep_likely(candidates, floor, least);
            }
        }
    }
}

/// The softmax of some scores.
#[derive(Clone, Copy)]
struct Spread {
    best: f64,
    log_total: f64,
}

impl Spread {
    fn of(candidates: &[Candidate]) -> Self {
        let best = candidates.iter().map(|(_, score)| *score).fold(f64::MIN, f64::max);
        Self { best, log_total: candidates.iter().map(|(_, score)| (score - best).exp()).sum::<f64>().ln() }
    }

    fn logprob(self, score: f64) -> f64 {
        score - self.best - self.log_total
    }
}

fn entropy(candidates: &[Candidate]) -> f64 {
    let spread = Spread::of(candidates);
    -candidates.iter().map(|&(_, score)| spread.logprob(score)).map(|logprob| logprob * logprob.exp()).sum::<f64>()
}

/// The score in this place, where the best has the first, or else the worst.
fn score_at(candidates: &mut [Candidate], place: usize) -> f64 {
    candidates.select_nth_unstable_by(place.min(candidates.len()) - 1, |a, b| b.1.total_cmp(&a.1)).1.1
}

fn keep_likely(candidates: &mut Vec<Candidate>, probability: f64, least: usize) {
    let (spread, safe) = (Spread::of(candidates), score_at(candidates, least));
    candidates.retain(|&(_, score)| score >= safe || spread.logprob(score).exp() >= probability);
}

/// Orders candidates by a `key` of their log probabilities, and keeps the fewest first ones whose probabilities reach
/// `mass`, with any that tie with the last.
fn keep_mass(candidates: &mut Vec<Candidate>, mass: f64, least: usize, key: impl Fn(f64) -> f64) {
    let spread = Spread::of(candidates);
    let key = |candidate: &Candidate| key(spread.logprob(candidate.1));
    candidates.sort_unstable_by(|a, b| key(a).total_cmp(&key(b)));
    let mut total = 0.0;
    let reaches = |&(_, score): &Candidate| {
        total += spread.logprob(score).exp();
        total >= mass
    };
    if let Some(last) = candidates.iter().position(reaches) {
        let limit = key(&candidates[last.max(least - 1)]);
        candidates.retain(|candidate| key(candidate) <= limit);
    }
}
