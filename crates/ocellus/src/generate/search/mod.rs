//! The ways to get from steps to answers. The loop knows them only as a [`Search`].

mod beams;
mod samples;
mod single;

use ocellus_checkpoint::Shareable;

use super::Job;
use super::batch::{Batch, Output};
use super::hypothesis::Hypothesis;
use crate::{Error, FinishReason};

pub trait Search<'a>: Shareable {
    /// Takes the outputs of the step that it queued; the first time, the one output of the prompt.
    fn advance(&mut self, outputs: Vec<Output>) -> Result<(), Error>;

    /// Queues the next step, for the hypotheses that are open.
    fn queue(&mut self, batch: &mut Batch) -> Result<(), Error>;

    /// For a cache that has been emptied: the sequences that are in use, and the tokens after the prompt that each needs.
    fn forget_cache(&mut self) -> Vec<(usize, Vec<u32>)> {
        let open = self.hypotheses().into_iter().enumerate().filter(|(_, hypothesis)| hypothesis.is_open());
        open.map(|(sequence, hypothesis)| (sequence, hypothesis.inherited().to_vec())).collect()
    }

    /// Those that could still be the answer, or lead to it. The search is over when none is open.
    fn hypotheses(&mut self) -> Vec<&mut Hypothesis<'a>>;

    /// Ends what is open for `reason`, and returns as many as the request wants, best first.
    fn conclude(&mut self, reason: FinishReason, wanted: usize) -> Result<Vec<Hypothesis<'a>>, Error> {
        let mut all = self.hypotheses();
        all.iter_mut().try_for_each(|hypothesis| hypothesis.end(reason))?;
        all.sort_by(|a, b| b.score().total_cmp(&a.score()));
        Ok(all.into_iter().take(wanted).map(|hypothesis| hypothesis.clone()).collect())
    }
}

pub fn start<'a>(job: Job<'a>) -> Box<dyn Search<'a> + 'a> {
    match (job.plan.beams, job.plan.returned) {
        (1, 1) => Box::new(single::Single::new(job)),
        (1, count) => Box::new(samples::Samples::new(job, count)),
        _ => Box::new(beams::Beams::new(job)),
    }
}
