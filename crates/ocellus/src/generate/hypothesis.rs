//! One answer in the making: its tokens, its text, and whether it has ended.

use std::sync::Arc;

use ocellus_shaders::gumbel_noise;

use super::Job;
use super::batch::{Input, Output};
use super::logprobs::Logprobs;
use crate::constraint::Constraint;
use crate::rules::Candidate;
use crate::text::{Detokenizer, Transcript};
use crate::{Error, FinishReason, Sequence, TokenLogprob};

#[derive(Clone)]
pub struct Hypothesis<'a> {
    job: Job<'a>,
    pub tokens: Vec<u32>,
    /// The sum of its tokens' scores, where several sequences are compared.
    pub total: f64,
    ended: Option<FinishReason>,
    transcript: Transcript<'a>,
    constraint: Option<Constraint>,
    /// Shared among the beams that branch from it.
    logprobs: Vec<Arc<TokenLogprob>>,
}

impl<'a> Hypothesis<'a> {
    pub fn new(job: Job<'a>) -> Self {
        let (tokenizer, constraint) = (&job.model.tokenizer, job.plan.constraint.clone());
        // A pattern is matched against the tokens' bytes, so those must be the text.
        let detokenizer =
            if constraint.is_some() { Detokenizer::verbatim(tokenizer) } else { Detokenizer::new(tokenizer) };
        let transcript = Transcript::new(detokenizer, &job.plan.stop_words);
        Self { job, tokens: Vec::new(), total: 0.0, ended: None, transcript, constraint, logprobs: Vec::new() }
    }

    pub fn is_open(&self) -> bool {
        self.ended.is_none()
    }

    pub fn certain_text(&self) -> &str {
        self.transcript.certain()
    }

    /// Those of its tokens from the `first` on, if they were asked for.
    pub fn logprobs_from(&self, first: usize) -> Vec<TokenLogprob> {
        self.logprobs[first..].iter().map(|entry| TokenLogprob::clone(entry)).collect()
    }

    /// The prompt and the answer so far.
    pub fn sequence(&self) -> Vec<u32> {
        [&self.job.prompt.token_ids[..], &self.tokens].concat()
    }

    /// Its tokens but the last, which are those that have been run.
    pub fn inherited(&self) -> &[u32] {
        &self.tokens[..self.tokens.len() - 1]
    }

    /// Its last token, as the input of a step.
    pub fn input(&self, sequence: usize) -> Input {
        let last = self.tokens.len() - 1;
        Input { sequence, index: self.job.prompt.token_ids.len() + last, token: self.tokens[last] }
    }

    /// What it is ranked by, once it has ended.
    pub fn score(&self) -> f64 {
        self.total / (self.tokens.len().max(1) as f64).powf(self.job.plan.length_penalty)
    }

    /// The tokens that the rules and the constraint let follow.
    pub fn candidates(&mut self, scores: Vec<f32>) -> Result<Vec<Candidate>, Error> {
        let mask = self.constraint.as_mut().map(Constraint::mask).transpose()?;
        Ok(self.job.plan.rules.candidates(&self.sequence(), scores, mask.as_ref()))
    }

    /// What to add to each token's score for a draw. The first of the independent `streams` is the device's own.
    pub fn noise(&self, stream: usize) -> impl Fn(u32) -> f64 + use<> {
        let (plan, index) = (self.job.plan, self.job.prompt.token_ids.len() + self.tokens.len() - 1);
        let seed = plan.sampling.seed ^ (stream as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let noise = plan.samples().then(|| gumbel_noise(seed, index as u32));
        move |token| noise.as_ref().map_or(0.0, |noise| noise(token))
    }

    /// Takes the token that the device chose, or else chooses one.
    pub fn follow(&mut self, output: &Output, stream: usize) -> Result<u32, Error> {
        let token = match output.chosen {
            Some(token) => token,
            None => {
                let noise = self.noise(stream);
                let drawn =
                    self.candidates(output.logits.clone())?.into_iter().map(|(id, score)| (id, score + noise(id)));
                drawn.min_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0))).ok_or(Error::NoTokenAllowed)?.0
            }
        };
        let needs_logprobs = self.job.plan.logprobs.is_some() || self.job.plan.sequences() > 1;
        let logprobs = needs_logprobs.then(|| self.job.logprobs(&output.logits));
        self.total += logprobs.as_ref().map_or(0.0, |logprobs| logprobs.values[token as usize].into());
        self.push(token, logprobs.as_ref())?;
        Ok(token)
    }

    pub fn push(&mut self, token: u32, logprobs: Option<&Logprobs>) -> Result<(), Error> {
        let plan = self.job.plan;
        self.tokens.push(token);
        self.logprobs.extend(plan.logprobs.and(logprobs).map(|logprobs| Arc::new(logprobs.describe(token))));
        let is_end = plan.end_tokens.contains(&token) || plan.stop_tokens.contains(&token);
        let at_limit = self.tokens.len() == plan.max_new_tokens;
        if at_limit && plan.forces_end {
            if !is_end {
                self.transcript.push(token, |_| false)?;
            }
            return self.end(FinishReason::Length);
        }
        let may_be_final = |text: &str| plan.constraint.as_ref().is_none_or(|pattern| pattern.is_matched_by(text));
        if is_end || self.transcript.push(token, may_be_final)? {
            return self.end(FinishReason::Stop);
        }
        if let Some(constraint) = self.constraint.as_mut().filter(|_| self.job.model.tokenizer.is_text(token)) {
            constraint.push(token)?;
            if plan.end_tokens.is_empty() && constraint.is_complete() {
                return self.end(FinishReason::Stop);
            }
        }
        if at_limit { self.end(FinishReason::Length) } else { Ok(()) }
    }

    /// Ends it, unless it has ended.
    pub fn end(&mut self, reason: FinishReason) -> Result<(), Error> {
        self.ended.get_or_insert(reason);
        self.transcript.close()
    }

    pub fn into_sequence(self) -> Result<Sequence, Error> {
        let Job { model, prompt, plan, .. } = self.job;
        let sequence = Sequence {
            parsed: None,
            text: self.certain_text().to_owned(),
            score: self.score(),
            finish_reason: self.ended.unwrap_or(FinishReason::Cancelled),
            token_ids: self.tokens,
            logprobs: plan.logprobs.map(|_| self.logprobs.into_iter().map(Arc::unwrap_or_clone).collect()),
        };
        let trimmed = !plan.stop_words.words.is_empty();
        Ok(Sequence { parsed: prompt.reading.parse(model, &sequence, trimmed)?, ..sequence })
    }
}
