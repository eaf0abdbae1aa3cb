//! Log probabilities of one step.

use crate::text::Tokenizer;
use crate::{Alternative, TokenLogprob};

pub fn describe(tokenizer: &Tokenizer, logits: &[f32], chosen: u32, top: usize) -> TokenLogprob {
    let best = logits.iter().copied().fold(f32::MIN, f32::max);
    let log_total = logits.iter().map(|logit| f64::from((logit - best).exp())).sum::<f64>().ln() as f32;
    let alternative = |token_id: u32| {
        let bytes = tokenizer.bytes(token_id);
        Alternative {
            token_id,
            token: String::from_utf8_lossy(&bytes).into_owned(),
            bytes,
            logprob: logits[token_id as usize] - best - log_total,
        }
    };

    let likelier = |a: &u32, b: &u32| logits[*b as usize].total_cmp(&logits[*a as usize]).then(a.cmp(b));
    let mut ids: Vec<u32> = (0..logits.len() as u32).collect();
    if top < ids.len() {
        ids.select_nth_unstable_by(top, likelier);
        ids.truncate(top);
    }
    ids.sort_unstable_by(likelier);
    TokenLogprob { chosen: alternative(chosen), top: ids.into_iter().map(alternative).collect() }
}
