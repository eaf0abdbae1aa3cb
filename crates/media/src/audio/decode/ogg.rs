//! Ogg files, which may be a chain of several recordings.

use std::collections::HashMap;

use symphonia::core::checksum::Crc32;
use symphonia::core::errors::Error;
use symphonia::core::formats::FormatReader;
use symphonia::core::io::Monitor;
use symphonia::default::formats::OggReader;

use super::packets::{Decoder, sound_track};
use super::{Mixer, Source, damaged, ends_early, field, from_symphonia, position_of, read_at, seekable, vorbis};
use crate::MediaError;

const FORMAT: &str = "this kind of Ogg";

/// The bytes of a page before its table of segment sizes.
const HEADER_BYTES: usize = 27;

/// How the first packet of a stream begins, for the codecs that are left to ffmpeg.
const FOREIGN_CODECS: [(&[u8], &str); 2] = [(b"OpusHead", "Opus"), (b"Speex   ", "Speex")];

pub(super) fn decode(source: &mut impl Source, length: u64, mixer: &mut Mixer) -> Result<(), MediaError> {
    check_pages(source, length)?;
    let mut reader =
        OggReader::try_new(seekable(source, length)?, Default::default()).map_err(from_symphonia(FORMAT))?;
    loop {
        let (track, parameters) = sound_track(&reader).ok_or(MediaError::UnsupportedAudio { format: FORMAT })?;
        let (track, mut decoder) = (track.id, Decoder::new(parameters, FORMAT)?);
        loop {
            match reader.next_packet() {
                Ok(Some(packet)) if packet.track_id == track => decoder.decode(&packet)?.mix(mixer)?,
                Ok(Some(_)) => {}
                Ok(None) => return Ok(()),
                // The next recording of a chain begins.
                Err(Error::ResetRequired) => break,
                Err(error) => return Err(from_symphonia(FORMAT)(error)),
            }
        }
    }
}

/// Checks that every page is whole and in its place, and then that the codec is decoded here.
fn check_pages(source: &mut impl Source, length: u64) -> Result<(), MediaError> {
    let (mut position, mut foreign) = (0, None);
    let (mut last_numbers, mut packets, mut is_safe) = (HashMap::new(), HashMap::new(), true);
    while position < length {
        let header = read_at(source, position, HEADER_BYTES as u64 + 255)?;
        if !b"OggS".starts_with(&header[..header.len().min(4)]) {
            // A tag may follow the last page, but a page may not follow anything else.
            let rest = read_at(source, position, 1 << 20)?;
            if rest.len() == 1 << 20 || position_of(b"OggS", &rest).is_some() {
                return Err(damaged("a page is corrupt"));
            }
            break;
        }
        let [segments] = field(&header, HEADER_BYTES - 1).ok_or_else(ends_early)?;
        let sizes = header[HEADER_BYTES..].get(..segments.into()).ok_or_else(ends_early)?;
        let body = HEADER_BYTES + sizes.len();
        let size = body + sizes.iter().map(|&size| usize::from(size)).sum::<usize>();
        let page = read_at(source, position, size as u64)?;
        if page.len() < size {
            return Err(ends_early());
        }
        let [stream, number, checksum] = [14, 18, 22].map(|offset| field(&page, offset).map_or(0, u32::from_le_bytes));
        let mut sum = Crc32::new(0);
        [&page[..22], &[0; 4], &page[26..]].into_iter().for_each(|part| sum.process_buf_bytes(part));
        if sum.crc() != checksum {
            return Err(damaged("a page does not match its checksum"));
        }
        let is_first = page[5] & 2 != 0;
        let last = last_numbers.insert(stream, number);
        if is_first {
            foreign = foreign.or(FOREIGN_CODECS.iter().find(|(mark, _)| page[body..].starts_with(mark)));
        } else if last.is_none_or(|last| last > 1 && number != last.wrapping_add(1)) {
            // Only a gap after the two pages of headers is allowed: a recording of a broadcast has one there.
            return Err(damaged("a page is missing"));
        }
        let unfinished: &mut Vec<u8> = packets.entry(stream).or_default();
        let continues_a_packet = page[5] & 1 != 0;
        if !continues_a_packet {
            unfinished.clear();
        }
        is_safe &= has_safe_packets(sizes, &page[body..], unfinished);
        position += size as u64;
    }
    let unsupported = foreign.map(|&(_, format)| format).or((!is_safe).then_some(FORMAT));
    unsupported.map_or(Ok(()), |format| Err(MediaError::UnsupportedAudio { format }))
}

/// Judges the packets that end in a page's `body`, which has segments of these `sizes`.
fn has_safe_packets(sizes: &[u8], mut body: &[u8], unfinished: &mut Vec<u8>) -> bool {
    sizes.iter().all(|&size| {
        let segment = body.split_off(..usize::from(size)).unwrap_or_default();
        // Only codebooks are kept past their first segment.
        if unfinished.is_empty() || unfinished.starts_with(vorbis::SETUP) {
            unfinished.extend_from_slice(segment);
        }
        size == u8::MAX || vorbis::is_safe(&std::mem::take(unfinished))
    })
}
