//! Checks of the operations that work a row at a time.
//!
//! Where an operation's CPU path is its definition, the expected value is the same call on the CPU.

use super::Suite;
use super::data::{Data, norm};
use crate::{
    Activation, Affine, Aliases, CacheRows, Cursor, Device, Heads, Lookup, NormSteps, Rotary, RotaryTable, Scales,
    Storage, add_positions, clamp, copy_block, copy_rows, embed, gather_rows, normalize, normalize_with,
    penalize_repeats, rotate_and_cache, select_padded_rows, select_rows,
};

pub(super) async fn check_norms(suite: &mut Suite) {
    for (rows, width) in [(1, 1), (67, 45), (3, 260), (130, 8)] {
        for centred in [false, true] {
            let mut x = Data::random(1, [rows, width], 3.0);
            x.values.iter_mut().for_each(|value| *value += 5.0);
            let (device, cpu) = (&suite.device, &suite.cpu);
            let actual = normalize(device, &x.on(device), &norm(device, width, centred));
            let expected = crate::norm::definition(x.on(cpu), &norm(cpu, width, centred), NormSteps::default());
            suite.compare(format!("norm of {rows} x {width}, centred {centred}"), &actual, expected).await;
        }
    }
    // The last has more runs than one row of a grid has teams.
    for ([rows, width], run, gains) in [([5, 45], 15, 45), ([3, 48], 8, 8), ([1030, 512], 4, 512)] {
        let compute = |device: &Device, by_definition: bool| {
            let [x, residual] = [1, 2].map(|seed| Data::random(seed, [rows, width], 3.0).on(device));
            let activation = (run == 15).then_some(Activation::Relu);
            let steps = NormSteps { run: Some(run), activation, residual: Some(&residual), scale: Some(0.7) };
            let norm = norm(device, gains, false);
            if by_definition {
                crate::norm::definition(x, &norm, steps)
            } else {
                normalize_with(device, &x, &norm, steps)
            }
        };
        let (actual, expected) = (compute(&suite.device, false), compute(&suite.cpu, true));
        suite.compare(format!("norm of {rows} x {width} in runs of {run}, onto a residual"), &actual, expected).await;
    }
}

/// The kernels that every class of device shares.
pub(super) async fn check_shared(suite: &mut Suite) {
    check_embedding(suite).await;
    check_rotary(suite).await;
    if suite.device.is_gpu() {
        check_gather(suite).await;
        check_copy(suite).await;
        check_block(suite).await;
        check_clamp(suite).await;
        check_penalty(suite).await;
        check_wide_grid(suite).await;
    }
}

