//! What an MPEG audio frame says of itself.

use crate::audio::decode::field;

/// Kilobits a second for the indices 1 to 14: MPEG-1's layers 3, 2 and 1, then later versions' layers 3, 2 and 1.
const BIT_RATES: [[u16; 14]; 6] = [
    [32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320],
    [32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384],
    [32, 64, 96, 128, 160, 192, 224, 256, 288, 320, 352, 384, 416, 448],
    [8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160],
    [8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160],
    [32, 48, 56, 64, 80, 96, 112, 128, 144, 160, 176, 192, 224, 256],
];

/// The samples by which every decoder's output lags, which an encoder's tag leaves out.
const DECODER_DELAY: u64 = 529;

/// A frame's first four bytes.
#[derive(Clone, Copy)]
pub(super) struct Header {
    pub(super) layer: u8,
    /// The rate, and whether there is one channel.
    pub(super) signal: (u32, bool),
    /// The samples in each channel.
    pub(super) samples: u64,
    /// The whole frame's length.
    pub(super) bytes: u64,
}

impl Header {
    pub(super) fn parse(bytes: &[u8]) -> Option<Header> {
        let [0xff, kind @ 0xe0..=0xff, rates, mode] = field(bytes, 0)? else { return None };
        let divisor = [Some(4), None, Some(2), Some(1)][usize::from(kind >> 3 & 3)]?;
        let layer = [None, Some(3), Some(2), Some(1)][usize::from(kind >> 1 & 3)]?;
        let rate = [44_100, 48_000, 32_000].get(usize::from(rates >> 2 & 3))? / divisor;
        let row = usize::from(3 - layer) + if divisor == 1 { 0 } else { 3 };
        let kilobits = u64::from(*BIT_RATES[row].get(usize::from(rates >> 4).checked_sub(1)?)?);
        let (samples, slot_bytes) = match layer {
            1 => (384, 4),
            3 if divisor > 1 => (576, 1),
            _ => (1152, 1),
        };
        let slots = samples * kilobits * 125 / slot_bytes / u64::from(rate) + u64::from(rates >> 1 & 1);
        Some(Header { layer, signal: (rate, mode >> 6 == 3), samples, bytes: slots * slot_bytes })
    }
}

/// What an encoder wrote about a recording, in a frame without sound that comes first.
#[derive(Default)]
pub(super) struct Summary {
    /// The samples that the frames hold at least.
    pub(super) least: u64,
    /// The samples before the sound.
    pub(super) delay: u64,
    /// Where the samples after the sound begin and end.
    pub(super) padding: [u64; 2],
}

impl Summary {
    /// Reads a Xing, Info or VBRI tag.
    pub(super) fn parse(header: Header, frame: &[u8]) -> Option<Summary> {
        let number = |offset| field(frame, offset).map(|bytes| u64::from(u32::from_be_bytes(bytes)));
        // Encoders other than LAME and ffmpeg may count this frame too.
        let bare = |frames: u64| Summary { least: frames.saturating_sub(1) * header.samples, ..Summary::default() };
        if field(frame, 36) == Some(*b"VBRI") {
            return number(50).map(bare);
        }
        // The tag follows the side information.
        let start = match (header.samples, header.signal.1) {
            (1152, false) => 36,
            (576, true) => 13,
            _ => 21,
        };
        field(frame, start).filter(|name| [b"Xing", b"Info"].contains(&name))?;
        let flags = number(start + 4)?;
        let frames = if flags & 1 == 0 { 0 } else { number(start + 8)? };
        let fields = [4, 4, 100, 4].into_iter().enumerate().filter(|(bit, _)| flags >> bit & 1 == 1);
        let encoder = start + 8 + fields.map(|(_, size)| size).sum::<usize>();
        let is_known = field(frame, encoder).is_some_and(|name| [b"LAME", b"Lavf", b"Lavc"].contains(&&name));
        let Some(gaps) = number(encoder + 20).filter(|_| is_known) else { return Some(bare(frames)) };
        let total = frames * header.samples;
        let padding = (gaps & 0xfff).saturating_sub(DECODER_DELAY);
        let delay = (gaps >> 12 & 0xfff) + DECODER_DELAY;
        Some(Summary { least: total, delay, padding: [total.saturating_sub(padding), total] })
    }
}
