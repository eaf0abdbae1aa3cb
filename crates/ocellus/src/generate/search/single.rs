//! One sequence, a token at a time or with drafts from the text so far.

use super::{Batch, Hypothesis, Job, Output, Search};
use crate::Error;
use crate::generate::batch::Input;
use crate::plan::Lookup;

pub struct Single<'a> {
    job: Job<'a>,
    hypothesis: Hypothesis<'a>,
    /// The guesses that the queued step runs after the last known token.
    draft: Vec<u32>,
}

impl<'a> Single<'a> {
    pub fn new(job: Job<'a>) -> Self {
        Self { job, hypothesis: Hypothesis::new(job), draft: Vec::new() }
    }
}

impl<'a> Search<'a> for Single<'a> {
    /// An output counts if every guess before it was right. A draw depends only on its place, so sampling is exact too.
    fn advance(&mut self, outputs: Vec<Output>) -> Result<(), Error> {
        for (place, output) in outputs.iter().enumerate() {
            let token = self.hypothesis.follow(output, 0)?;
            if !self.hypothesis.is_open() || self.draft.get(place) != Some(&token) {
                break;
            }
        }
        Ok(())
    }

    fn queue(&mut self, batch: &mut Batch) -> Result<(), Error> {
        let (plan, known) = (self.job.plan, self.hypothesis.tokens.len());
        if let Some(lookup) = plan.lookup {
            let sequence = self.hypothesis.sequence();
            let text = continuation(&sequence, lookup).iter().take_while(|&&id| self.job.model.tokenizer.is_text(id));
            self.draft = text.take(batch.longest() - sequence.len()).copied().collect();
        } else if batch.runs_ahead() {
            return batch.queue_ahead(known);
        }
        let last = self.hypothesis.input(0);
        let guesses = (last.index + 1..).zip(&self.draft).map(|(index, &token)| Input { index, token, ..last });
        batch.queue(&std::iter::once(last).chain(guesses).collect::<Vec<_>>())
    }

    fn hypotheses(&mut self) -> Vec<&mut Hypothesis<'a>> {
        vec![&mut self.hypothesis]
    }
}

/// What followed the first occurrence of the sequence's last tokens, taking as many of those as occur.
fn continuation(sequence: &[u32], lookup: Lookup) -> &[u32] {
    let earlier = &sequence[..sequence.len() - 1];
    let after = |size: usize| Some(earlier.windows(size).position(|run| sequence.ends_with(run))? + size);
    let rest = (1..=lookup.longest_match).rev().find_map(after).map_or(&[][..], |start| &sequence[start..]);
    &rest[..rest.len().min(lookup.draft_tokens)]
}