async fn check_embedding(suite: &mut Suite) {
    for (bits, group, scales) in [(4, 64, Scales::F16), (8, 32, Scales::F32), (8, 64, Scales::Bf16)] {
        let (mut table, storage) = (Data::random(1, [41, 192], 2.0), Storage::Affine(Affine { bits, group, scales }));
        let weight = table.pack(&suite.device.clone().with_max_weight_buffer(2000), storage);
        let cursors: Vec<Cursor> = (0..50).map(|index| Cursor { token: index * 5 % 41, ..Cursor::default() }).collect();
        let lookup = Lookup { aliases: None, scale: Some(4.0) };
        let actual = embed(&suite.device, &weight, &Cursor::upload(&suite.device, &cursors), lookup);
        let expected = crate::embed::definition(table.on(&suite.cpu), Cursor::upload(&suite.cpu, &cursors), lookup);
        suite.compare(format!("embedding in {storage:?}"), &actual, expected).await;
    }
    for storage in [Storage::Bf16, Storage::F16, Storage::F32] {
        // Every finite half-precision value, subnormals included, must come back exactly.
        let halves = (0..=u16::MAX).map(|bits| half::f16::from_bits(bits).to_f32()).filter(|value| value.is_finite());
        let shape = [259, 247];
        let mut table = Data { values: halves.cycle().take(shape[0] * shape[1]).collect(), shape };
        let weight = table.pack(&suite.device.clone().with_max_weight_buffer(50_000), storage);
        let cursors: Vec<Cursor> =
            (0..300).map(|index| Cursor { token: index * 5 % 259, ..Cursor::default() }).collect();
        let lookup = Lookup { aliases: Some(Aliases { tokens: [5, 10, 15], row: 258 }), scale: Some(4.0) };
        let actual = embed(&suite.device, &weight, &Cursor::upload(&suite.device, &cursors), lookup);
        let expected = crate::embed::definition(table.on(&suite.cpu), Cursor::upload(&suite.cpu, &cursors), lookup);
        let difference = suite.difference(&actual, expected, 0.0).await;
        suite.report(format!("embedding in {storage:?}"), difference).await;

        let cursors: Vec<Cursor> =
            cursors.iter().map(|cursor| Cursor { position: [cursor.token % 257; 3], token: 1, ..*cursor }).collect();
        let x = Data::random(2, [cursors.len(), table.shape[1]], 1.0);
        let [(x, cursors), (cpu_x, cpu_cursors)] =
            [&suite.device, &suite.cpu].map(|device| (x.on(device), Cursor::upload(device, &cursors)));
        let actual = add_positions(&suite.device, x, &weight, &cursors, 2);
        let expected = crate::embed::positions_definition(cpu_x, table.on(&suite.cpu), cpu_cursors, 2);
        suite.compare(format!("positions in {storage:?}"), &actual, expected).await;
    }
}

async fn check_gather(suite: &mut Suite) {
    for width in [1, 37, 132] {
        let run = |device: &Device| {
            let mut target = Data::random(1, [9, width], 1.0).on(device);
            gather_rows(device, &Data::random(2, [6, width], 1.0).on(device), [5, 0, 3, 3, 1], &mut target, 2);
            target
        };
        let (actual, expected) = (run(&suite.device), run(&suite.cpu));
        suite.compare(format!("gather of rows of {width}"), &actual, expected).await;

        let (source, rows) = (Data::random(2, [6, width], 1.0), [None, Some(5), Some(0), None, Some(5)]);
        let actual = select_padded_rows(&suite.device, &source.on(&suite.device), rows.into_iter());
        let padded = Data { values: [source.values, vec![0.0; width]].concat(), shape: [7, width] };
        let expected = select_rows(&suite.cpu, &padded.on(&suite.cpu), rows.into_iter().map(|row| row.unwrap_or(6)));
        suite.compare(format!("padded rows of {width}"), &actual, expected).await;
    }
}

async fn check_copy(suite: &mut Suite) {
    for width in [1, 37, 132] {
        let run = |device: &Device| {
            let mut matrices = [1, 2].map(|seed| Data::random(seed, [9, width], 1.0).on(device));
            copy_rows(device, matrices.iter_mut().collect(), &[[0, 7], [1, 8], [1, 3], [5, 2]]);
            let [_, second] = matrices;
            second
        };
        let (actual, expected) = (run(&suite.device), run(&suite.cpu));
        suite.compare(format!("copy of rows of {width}"), &actual, expected).await;
    }
}

async fn check_block(suite: &mut Suite) {
    let run = |device: &Device| {
        let mut target = Data::random(1, [40, 23], 1.0).on(device);
        copy_block(device, &Data::random(2, [35, 19], 1.0).on(device), 33, 5..19, &mut target, [7, 9]);
        target
    };
    let (actual, expected) = (run(&suite.device), run(&suite.cpu));
    suite.compare("copy of a block".into(), &actual, expected).await;
}

async fn check_clamp(suite: &mut Suite) {
    for bounds in [[-0.5, 0.25], [f32::NEG_INFINITY, 0.0]] {
        let run = |device: &Device| {
            let mut x = device.empty([7, 37]);
            device.write(Data::random(1, [7, 37], 1.0).values, &mut x);
            clamp(device, &x, bounds)
        };
        let (actual, expected) = (run(&suite.device), run(&suite.cpu));
        suite.compare(format!("clamp to {bounds:?}"), &actual, expected).await;
    }
}

