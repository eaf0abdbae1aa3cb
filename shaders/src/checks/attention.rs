//! Checks of both kinds of attention.

use burn::tensor::Tensor;

use super::Suite;
use super::data::Data;
use crate::attention::definition;
use crate::{Cursor, Heads, KeysAndValues, attention, decode_attention};

pub(super) async fn check_flash(suite: &mut Suite) {
    // Heads, queries, the rows of the keys, and whether it is causal.
    let cases = [
        (Heads::new(6, 2, 64), 70, 5..142, true),
        (Heads::new(2, 2, 64), 131, 0..131, false),
        (Heads::new(3, 1, 10), 1, 0..1, true),
        (Heads::new(3, 1, 10), 150, 0..150, true),
        (Heads::new(2, 2, 7), 33, 2..5, false),
        (Heads::new(2, 1, 72), 9, 0..67, false),
        (Heads { scale: 0.1, ..Heads::new(2, 1, 260) }, 11, 1..38, true),
    ];
    for (heads, count, rows, causal) in cases {
        // Both operands are wider than they need be, as a joined projection is.
        let queries = Data::random(1, [count, heads.query_width() + 4], 3.0);
        let mut source = Data::random(2, [rows.end + 3, 2 * heads.key_width() + 8], 3.0);
        poison_rows(&mut source, |row| !rows.contains(&row));
        let (on_device, on_cpu) = (source.on(&suite.device), source.on(&suite.cpu));
        let keys = |tensor| KeysAndValues { tensor, rows: rows.clone(), causal };
        let actual = attention(&suite.device, &queries.on(&suite.device), keys(&on_device), heads);
        let expected = definition(queries.on(&suite.cpu), keys(&on_cpu), heads);
        suite.compare(format!("attention of {count} to {rows:?}, causal {causal}, {heads:?}"), &actual, expected).await;
    }
}

pub(super) async fn check_decode(suite: &mut Suite) {
    let cases: [(Heads, usize, &[usize]); 5] = [
        (Heads::new(6, 2, 64), 200, &[1, 64, 65, 200, 3]),
        (Heads::new(3, 1, 10), 2300, &[2299, 130]),
        (Heads::new(2, 2, 7), 5, &[5]),
        (Heads::new(2, 1, 72), 100, &[77]),
        (Heads::new(2, 1, 260), 70, &[70, 2]),
    ];
    for (heads, capacity, lengths) in cases {
        let queries = Data::random(1, [lengths.len(), heads.query_width()], 3.0);
        let mut cache = Data::random(2, [lengths.len() * capacity, 2 * heads.key_width()], 3.0);
        poison_rows(&mut cache, |row| row % capacity >= lengths[row / capacity]);
        let cursor = |(slot, length): (usize, &usize)| Cursor {
            start: (slot * capacity) as u32,
            index: *length as u32 - 1,
            ..Cursor::default()
        };
        let cursors: Vec<Cursor> = lengths.iter().enumerate().map(cursor).collect();

        let device = &suite.device;
        let actual = decode_attention(
            device,
            &queries.on(device),
            &cache.on(device),
            heads,
            &Cursor::upload(device, &cursors),
            capacity,
        );
        let (queries, cache) = (queries.on(&suite.cpu), cache.on(&suite.cpu));
        let expected = cursors.iter().enumerate().map(|(slot, cursor)| {
            let keys = KeysAndValues { tensor: &cache, rows: cursor.start as usize..cursor.row() + 1, causal: false };
            definition(queries.clone().narrow(0, slot, 1), keys, heads)
        });
        let expected = Tensor::cat(expected.collect(), 0);
        suite.compare(format!("decode attention over {lengths:?}, {heads:?}"), &actual, expected).await;
    }
}

/// A cache's unused rows hold anything, and must not reach the result even with a weight of zero.
fn poison_rows(data: &mut Data<2>, unused: impl Fn(usize) -> bool) {
    for (_, values) in data.values.chunks_mut(data.shape[1]).enumerate().filter(|(row, _)| unused(*row)) {
        values.fill(f32::NAN);
    }
}
