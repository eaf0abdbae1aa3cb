//! The rules that hold whether or not tokens are sampled.

use std::collections::{BTreeMap, HashMap};

use crate::Options;

const BANNED: f32 = f32::NEG_INFINITY;

/// Lengths count the answer's tokens so far.
pub enum Penalty {
    /// Added to the last token of each run that the sequence has the rest of.
    Bias(BTreeMap<Vec<u32>, f32>),
    PromptRepetition(f32),
    Repetition(f32),
    Uses {
        presence: f32,
        frequency: f32,
    },
    NoRepeat(usize),
    NoPromptRepeat(usize),
    MinLength(usize),
    Force {
        tokens: Vec<u32>,
        length: usize,
    },
    Decay {
        start: usize,
        factor: f64,
    },
    /// At one length, or at all.
    Suppress {
        tokens: Vec<u32>,
        length: Option<usize>,
    },
}

/// The penalties that `options` turn on.
pub fn in_order(options: &Options, ends: &[u32], prompt_length: usize, [least, most]: [usize; 2]) -> Vec<Penalty> {
    let listed = |tokens: &Option<Vec<u32>>| tokens.clone().filter(|tokens| !tokens.is_empty());
    let bias = |runs: BTreeMap<_, _>| (!runs.is_empty()).then_some(Penalty::Bias(runs));
    let bad_words =
        options.bad_words_ids.iter().flatten().filter(|run| !matches!(run[..], [only] if ends.contains(&only)));
    let (presence, frequency) = (options.presence_penalty.unwrap_or(0.0), options.frequency_penalty.unwrap_or(0.0));
    let forced_first = options.forced_bos_token_id.filter(|_| prompt_length == 1);
    let first_free = Some(usize::from(forced_first.is_some()));
    let penalties = [
        bias(options.sequence_bias.iter().flatten().cloned().collect()),
        options.encoder_repetition_penalty.filter(|&r| r != 1.0).map(|r| Penalty::PromptRepetition(r.recip())),
        options.repetition_penalty.filter(|&r| r != 1.0).map(Penalty::Repetition),
        (presence != 0.0 || frequency != 0.0).then_some(Penalty::Uses { presence, frequency }),
        options.no_repeat_ngram_size.filter(|&size| size > 0).map(Penalty::NoRepeat),
        options.encoder_no_repeat_ngram_size.filter(|&size| size > 0).map(Penalty::NoPromptRepeat),
        bias(bad_words.map(|run| (run.clone(), BANNED)).collect()),
        (least > 0).then_some(Penalty::MinLength(least)),
        forced_first.map(|token| Penalty::Force { tokens: vec![token], length: 0 }),
        listed(&options.forced_eos_token_id).map(|tokens| Penalty::Force { tokens, length: most - 1 }),
        options.exponential_decay_length_penalty.map(|(start, factor)| Penalty::Decay { start, factor }),
        listed(&options.suppress_tokens).map(|tokens| Penalty::Suppress { tokens, length: None }),
        listed(&options.begin_suppress_tokens).map(|tokens| Penalty::Suppress { tokens, length: first_free }),
    ];
    penalties.into_iter().flatten().collect()
}

impl Penalty {
    /// `sequence` is what the decoder has seen, which ends with the `answer`. A source's placeholders may have no score.
    pub fn apply(&self, scores: &mut [f32], sequence: &[u32], prompt: &[u32], answer: &[u32], ends: &[u32]) {
        match self {
            Self::Bias(runs) => {
                for (run, bias) in runs {
                    if let Some((&last, _)) = run.split_last().filter(|(_, before)| sequence.ends_with(before)) {
                        scores[last as usize] += bias;
                    }
                }
            }
            Self::PromptRepetition(penalty) => lower(scores, prompt, *penalty),
            Self::Repetition(penalty) => lower(scores, sequence, *penalty),
            Self::Uses { presence, frequency } => {
                uses(answer).for_each(|(token, count)| scores[token] -= count as f32 * frequency + presence);
            }
            Self::NoRepeat(size) => ban_repeats(scores, sequence, sequence, *size),
            Self::NoPromptRepeat(size) => ban_repeats(scores, sequence, prompt, *size),
            Self::MinLength(least) if answer.len() < *least => set(scores, ends, BANNED),
            Self::Force { tokens, length } if answer.len() == *length => {
                scores.fill(BANNED);
                set(scores, tokens, 0.0);
            }
            Self::Decay { start, factor } if answer.len() > *start => {
                let growth = (factor.powf((answer.len() - start) as f64) - 1.0).min(f32::MAX.into()) as f32;
                for (token, _) in uses(ends) {
                    if scores[token].is_finite() {
                        scores[token] += scores[token].abs() * growth;
                    }
                }
            }
            Self::Suppress { tokens, length } if length.is_none_or(|length| answer.len() == length) => {
                set(scores, tokens, BANNED);
            }
            Self::MinLength(_) | Self::Force { .. } | Self::Decay { .. } | Self::Suppress { .. } => {}
        }
    }
}

/// Each distinct token, and how often it occurs.
fn uses(tokens: &[u32]) -> impl Iterator<Item = (usize, usize)> {
    let mut counts = HashMap::new();
    tokens.iter().for_each(|&token| *counts.entry(token as usize).or_default() += 1);
    counts.into_iter()
}

fn set(scores: &mut [f32], tokens: &[u32], score: f32) {
    tokens.iter().for_each(|&token| scores[token as usize] = score);
}

fn lower(scores: &mut [f32], tokens: &[u32], penalty: f32) {
    for (token, _) in uses(tokens) {
        if let Some(score) = scores.get_mut(token) {
            *score = if *score < 0.0 { *score * penalty } else { *score / penalty };
        }
    }
}

/// Bans each token with which `sequence` would end on a run of `size` tokens that `source` has.
fn ban_repeats(scores: &mut [f32], sequence: &[u32], source: &[u32], size: usize) {
    for run in source.windows(size).filter(|run| sequence.ends_with(&run[..size - 1])) {
        if let Some(score) = scores.get_mut(run[size - 1] as usize) {
            *score = BANNED;
        }
    }
}
