//! Beam search, making transformers' decisions. Where it pads with beams of a hopeless score, this has fewer.

use super::{Batch, Hypothesis, Job, Output, Search};
use crate::generate::logprobs::first_in_order;
use crate::{EarlyStopping, Error};

pub struct Beams<'a> {
    job: Job<'a>,
    /// Best first, each with the cache's sequence that holds all its tokens but the last.
    open: Vec<(usize, Hypothesis<'a>)>,
    /// Best first, and no more than there are beams.
    ended: Vec<Hypothesis<'a>>,
    /// The tokens after the prompt in each of the cache's sequences.
    cached: Vec<Vec<u32>>,
}

/// An open beam with one more token.
struct Branch {
    beam: usize,
    token: u32,
    total: f64,
    /// The total with the noise of a draw. Taking the highest of these is sampling without replacement.
    drawn: f64,
}

impl<'a> Beams<'a> {
    pub fn new(job: Job<'a>) -> Self {
        Self { job, open: vec![(0, Hypothesis::new(job))], ended: Vec::new(), cached: vec![Vec::new(); job.plan.beams] }
    }

    /// Whether the beams that have ended are all that is needed.
    fn is_decided(&self) -> bool {
        let plan = self.job.plan;
        let (Some((_, best)), Some(worst)) = (self.open.first(), self.ended.get(plan.beams - 1)) else { return false };
        let length = match plan.early_stopping {
            EarlyStopping::WhenEnough => return true,
            EarlyStopping::Never if plan.length_penalty > 0.0 => plan.max_new_tokens,
            _ => best.tokens.len(),
        };
        best.total / (length as f64).powf(plan.length_penalty) <= worst.score()
    }
}

impl<'a> Search<'a> for Beams<'a> {
    fn advance(&mut self, outputs: Vec<Output>) -> Result<(), Error> {
        let plan = self.job.plan;
        // Enough that every beam can go on even if each end token is among each one's best.
        let considered = plan.beams * (plan.end_tokens.len().max(1) + 1);
        let by = |key: fn(&Branch) -> f64| {
            move |a: &Branch, b: &Branch| {
                key(b).total_cmp(&key(a)).then_with(|| (a.beam, a.token).cmp(&(b.beam, b.token)))
            }
        };
        let logprobs: Vec<_> = outputs.into_iter().map(|output| self.job.logprobs(&output.logits)).collect();
        let mut branches = Vec::new();
        for (beam, (_, hypothesis)) in self.open.iter_mut().enumerate() {
            let (noise, so_far) = (hypothesis.noise(beam), hypothesis.total);
            let branch =
                |(token, score)| Branch { beam, token, total: so_far + score, drawn: so_far + score + noise(token) };
            let own = hypothesis.candidates(logprobs[beam].values.clone())?.into_iter().map(branch);
            branches = first_in_order(branches.into_iter().chain(own), considered, by(|branch| branch.drawn));
        }
        branches.sort_by(by(|branch| branch.total));

        let parents = std::mem::take(&mut self.open);
        for (rank, branch) in branches.into_iter().enumerate() {
            if self.open.len() == plan.beams {
                break;
            }
            let (sequence, mut child) = parents[branch.beam].clone();
            child.total = branch.total;
            child.push(branch.token, Some(&logprobs[branch.beam]))?;
            if child.is_open() {
                self.open.push((sequence, child));
            } else if rank < plan.beams {
                self.ended.push(child);
            }
        }
        self.ended.sort_by(|a, b| b.score().total_cmp(&a.score()));
        self.ended.truncate(plan.beams);
        if self.is_decided() {
            self.open.clear();
        }
        if self.open.is_empty() && self.ended.is_empty() { Err(Error::NoTokenAllowed) } else { Ok(()) }
    }

    /// A parent's first child keeps its sequence. Each other takes one that no beam needs, and copies only what differs.
    fn queue(&mut self, batch: &mut Batch) -> Result<(), Error> {
        let needed: Vec<usize> = self.open.iter().map(|(sequence, _)| *sequence).collect();
        let mut free = (0..self.cached.len()).filter(|sequence| !needed.contains(sequence));
        let (prompt, mut copies) = (self.job.prompt.token_ids.len(), Vec::new());
        for (beam, (sequence, hypothesis)) in self.open.iter_mut().enumerate() {
            if needed[..beam].contains(sequence) {
                *sequence = free.next().expect("there is a sequence for each beam");
                let inherited = hypothesis.inherited();
                let same = self.cached[*sequence].iter().zip(inherited).take_while(|(old, new)| old == new).count();
                copies.push(([needed[beam], *sequence], prompt + same..prompt + inherited.len()));
            }
            self.cached[*sequence].clone_from(&hypothesis.tokens);
        }
        batch.copy(&copies);
        batch.queue(&self.open.iter().map(|(sequence, hypothesis)| hypothesis.input(*sequence)).collect::<Vec<_>>())
    }

    fn forget_cache(&mut self) -> Vec<(usize, Vec<u32>)> {
        self.cached.iter_mut().for_each(Vec::clear);
        self.open.iter().for_each(|(sequence, hypothesis)| self.cached[*sequence] = hypothesis.inherited().to_vec());
        self.cached.iter().cloned().enumerate().collect()
    }

    fn hypotheses(&mut self) -> Vec<&mut Hypothesis<'a>> {
        self.ended.iter_mut().chain(self.open.iter_mut().map(|(_, hypothesis)| hypothesis)).collect()
    }
}
