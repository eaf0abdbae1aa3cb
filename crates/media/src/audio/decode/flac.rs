//! FLAC files.

use std::io::{Read, SeekFrom};

use symphonia::core::formats::FormatReader;
use symphonia::core::io::{MediaSourceStream, ReadOnlySource};
use symphonia::default::formats::FlacReader;

use super::packets::{Decoder, sound_track};
use super::{Mixer, Source, damaged, ends_early, field, from_io, from_symphonia, read_at};
use crate::MediaError;

const FORMAT: &str = "this kind of FLAC";

/// How a file begins whose only metadata is the 34 bytes that describe its stream.
const BARE_START: &[u8] = b"fLaC\x80\0\0\x22";

pub(super) fn decode(source: &mut impl Source, length: u64, mixer: &mut Mixer) -> Result<(), MediaError> {
    let start = source.stream_position().map_err(from_io)?;
    // The reader would take a closing ID3v1 tag for part of the last frame.
    let tag = length.saturating_sub(128);
    let length = if read_at(source, tag, 3)? == b"TAG" { tag } else { length };
    // Tags and cover art are left out, so that a fault in them refuses nothing.
    let header = [BARE_START, &read_at(source, start + 8, 34)?].concat();
    let first_frame = skip_metadata(source, start + 4)?;
    let tidy = ReadOnlySource::new(header.as_slice().chain(source.take(length.saturating_sub(first_frame))));
    let stream = MediaSourceStream::new(Box::new(tidy), Default::default());
    let mut reader = FlacReader::try_new(stream, Default::default()).map_err(from_symphonia(FORMAT))?;
    let (track, parameters) = sound_track(&reader).ok_or(MediaError::NoAudioStream)?;
    let (stated_frames, mut decoder) = (track.num_frames, Decoder::new(parameters, FORMAT)?);
    mixer.admit(stated_frames.unwrap_or(0), decoder.rate())?;
    let (mut frames, mut bytes) = (0, first_frame);
    while stated_frames != Some(frames)
        && let Some(packet) = reader.next_packet().map_err(from_symphonia(FORMAT))?
    {
        let block = decoder.decode(&packet)?;
        block.mix(mixer)?;
        frames += block.frames();
        bytes += packet.data.len() as u64;
    }
    // The reader passes over frames whose checksum fails. A file written to a pipe states no length to show that.
    if stated_frames.map_or(bytes < length, |stated| frames < stated) {
        return Err(damaged("some of its frames are missing or corrupt"));
    }
    decoder.verify()
}

/// Moves from the metadata block at `position` to the first frame, and returns where that is.
fn skip_metadata(source: &mut impl Source, mut position: u64) -> Result<u64, MediaError> {
    loop {
        let [kind, high, middle, low] = field(&read_at(source, position, 4)?, 0).ok_or_else(ends_early)?;
        position += 4 + u64::from(u32::from_be_bytes([0, high, middle, low]));
        if kind & 0x80 != 0 {
            return source.seek(SeekFrom::Start(position)).map_err(from_io);
        }
    }
}
