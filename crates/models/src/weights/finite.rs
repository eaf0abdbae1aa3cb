//! Finding NaN and infinity in weights as they are read.
//!
//! The logits cannot be relied on to show them: a ReLU, a clamp or a soft cap makes a number of either, and WGSL
//! promises nothing of them at all.

use ocellus_shaders::Storage;

/// Whether the tensor holds bounds, or biases that ban tokens.
pub fn may_be_infinite(name: &str) -> bool {
    ["_min", "_max", "final_logits_bias"].iter().any(|end| name.ends_with(end))
}

/// Whether no value in `bytes` is NaN or infinite. Affine codes are integers, and their scales are tensors of their own.
pub fn all_finite(bytes: &[u8], storage: Storage) -> bool {
    // The bits that are all set in just those values. Adding their lowest then carries into the sign's place.
    let mask: u64 = match storage {
        Storage::Bf16 => 0x7f80_7f80_7f80_7f80,
        Storage::F16 => 0x7c00_7c00_7c00_7c00,
        Storage::F32 => 0x7f80_0000_7f80_0000,
        Storage::Fp8 => 0x7f7f_7f7f_7f7f_7f7f,
        _ => return true,
    };
    let lowest = mask & !(mask << 1);
    let (words, rest) = bytes.as_chunks::<8>();
    let (blocks, odd_words) = words.as_chunks::<4>();
    let mut last = [0; 8];
    last[..rest.len()].copy_from_slice(rest);
    let mut sums = 0;
    for word in odd_words.iter().chain([&last]) {
        sums |= (u64::from_le_bytes(*word) & mask) + lowest;
    }
    // With no early exit this vectorises. It is unrolled and has no closure, since wasm is built for size.
    for &[a, b, c, d] in blocks {
        sums |= (u64::from_le_bytes(a) & mask) + lowest;
        sums |= (u64::from_le_bytes(b) & mask) + lowest;
        sums |= (u64::from_le_bytes(c) & mask) + lowest;
        sums |= (u64::from_le_bytes(d) & mask) + lowest;
    }
    (sums & (mask + lowest)) == 0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_widening_for_every_exponent_in_every_place() {
        for storage in [Storage::Bf16, Storage::F16, Storage::F32, Storage::Fp8] {
            let size = storage.bits() / 8;
            for top in 0..=u16::MAX {
                let value = &(u32::from(top) << 16).to_le_bytes()[4 - size..];
                let scale = if storage == Storage::Fp8 { 1f32.to_le_bytes().to_vec() } else { Vec::new() };
                let expected = storage.to_f32(&[value, &scale[..]].concat(), 1)[0].is_finite();
                let mut row = vec![0x3b; 43 * size];
                row[usize::from(top) % 43 * size..][..size].copy_from_slice(value);
                assert_eq!(all_finite(&row, storage), expected, "{top:#x} in {storage:?}");
            }
        }
    }
}