/// The second step must still lower the first one's tokens, and must see the cursors that were written between them.
async fn check_penalty(suite: &mut Suite) {
    for vocabulary in [2, 301] {
        let run = |device: &Device| {
            let cursors = |tokens: [u32; 3]| tokens.map(|token| Cursor { token, ..Cursor::default() });
            let (logits, last) = (Data::random(1, [3, vocabulary], 4.0).on(device), vocabulary as u32 - 1);
            let marks = (0..3 * vocabulary).map(|at| f32::from(at % 7 == 3)).collect();
            let mut seen = device.floats(marks, [3, vocabulary]);
            let mut current = Cursor::upload(device, &cursors([0, 1, last]));
            penalize_repeats(device, &logits, 1.7, &current, &mut seen);
            Cursor::write(device, &cursors([last, 1, 0]), &mut current);
            penalize_repeats(device, &logits, 1.7, &current, &mut seen)
        };
        let (actual, expected) = (run(&suite.device), run(&suite.cpu));
        suite.compare(format!("repetition penalty among {vocabulary} tokens"), &actual, expected).await;
    }
}

/// More elements than one row of a grid has invocations for.
async fn check_wide_grid(suite: &mut Suite) {
    let run = |device: &Device| {
        select_rows(device, &Data::random(1, [3, 4099], 1.0).on(device), (0..2050).map(|row| row % 3))
    };
    let (actual, expected) = (run(&suite.device), run(&suite.cpu));
    suite.compare("gather over a grid of two rows".into(), &actual, expected).await;
}

async fn check_rotary(suite: &mut Suite) {
    // Heads, pairs, their span, tokens, and whether there are keys and values.
    let cases = [
        (Heads::new(6, 2, 64), 32, 32, 19, true),
        (Heads::new(3, 1, 10), 5, 5, 1, true),
        (Heads::new(2, 2, 13), 4, 4, 7, true),
        (Heads::new(2, 2, 12), 6, 3, 7, true),
        (Heads::new(2, 1, 24), 3, 12, 5, false),
    ];
    for (heads, pairs, span, tokens, keyed) in cases {
        let pairs: Vec<(f32, usize)> = (0..pairs).map(|pair| (0.7f32.powi(pair as i32), pair % 3)).collect();
        let cursor = |i: u32| Cursor {
            token: 0,
            position: [999 - i, i * 7, i * i],
            sequence: i % 2,
            index: i / 2 * 2 + 13 + i % 2,
        };
        let rotary = Rotary { amplitude: 1.2, query_growth: Some((0.1, 990)), pairs: pairs.clone(), span };
        let cursors: Vec<Cursor> = (0..tokens as u32).map(cursor).collect();
        let run = |device: &Device, by_definition: bool| {
            let qkv = Data::random(1, [tokens, heads.query_width() + 2 * heads.key_width() * usize::from(keyed)], 2.0)
                .on(device);
            let mut cache = Data::random(2, [40, 2 * heads.key_width()], 2.0).on(device);
            let table = RotaryTable::new(device, &rotary, 1000);
            let rows = CacheRows { common: 15, common_rows: 4, own_rows: 18, window: 4 };
            let cursors = Cursor::upload(device, &cursors);
            let queries = match by_definition {
                true => crate::rotary::definition(qkv, heads, &table, &cursors, &mut cache, rows),
                false => rotate_and_cache(device, &qkv, heads, &table, &cursors, &mut cache, rows),
            };
            (queries, cache)
        };
        let (actual, expected) = (run(&suite.device, false), run(&suite.cpu, true));
        suite.compare(format!("rotary queries, {} pairs, {heads:?}", pairs.len()), &actual.0, expected.0).await;
        suite.compare(format!("rotary cache, {} pairs, {heads:?}", pairs.len()), &actual.1, expected.1).await;
    }
}
