//! Checks of each kind of attention.

use std::collections::HashSet;

use burn::tensor::Tensor;

use super::Suite;
use super::data::Data;
use crate::attention::{channels, definition};
use crate::{
    CacheRows, Cursor, Heads, KeysAndValues, OffsetBias, attention, biased_attention, channel_attention,
    cross_attention, decode_attention, select_rows, window_attention,
};

pub(super) async fn check_flash(suite: &mut Suite) {
    // Heads, queries, the rows of the keys, and the window if it is causal.
    let cases = [
        (Heads::new(6, 2, 64), 70, 5..142, Some(usize::MAX)),
        (Heads::new(2, 2, 64), 131, 0..131, None),
        (Heads::new(3, 1, 10), 1, 0..1, Some(usize::MAX)),
        (Heads::new(3, 1, 10), 150, 0..150, Some(usize::MAX)),
        (Heads::new(6, 2, 64), 70, 5..142, Some(41)),
        (Heads::new(3, 1, 10), 150, 0..150, Some(3)),
        (Heads::new(3, 1, 10), 450, 0..450, Some(usize::MAX)),
        (Heads::new(3, 1, 10), 300, 0..450, Some(200)),
        (Heads::new(3, 1, 10), 3, 0..40, Some(7)),
        (Heads::new(2, 2, 7), 33, 2..5, None),
        (Heads::new(1, 1, 80), 35, 0..35, None),
        (Heads::new(2, 1, 128), 35, 0..40, Some(37)),
        (Heads::new(2, 1, 72), 9, 0..67, None),
        (Heads { scale: 0.1, ..Heads::new(2, 1, 260) }, 11, 1..38, Some(usize::MAX)),
        (Heads::new(2, 1, 512), 9, 0..35, Some(usize::MAX)),
    ];
    for (heads, count, rows, causal_window) in cases {
        // Both operands are wider than they need be, as a joined projection is.
        let queries = Data::random(1, [count, heads.query_width() + 4], 3.0);
        let mut source = Data::random(2, [rows.end + 3, 2 * heads.key_width() + 8], 3.0);
        poison_rows(&mut source, |row| !rows.contains(&row));
        let (on_device, on_cpu) = (source.on(&suite.device), source.on(&suite.cpu));
        let keys = |tensor| KeysAndValues { tensor, rows: rows.clone(), causal_window };
        let actual = attention(&suite.device, &queries.on(&suite.device), keys(&on_device), heads);
        let expected = definition(queries.on(&suite.cpu), keys(&on_cpu), heads, None);
        suite
            .compare(
                format!("attention of {count} to {rows:?}, window {causal_window:?}, {heads:?}"),
                &actual,
                expected,
            )
            .await;
    }
}

pub(super) async fn check_biased(suite: &mut Suite) {
    // Heads, queries, the window, the table's rows and columns a head, the column of no offset, and the cap.
    let cases = [
        (Heads::new(2, 2, 64), 131, None, [1, 40], 20, None),
        (Heads::new(2, 2, 128), 70, Some(12), [70, 12], 11, Some(2.5)),
        (Heads::new(3, 3, 10), 450, None, [1, 40], 20, Some(50.0)),
        (Heads::new(3, 3, 10), 1, Some(5), [1, 5], 4, Some(50.0)),
    ];
    for (heads, count, causal_window, [rows, run], zero, cap) in cases {
        let (joined, table) =
            (Data::random(1, [count, 3 * heads.query_width()], 3.0), Data::random(2, [rows, run * heads.queries], 4.0));
        let [(x, table), (cpu_x, cpu_table)] =
            [&suite.device, &suite.cpu].map(|device| (joined.on(device), table.on(device)));
        let keys = |tensor| KeysAndValues { tensor, rows: 0..count, causal_window };
        let bias = |table| Some(OffsetBias { table, zero, cap });
        let actual = biased_attention(&suite.device, &x, keys(&x), heads, bias(&table));
        let expected = definition(cpu_x.clone(), keys(&cpu_x), heads, bias(&cpu_table));
        suite
            .compare(
                format!("attention of {count} with {rows} x {run} biases, cap {cap:?}, {heads:?}"),
                &actual,
                expected,
            )
            .await;
    }
}

