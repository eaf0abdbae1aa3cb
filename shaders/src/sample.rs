//! Choosing each sequence's next token on the device, and moving its cursor on.
//!
//! A draw is the arg max of the logits plus Gumbel noise, which needs no sort and no running sum. The noise is a hash of
//! the seed, the cursor's index and the token, so there is no other random state.

use burn::tensor::activation::softmax;
use burn::tensor::{Int, Tensor};
use cubecl::prelude::*;

use crate::cpu::{self, Host};
use crate::cursor::{INDEX, POSITION, TOKEN, WORDS};
use crate::kernel::{F4, group_of};
use crate::team::{Team, team_sum};
use crate::{Cursor, Device, Work, noise};

/// The token chosen when the logits hold a NaN or plus infinity.
pub const NO_TOKEN: u32 = 0x7fff_ffff;

/// How one sequence's tokens are chosen. The cuts apply in transformers' order: temperature, top-k, top-p.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sampling {
    /// Zero takes the likeliest token.
    pub temperature: f32,
    /// Keeps this many of the likeliest tokens, and any that tie with the last. Zero keeps all.
    pub top_k: u32,
    /// Keeps the fewest likeliest tokens whose probabilities reach this. One keeps all.
    pub top_p: f32,
    /// Fixes the draws.
    pub seed: u64,
}

// The columns of a sequence's settings. Sharpness is the inverse temperature, or zero for no draw.
const SHARPNESS: usize = 0;
const TOP_K: usize = 1;
const TOP_P: usize = 2;
const SEED: usize = 3;
const SETTINGS: usize = 5;

impl Sampling {
    /// Always the likeliest token.
    pub const GREEDY: Self = Self { temperature: 0.0, top_k: 0, top_p: 1.0, seed: 0 };

    /// Puts settings on the device, one row a sequence.
    pub fn upload(device: &Device, settings: &[Self]) -> Tensor<2, Int> {
        let words = settings.iter().flat_map(|each| {
            let sharpness = if each.temperature > 0.0 { each.temperature.recip().clamp(1e-20, 1e20) } else { 0.0 };
            [sharpness.to_bits(), each.top_k, each.top_p.to_bits(), each.seed as u32, (each.seed >> 32) as u32]
        });
        device.words(words.collect(), [settings.len(), SETTINGS])
    }
}

/// The noise that [`choose_tokens`] adds to each token's score after the cursor at `index`, for a sampler on the host
/// that is to draw the same.
pub fn gumbel_noise(seed: u64, index: u32) -> impl Fn(u32) -> f64 {
    let draw = noise::draws([seed as u32, (seed >> 32) as u32, index]);
    move |token| -(-f64::from(draw(token)).ln()).ln()
}

const GROUP: usize = 256;

/// Chooses a token from each row of `logits`, and makes that row's cursor the chosen token's, one place further on.
pub fn choose_tokens(device: &Device, logits: &Tensor<2>, settings: &Tensor<2, Int>, cursors: &mut Tensor<2, Int>) {
    let [sequences, vocabulary] = logits.dims();
    assert_eq!([settings.dims(), cursors.dims()], [[sequences, SETTINGS], [sequences, WORDS]]);
    let _span = device.span(|| Work::moving("choice of token", sequences * vocabulary));
    if !device.is_gpu() {
        let logits = Host::floats(logits);
        return move_on(device, settings, cursors, |row, settings, index| {
            let [sharpness, top_p] = [SHARPNESS, TOP_P].map(|column| f32::from_bits(settings[column]));
            let draw = noise::draws([settings[SEED], settings[SEED + 1], index]);
            let logits = &logits[row * vocabulary..][..vocabulary];
            cpu::sample::choose(logits, sharpness, settings[TOP_K] as usize, top_p, draw)
        });
    }
    let (logits, settings, cursors) = (device.bind(logits), device.bind(settings), device.bind(cursors));
    device.launch([sequences, 1, 1], move |client, grid| unsafe {
        sample_kernel::launch_unchecked(client, grid, group_of(GROUP), logits, settings, cursors, vocabulary)
    });
}

