//! Several independent samples in one batch. Each leaves it when it ends.

use super::{Batch, Hypothesis, Job, Output, Search};
use crate::Error;

pub struct Samples<'a>(Vec<Hypothesis<'a>>);

impl<'a> Samples<'a> {
    pub fn new(job: Job<'a>, count: usize) -> Self {
        Self(vec![Hypothesis::new(job); count])
    }
}

impl<'a> Search<'a> for Samples<'a> {
    fn advance(&mut self, outputs: Vec<Output>) -> Result<(), Error> {
        let open = self.0.iter_mut().enumerate().filter(|(_, sample)| sample.is_open());
        // The prompt's one output serves them all.
        open.zip(outputs.iter().cycle())
            .try_for_each(|((stream, sample), output)| sample.follow(output, stream).map(drop))
    }

    fn queue(&mut self, batch: &mut Batch) -> Result<(), Error> {
        let open = self.0.iter().enumerate().filter(|(_, sample)| sample.is_open());
        batch.queue(&open.map(|(sequence, sample)| sample.input(sequence)).collect::<Vec<_>>())
    }

    fn hypotheses(&mut self) -> Vec<&mut Hypothesis<'a>> {
        self.0.iter_mut().collect()
    }
}