pub(super) async fn check_decode(suite: &mut Suite) {
    let (wide, narrow, plain) = (Heads::new(6, 2, 64), Heads::new(3, 1, 10), CacheRows::plain);
    let rows = |common, common_rows, own_rows, window| CacheRows { common, common_rows, own_rows, window };
    // Heads, the cache's rows, and each sequence's length.
    let cases: [(Heads, CacheRows, &[usize]); 12] = [
        (wide, plain(200), &[1, 64, 65, 200, 3]),
        (wide, rows(70, 70, 130, 200), &[71, 200, 129]),
        (wide, rows(0, 0, 90, 65), &[3, 65, 66, 91, 400]),
        (narrow, plain(4300), &[4299, 130]),
        (narrow, rows(64, 64, 2, 66), &[65, 66]),
        (narrow, rows(300, 140, 140, 128), &[301, 380, 500]),
        (narrow, rows(0, 0, 3, 1), &[8]),
        (Heads::new(2, 2, 7), plain(5), &[5]),
        (Heads::new(14, 2, 16), plain(40), &[40, 17]),
        (Heads::new(2, 1, 72), plain(100), &[77]),
        (Heads::new(2, 1, 260), plain(70), &[70, 2]),
        (Heads::new(2, 1, 512), plain(70), &[66]),
    ];
    for (heads, rows, lengths) in cases {
        let seen_by =
            |slot: usize| (lengths[slot].saturating_sub(rows.window)..lengths[slot]).map(move |at| rows.row(slot, at));
        let seen: HashSet<usize> = (0..lengths.len()).flat_map(seen_by).collect();
        let queries = Data::random(1, [lengths.len(), heads.query_width()], 3.0);
        let mut cache = Data::random(2, [rows.count(lengths.len()), 2 * heads.key_width()], 3.0);
        poison_rows(&mut cache, |row| !seen.contains(&row));
        let cursor =
            |(sequence, length): (u32, &usize)| Cursor { sequence, index: *length as u32 - 1, ..Cursor::default() };
        let cursors: Vec<Cursor> = (0..).zip(lengths).map(cursor).collect();

        let device = &suite.device;
        let actual = decode_attention(
            device,
            &queries.on(device),
            &cache.on(device),
            heads,
            &Cursor::upload(device, &cursors),
            rows,
        );
        let (queries, cache) = (queries.on(&suite.cpu), cache.on(&suite.cpu));
        let expected = (0..lengths.len()).map(|slot| {
            let sequence = select_rows(&suite.cpu, &cache, seen_by(slot));
            let keys = KeysAndValues { tensor: &sequence, rows: 0..sequence.dims()[0], causal_window: None };
            definition(queries.clone().narrow(0, slot, 1), keys, heads, None)
        });
        let expected = Tensor::cat(expected.collect(), 0);
        suite.compare(format!("decode attention over {lengths:?} in {rows:?}, {heads:?}"), &actual, expected).await;
    }
}

pub(super) async fn check_windows(suite: &mut Suite) {
    // Heads, the windows, and the tokens of one.
    for (heads, count, length) in [(Heads::new(2, 2, 64), 3, 144), (Heads::new(3, 3, 10), 7, 9)] {
        let joined = Data::random(1, [count * length, 3 * heads.query_width()], 3.0);
        let actual = window_attention(&suite.device, &joined.on(&suite.device), length, heads);
        let windows = joined.on(&suite.cpu).split(length, 0).into_iter().map(|window| {
            let keys = KeysAndValues { tensor: &window, rows: 0..length, causal_window: None };
            definition(window.clone(), keys, heads, None)
        });
        let expected = Tensor::cat(windows.collect(), 0);
        suite.compare(format!("attention in {count} windows of {length}, {heads:?}"), &actual, expected).await;
    }
}

pub(super) async fn check_cross(suite: &mut Suite) {
    // Heads, queries and keys.
    for (heads, count, length) in [(Heads::new(6, 2, 64), 3, 141), (Heads::new(3, 1, 10), 1, 2)] {
        let queries = Data::random(1, [count, heads.query_width()], 3.0);
        let source = Data::random(2, [length, 2 * heads.key_width()], 3.0);
        let actual = cross_attention(&suite.device, &queries.on(&suite.device), &source.on(&suite.device), heads);
        let keys = KeysAndValues { tensor: &source.on(&suite.cpu), rows: 0..length, causal_window: None };
        let expected = definition(queries.on(&suite.cpu), keys, heads, None);
        suite.compare(format!("cross-attention of {count} to {length}, {heads:?}"), &actual, expected).await;
    }
}

pub(super) async fn check_channels(suite: &mut Suite) {
    // Tokens, groups, and the channels of one.
    for (tokens, groups, width) in [(301, 5, 32), (8300, 2, 4), (1, 3, 5), (130, 1, 7)] {
        let joined = Data::random(1, [tokens, 3 * groups * width], 2.0);
        let actual = channel_attention(&suite.device, &joined.on(&suite.device), groups);
        let expected = channels::definition(joined.on(&suite.cpu), groups);
        suite.compare(format!("attention among {groups} x {width} channels of {tokens}"), &actual, expected).await;
    }
}

/// A cache's unused rows hold anything, and must not reach the result even with a weight of zero.
fn poison_rows(data: &mut Data<2>, unused: impl Fn(usize) -> bool) {
    for (_, values) in data.values.chunks_mut(data.shape[1]).enumerate().filter(|(row, _)| unused(*row)) {
        values.fill(f32::NAN);
    }
}
