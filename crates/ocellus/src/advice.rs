//! What to tell a user whose device is too small.

use ocellus_models::Precision;

use crate::{DeviceError, Footprint};

/// A setting that leaves room for fewer tokens is not said to fit.
const SHORTEST_CONTEXT: u64 = 512;

/// The device was full at `held` bytes, of a model at the precision `tried`. `memory` is for a `context` of so many tokens.
pub fn advice(memory: &[Footprint], context: usize, tried: Precision, held: u64) -> String {
    let own = memory.iter().find(|footprint| footprint.quantize == tried).map_or(0, |footprint| footprint.total_bytes);
    let smaller = || memory.iter().filter(|footprint| footprint.total_bytes < own);
    let whole = smaller().find(|footprint| footprint.total_bytes <= held);
    let shortened = smaller().find_map(|footprint| {
        let room = held.checked_sub(footprint.total_bytes - footprint.cache_bytes)?;
        let tokens = room.saturating_mul(context as u64) / footprint.cache_bytes.max(1);
        (tokens >= SHORTEST_CONTEXT).then_some((footprint.quantize, tokens / 100 * 100))
    });
    let remedy = match (whole, shortened, smaller().next_back()) {
        (Some(fits), ..) => format!("set quantize to {}, which needs {} MiB", fits.quantize, fits.total_bytes >> 20),
        (_, Some((precision, tokens)), _) => {
            format!("set quantize to {precision}, which leaves room for about {tokens} tokens")
        }
        (.., Some(least)) => format!(
            "even with quantize at {} it needs {} MiB, so try that, use a smaller model, or {}",
            least.quantize,
            least.total_bytes >> 20,
            DeviceError::LAST_RESORT
        ),
        _ => format!("use a smaller model, or {}", DeviceError::LAST_RESORT),
    };
    let (held, own) = (held >> 20, own >> 20);
    format!("the GPU was full at about {held} MiB, and the model needs {own} MiB for {context} tokens; {remedy}")
}

#[cfg(test)]
mod tests {
    use super::{Footprint, Precision, advice};

    #[test]
    fn it_names_the_finest_precision_that_fits() {
        let memory =
            [(Precision::Stored, 4000), (Precision::Q8, 2200), (Precision::Q4, 1300)].map(|(quantize, size)| {
                let (total_bytes, cache_bytes) = (size << 20, 400 << 20);
                let weight_bytes = total_bytes - cache_bytes;
                Footprint { quantize, weight_bytes, tower_bytes: 0, cache_bytes, working_bytes: 0, total_bytes }
            });
        let remedy = |tried, held: u64| advice(&memory, 4000, tried, held << 20).split_once("; ").unwrap().1.to_owned();
        assert_eq!(remedy(Precision::Stored, 3000), "set quantize to q8, which needs 2200 MiB");
        assert_eq!(remedy(Precision::Stored, 2000), "set quantize to q4, which needs 1300 MiB");
        assert_eq!(remedy(Precision::Stored, 1105), "set quantize to q4, which leaves room for about 2000 tokens");
        assert!(remedy(Precision::Q8, 940).starts_with("even with quantize at q4 it needs 1300 MiB"));
        assert_eq!(remedy(Precision::Q4, 1000), "use a smaller model, or run on the CPU");
    }
}
