//! The choice of a token on the CPU. One pass finds the largest logit of each block; later ones skip blocks by it.

use super::{exp, largest, vectorized};
use crate::NO_TOKEN;

const BLOCK: usize = 128;

/// `sharpness` is the inverse temperature, or zero for the likeliest token. `draw` gives each token's uniform draw.
pub fn choose(logits: &[f32], sharpness: f32, top_k: usize, top_p: f32, draw: impl Fn(u32) -> f32) -> u32 {
    let Some(tops) = block_tops(logits) else { return NO_TOKEN };
    let top = largest(&tops);
    if sharpness == 0.0 || top == f32::NEG_INFINITY {
        let start = tops.iter().take_while(|&&own| own < top).count() * BLOCK;
        return (start + logits[start..].iter().take_while(|&&logit| logit < top).count()) as u32;
    }

    let mut floor = f32::NEG_INFINITY;
    if (1..logits.len()).contains(&top_k) {
        // At least as many logits as blocks reach a block's largest.
        if top_k <= tops.len() {
            floor = nth_largest(&mut tops.clone(), top_k - 1);
        }
        floor = nth_largest(&mut at_least(logits, &tops, floor), top_k - 1);
    }
    if top_p < 1.0 {
        floor = nucleus_floor(&mut at_least(logits, &tops, floor), top, sharpness, top_p);
    }

    let (mut chosen, mut best) = (0, f32::NEG_INFINITY);
    for (block, (logits, &own)) in logits.chunks(BLOCK).zip(&tops).enumerate().filter(|(_, (_, own))| **own >= floor) {
        // The noise is at most -ln(1 - draw), so only a draw this near one can win. The margin covers rounding.
        let reach = 1.01 * exp((own - top) * sharpness - best);
        for (token, &logit) in ((block * BLOCK) as u32..).zip(logits) {
            if logit >= floor && 1.0 - draw(token) <= reach {
                let score = (logit - top) * sharpness - (-draw(token).ln()).ln();
                if score > best {
                    (chosen, best) = (token, score);
                }
            }
        }
    }
    chosen
}

/// The largest logit of each block, unless one is NaN or plus infinity.
fn block_tops(logits: &[f32]) -> Option<Vec<f32>> {
    vectorized(
        #[inline(always)]
        || {
            let (mut tops, mut sound) = (Vec::with_capacity(logits.len().div_ceil(BLOCK)), true);
            for block in logits.chunks(BLOCK) {
                tops.push(largest(block));
                sound &= block.iter().fold(true, |sound, &logit| sound & (logit < f32::INFINITY));
            }
            sound.then_some(tops)
        },
    )
}

fn at_least(logits: &[f32], tops: &[f32], floor: f32) -> Vec<f32> {
    let mut kept = Vec::new();
    for (block, _) in logits.chunks(BLOCK).zip(tops).filter(|(_, top)| **top >= floor) {
        kept.extend(block.iter().filter(|&&logit| logit >= floor));
    }
    kept
}

/// Counts from zero, and leaves the larger ones before it.
fn nth_largest(logits: &mut [f32], n: usize) -> f32 {
    *logits.select_nth_unstable_by(n, |a, b| b.total_cmp(a)).1
}

/// The least of the fewest largest logits whose probabilities reach `top_p`, found by halving.
fn nucleus_floor(mut logits: &mut [f32], top: f32, sharpness: f32, top_p: f32) -> f32 {
    let mass = |logits: &[f32]| {
        vectorized(
            #[inline(always)]
            || {
                let (mut total, mut shares) = (0.0, [0.0; BLOCK]);
                for block in logits.chunks(BLOCK) {
                    shares.iter_mut().zip(block).for_each(|(share, logit)| *share = exp((logit - top) * sharpness));
                    total += f64::from(super::sum(&shares[..block.len()]));
                }
                total
            },
        )
    };
    let mut missing = f64::from(top_p) * mass(logits);
    while logits.len() > 1 {
        let half = logits.len() / 2;
        nth_largest(logits, half);
        let (upper, lower) = logits.split_at_mut(half);
        let held = mass(upper);
        (logits, missing) = if held >= missing { (upper, missing) } else { (lower, missing - held) };
    }
    logits[0]
}