/// Moves each cursor on the CPU to the token that `choose` gives for its row, its settings and its index.
fn move_on(
    device: &Device,
    settings: &Tensor<2, Int>,
    cursors: &mut Tensor<2, Int>,
    choose: impl Fn(usize, &[u32], u32) -> u32,
) {
    let mut moved = Cursor::on_cpu(cursors);
    for (row, (cursor, settings)) in moved.iter_mut().zip(Host::words(settings).chunks(SETTINGS)).enumerate() {
        cursor.token = choose(row, settings, cursor.index);
        cursor.position = cursor.position.map(|position| position + 1);
        cursor.index += 1;
    }
    *cursors = Cursor::upload(device, &moved);
}

pub(crate) fn definition(device: &Device, logits: &Tensor<2>, settings: &Tensor<2, Int>, cursors: &mut Tensor<2, Int>) {
    move_on(device, settings, cursors, |row, settings, index| {
        defined_token(device, logits.clone().narrow(0, row, 1).squeeze_dim(0), settings, index)
    });
}

fn defined_token(device: &Device, logits: Tensor<1>, settings: &[u32], index: u32) -> u32 {
    if Host::floats(&logits).iter().any(|logit| logit.is_nan() || *logit == f32::INFINITY) {
        return NO_TOKEN;
    }
    let [vocabulary] = logits.dims();
    let (sharpness, top_p) = (f32::from_bits(settings[SHARPNESS]), f32::from_bits(settings[TOP_P]));
    if sharpness == 0.0 {
        return logits.argmax(0).into_scalar();
    }
    let scores = (logits.clone() - logits.clone().max()) * sharpness;
    let sorted = logits.clone().sort_descending(0);
    let mut floor = sorted.clone().min();
    if (1..vocabulary).contains(&(settings[TOP_K] as usize)) {
        floor = sorted.clone().narrow(0, settings[TOP_K] as usize - 1, 1);
    }
    if top_p < 1.0 {
        let cut = sorted.clone().lower(floor.clone());
        let shares =
            softmax(((sorted.clone() - sorted.clone().max()) * sharpness).mask_fill(cut, f32::NEG_INFINITY), 0);
        let last: u32 = shares.cumsum(0).lower_elem(top_p).int().sum().into_scalar();
        floor = floor.max_pair(sorted.narrow(0, (last as usize).min(vocabulary - 1), 1));
    }
    let draws = (0..vocabulary as u32).map(noise::draws([settings[SEED], settings[SEED + 1], index]));
    let uniform = device.floats(draws.collect(), [vocabulary]);
    (scores - uniform.log().neg().log()).mask_fill(logits.lower(floor), f32::NEG_INFINITY).argmax(0).into_scalar()
}

/// The rank of NaN and plus infinity.
const BROKEN: u32 = 0xff80_0000;

/// An integer that sorts as `value` does. GPUs may assume that floats are finite; integers are safe from that.
#[cube]
fn rank(value: f32) -> u32 {
    let bits = u32::reinterpret(value);
    let ordered = select(bits >= 0x8000_0000u32, !bits, bits | 0x8000_0000u32);
    select((bits & 0x7fff_ffffu32) > 0x7f80_0000u32, BROKEN, ordered)
}

/// The token of the highest rank that any invocation offers; the lowest token, among equals.
#[cube]
fn best_token(ranks: &mut Shared<[u32]>, tokens: &mut Shared<[u32]>, own_rank: u32, own_token: u32) -> u32 {
    let unit = UNIT_POS as usize;
    sync_cube();
    ranks[unit] = own_rank;
    tokens[unit] = own_token;
    #[unroll]
    for level in 0..comptime!(GROUP.ilog2() as usize) {
        let reach = comptime!(GROUP >> (level + 1));
        sync_cube();
        if unit < reach {
            let other_rank = ranks[unit + reach];
            let other_token = tokens[unit + reach];
            if other_rank > ranks[unit] || (other_rank == ranks[unit] && other_token < tokens[unit]) {
                ranks[unit] = other_rank;
                tokens[unit] = other_token;
            }
        }
    }
    sync_cube();
    tokens[0]
}

/// One sequence's logits, and what turns them into scores.
#[derive(CubeType)]
struct Row {
    start: usize,
    vocabulary: usize,
    top: f32,
    sharpness: f32,
}

