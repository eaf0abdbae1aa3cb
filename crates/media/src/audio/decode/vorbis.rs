//! The codebooks of a Vorbis stream, on some of which symphonia panics. A browser cannot catch that.

use std::io;

use symphonia::core::io::{BitReaderRtl, ReadBitsRtl};

/// How the packet with the codebooks begins.
pub(super) const SETUP: &[u8] = b"\x05vorbis";

/// Whether symphonia can be given the packet. One that ends early can, since it gets an error.
pub(super) fn is_safe(packet: &[u8]) -> bool {
    let Some([last, books @ ..]) = packet.strip_prefix(SETUP) else { return true };
    let mut bits = BitReaderRtl::new(books);
    (0..=*last).map_while(|_| skip_codebook(&mut bits).ok()).all(|is_safe| is_safe)
}

fn skip_codebook(bits: &mut BitReaderRtl<'_>) -> io::Result<bool> {
    bits.ignore_bits(24)?;
    let (dimensions, entries) = (bits.read_bits_leq32(16)?, bits.read_bits_leq32(24)?);
    // The decoder's own bounds, which the reader of Ogg lacks.
    if !(1..=32).contains(&dimensions) || entries > 1 << 17 || !skip_lengths(bits, entries)? {
        return Ok(false);
    }
    let values = match bits.read_bits_leq32(4)? {
        1 => {
            // Symphonia takes the root so, and asserts that it is exact.
            let root = (entries as f32).powf(1.0 / dimensions as f32).floor() as u32;
            let powers = root.checked_pow(dimensions).zip((root + 1).checked_pow(dimensions));
            if !powers.is_some_and(|(low, high)| (low..high).contains(&entries)) {
                return Ok(false);
            }
            root
        }
        2 => entries * dimensions,
        _ => return Ok(true),
    };
    bits.ignore_bits(64)?;
    let width = bits.read_bits_leq32(4)? + 1;
    bits.ignore_bits(1 + values * width)?;
    Ok(true)
}

/// Gives whether no codeword is longer than 32 bits.
fn skip_lengths(bits: &mut BitReaderRtl<'_>, entries: u32) -> io::Result<bool> {
    let is_ordered = bits.read_bool()?;
    if is_ordered {
        let mut left = entries;
        for _ in bits.read_bits_leq32(5)?..32 {
            let Some(rest) = left.checked_sub(bits.read_bits_leq32(u32::BITS - left.leading_zeros())?) else { break };
            if rest == 0 {
                return Ok(true);
            }
            left = rest;
        }
        return Ok(false);
    }
    let is_sparse = bits.read_bool()?;
    for _ in 0..entries {
        if !is_sparse || bits.read_bool()? {
            bits.ignore_bits(5)?;
        }
    }
    Ok(true)
}
