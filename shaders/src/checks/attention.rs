//! Checks of both kinds of attention.

use burn::tensor::Tensor;

use super::Suite;
use super::data::Data;
use crate::attention::definition;
use crate::{Cursor, Heads, KeysAndValues, attention, decode_attention, select_rows};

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
    // Heads, the shared tokens, the capacity, and each sequence's length.
    let cases: [(Heads, usize, usize, &[usize]); 7] = [
        (Heads::new(6, 2, 64), 0, 200, &[1, 64, 65, 200, 3]),
        (Heads::new(6, 2, 64), 70, 200, &[71, 200, 129]),
        (Heads::new(3, 1, 10), 0, 2300, &[2299, 130]),
        (Heads::new(3, 1, 10), 64, 66, &[65, 66]),
        (Heads::new(2, 2, 7), 0, 5, &[5]),
        (Heads::new(2, 1, 72), 0, 100, &[77]),
        (Heads::new(2, 1, 260), 0, 70, &[70, 2]),
    ];
    for (heads, shared, capacity, lengths) in cases {
        let own = capacity - shared;
        let rows_of = |slot: usize| (0..shared).chain(slot * own + shared..slot * own + lengths[slot]);
        let queries = Data::random(1, [lengths.len(), heads.query_width()], 3.0);
        let mut cache = Data::random(2, [shared + lengths.len() * own, 2 * heads.key_width()], 3.0);
        poison_rows(&mut cache, |row| row.checked_sub(shared).is_some_and(|at| shared + at % own >= lengths[at / own]));
        let cursor = |(slot, length): (usize, &usize)| Cursor {
            start: (slot * own) as u32,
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
            shared,
            capacity,
        );
        let (queries, cache) = (queries.on(&suite.cpu), cache.on(&suite.cpu));
        let expected = (0..lengths.len()).map(|slot| {
            let sequence = select_rows(&suite.cpu, &cache, rows_of(slot).collect::<Vec<_>>().into_iter());
            let keys = KeysAndValues { tensor: &sequence, rows: 0..lengths[slot], causal: false };
            definition(queries.clone().narrow(0, slot, 1), keys, heads)
        });
        let expected = Tensor::cat(expected.collect(), 0);
        suite
            .compare(format!("decode attention over {lengths:?} sharing {shared}, {heads:?}"), &actual, expected)
            .await;
    }
}

/// A cache's unused rows hold anything, and must not reach the result even with a weight of zero.
fn poison_rows(data: &mut Data<2>, unused: impl Fn(usize) -> bool) {
    for (_, values) in data.values.chunks_mut(data.shape[1]).enumerate().filter(|(row, _)| unused(*row)) {
        values.fill(f32::NAN);
    }
}