/// The highest rank such that the tokens from it upwards weigh at least `target`, found a byte at a time with a
/// histogram. Tokens below `floor` weigh nothing. The others weigh one, or `by_mass` their exponential times `unit`.
#[cube]
fn cut(
    logits: &[f32],
    row: &Row,
    bins: &mut Shared<[Atomic<u32>]>,
    floor: u32,
    target: u32,
    unit: f32,
    #[comptime] by_mass: bool,
) -> u32 {
    let mut found = 0u32;
    let mut known_bits = 0u32;
    let mut missing = target;
    for byte in 0..4u32 {
        let shift = 24 - 8 * byte;
        sync_cube();
        bins[UNIT_POS as usize].store(0u32);
        sync_cube();
        for token in range_stepped(UNIT_POS as usize, row.vocabulary, GROUP) {
            let logit = logits[row.start + token];
            let own = rank(logit);
            if own >= floor && (own & known_bits) == found {
                let mut weight = 1u32;
                if by_mass {
                    weight = u32::cast_from(f32::exp((logit - row.top) * row.sharpness) * unit + 0.5f32);
                }
                bins[((own >> shift) & 255) as usize].fetch_add(weight);
            }
        }
        sync_cube();
        let mut bin = 255u32;
        while bin > 0 {
            let weight = bins[bin as usize].load();
            if weight >= missing {
                break;
            }
            missing -= weight;
            bin -= 1;
        }
        found |= bin << shift;
        known_bits |= 255u32 << shift;
    }
    max(found, floor)
}

/// A workgroup takes a sequence.
#[cube(launch_unchecked)]
fn sample_kernel(logits: &[f32], rules: &[u32], cursors: &mut [u32], vocabulary: usize) {
    let mut ranks = Shared::<[u32]>::new_slice(GROUP);
    let mut tokens = Shared::<[u32]>::new_slice(GROUP);
    let mut bins = Shared::<[Atomic<u32>]>::new_slice(GROUP);
    let mut scratch = Shared::<[F4]>::new_slice(GROUP);
    let unit = UNIT_POS as usize;
    let start = CUBE_POS_X as usize * vocabulary;
    let own_rules = CUBE_POS_X as usize * SETTINGS;
    let cursor = CUBE_POS_X as usize * WORDS;

    let mut own_rank = 0u32;
    let mut own_token = 0u32;
    for token in range_stepped(unit, vocabulary, GROUP) {
        let candidate = rank(logits[start + token]);
        if candidate > own_rank {
            own_rank = candidate;
            own_token = token as u32;
        }
    }
    let mut chosen = best_token(&mut ranks, &mut tokens, own_rank, own_token);
    let top = logits[start + chosen as usize];

    let sharpness = f32::reinterpret(rules[own_rules + SHARPNESS]);
    if sharpness > 0.0f32 {
        let row = Row { start, vocabulary, top, sharpness };
        let top_k = rules[own_rules + TOP_K];
        let top_p = f32::reinterpret(rules[own_rules + TOP_P]);
        let mut floor = 0u32;
        if top_k > 0 {
            floor = cut(logits, &row, &mut bins, floor, top_k, 0.0f32, false);
        }
        if top_p < 1.0f32 {
            let mut own_mass = 0.0f32;
            for token in range_stepped(unit, vocabulary, GROUP) {
                let logit = logits[start + token];
                own_mass += select(rank(logit) >= floor, f32::exp((logit - top) * sharpness), 0.0f32);
            }
            let mass = team_sum(&mut scratch, F4::new(own_mass), comptime!(Team { lanes: GROUP, shuffles: false }))
                .extract(0usize);
            // WGSL adds only integers atomically, so probabilities count in 2^30ths.
            let whole = 1_073_741_824.0f32;
            floor = cut(logits, &row, &mut bins, floor, max(u32::cast_from(top_p * whole), 1u32), whole / mass, true);
        }

        let stream = noise::stream(rules[own_rules + SEED], rules[own_rules + SEED + 1], cursors[cursor + INDEX]);
        own_rank = 0u32;
        for token in range_stepped(unit, vocabulary, GROUP) {
            let logit = logits[start + token];
            if rank(logit) >= floor {
                let candidate = rank((logit - top) * sharpness + noise::gumbel(stream, token as u32));
                if candidate > own_rank {
                    own_rank = candidate;
                    own_token = token as u32;
                }
            }
        }
        chosen = best_token(&mut ranks, &mut tokens, own_rank, own_token);
    }

    sync_storage();
    if unit == 0 {
        cursors[cursor + TOKEN] = select(rank(top) >= BROKEN, NO_TOKEN, chosen);
        cursors[cursor + INDEX] += 1;
        #[unroll]
        for axis in 0..3usize {
            cursors[cursor + POSITION + axis] += 1;
        }
    }
}
