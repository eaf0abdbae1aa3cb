//! Which entry of the position table each patch of a tile takes.

/// The table's entry for each patch, in row-major order.
pub fn positions_by_patch(table: &[f32], side: usize) -> Vec<f32> {
    let (buckets, width) = (position_buckets(side, side), table.len() / (side * side));
    let entries = buckets.iter().flat_map(|row| buckets.iter().map(move |column| row * side + column));
    entries.flat_map(|entry| &table[entry * width..][..width]).copied().collect()
}

/// The position table's index for each of the `visible` patches along a side.
///
/// The reference sorts each patch's fractional coordinate into equal buckets in `f32`. Where the side is no power of two,
/// rounding drops some patches into the bucket before their own.
pub fn position_buckets(side: usize, visible: usize) -> Vec<usize> {
    let step = 1.0 / side as f64;
    // `torch.arange` rounds the first of every eight values, and counts on from that.
    let boundary =
        |index: usize| (f64::from((step + (index / 8 * 8) as f64 * step) as f32) + (index % 8) as f64 * step) as f32;
    let boundaries: Vec<f32> = (0..side - 1).map(boundary).collect();
    (0..visible)
        .map(|index| boundaries.partition_point(|&boundary| boundary <= index as f32 * (1.0 / visible as f32)))
        .collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    #[test]
    fn position_buckets_equal_the_reference() {
        let recorded = include_str!("../../../../tests/fixtures/answers/position-buckets.json");
        let recorded: BTreeMap<usize, Vec<usize>> = serde_json::from_str(recorded).unwrap();
        assert!(recorded.contains_key(&32));
        for (side, expected) in recorded {
            assert_eq!(super::position_buckets(side, side), expected, "{side} patches a side");
        }
    }
}
