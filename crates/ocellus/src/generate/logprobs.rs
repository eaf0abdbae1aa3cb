//! Log probabilities of one step.

use std::cmp::Ordering;

use crate::text::Tokenizer;
use crate::{Alternative, TokenLogprob};

/// The log-softmax of one row of logits.
pub struct Logprobs<'a> {
    tokenizer: &'a Tokenizer,
    pub values: Vec<f32>,
    /// The likeliest tokens, best first.
    top: Vec<u32>,
}

impl<'a> Logprobs<'a> {
    pub fn new(tokenizer: &'a Tokenizer, logits: &[f32], top: usize) -> Self {
        let best = logits.iter().copied().fold(f32::MIN, f32::max);
        let log_total = logits.iter().map(|logit| f64::from((logit - best).exp())).sum::<f64>().ln() as f32;
        let likelier = |a: &u32, b: &u32| logits[*b as usize].total_cmp(&logits[*a as usize]).then(a.cmp(b));
        Self {
            tokenizer,
            values: logits.iter().map(|logit| logit - best - log_total).collect(),
            top: first_in_order(0..logits.len() as u32, top, likelier),
        }
    }

    pub fn describe(&self, chosen: u32) -> TokenLogprob {
        let alternative = |token_id: u32| {
            let bytes = self.tokenizer.bytes(token_id);
            let token = String::from_utf8_lossy(&bytes).into_owned();
            Alternative { token_id, token, bytes, logprob: self.values[token_id as usize] }
        };
        TokenLogprob { chosen: alternative(chosen), top: self.top.iter().copied().map(alternative).collect() }
    }
}

/// The first `count` items in an order. Most of the others cost one comparison.
pub fn first_in_order<T>(all: impl IntoIterator<Item = T>, count: usize, order: impl Fn(&T, &T) -> Ordering) -> Vec<T> {
    let Some(last) = count.checked_sub(1) else { return Vec::new() };
    let (mut items, mut pruned) = (Vec::new(), false);
    for item in all {
        if !pruned || order(&item, &items[last]).is_lt() {
            items.push(item);
            if items.len() / 2 > count {
                items.select_nth_unstable_by(last, &order);
                items.truncate(count);
                pruned = true;
            }
        }
    }
    items.sort_unstable_by(order);
    items.truncate(count);
    items
}
