//! MP3 files, also several joined end to end. The frames are walked here, so that a break between them is noticed.

mod frame;

use symphonia::core::codecs::audio::AudioCodecParameters;
use symphonia::core::codecs::audio::well_known::CODEC_ID_MP3;
use symphonia::core::packet::Packet;
use symphonia::core::units::{Duration, Timestamp};

use self::frame::{Header, Summary};
use super::packets::Decoder;
use super::{Mixer, Source, damaged, ends_early, field, from_io, read_at};
use crate::MediaError;

/// How many frames in a row tell sound from other bytes that look like a header.
const RUN_FRAMES: usize = 4;

/// How far a search advances at a time, and how much more it reads so that a run is never cut.
const SEARCH_BYTES: [u64; 2] = [64 << 10, 12 << 10];

/// Frames that one encoder wrote.
struct Recording {
    decoder: Decoder,
    signal: (u32, bool),
    summary: Summary,
    /// The samples decoded so far.
    position: u64,
}

pub(super) fn decode(source: &mut impl Source, length: u64, mixer: &mut Mixer) -> Result<(), MediaError> {
    let mut position = source.stream_position().map_err(from_io)?;
    let mut current: Option<Recording> = None;
    // Other bytes may precede the first frame, follow the last, and lie beside a tag.
    let mut after_frame = false;
    while position < length {
        let head = read_at(source, position, 10)?;
        let Some(header) = Header::parse(&head) else {
            if let Some(size) = tag_length(&head).or(head.starts_with(b"TAG").then_some(128)) {
                position += size;
            } else {
                let Some(next) = next_run(source, position, length)? else { break };
                if after_frame && !head.starts_with(b"APETAGEX") {
                    return Err(damaged("some of its frames are corrupt"));
                }
                position = next;
            }
            after_frame = false;
            continue;
        };
        if header.layer != 3 {
            let foreign = MediaError::UnsupportedAudio { format: "MP1 or MP2" };
            return Err(if current.is_some() { damaged("a frame's header is corrupt") } else { foreign });
        }
        let frame = read_at(source, position, header.bytes)?;
        (position, after_frame) = (position + header.bytes, true);
        if position > length {
            return Err(ends_early());
        }
        let summary = Summary::parse(header, &frame);
        let has_sound = summary.is_none();
        let mut recording = match current.take() {
            Some(recording) if has_sound && recording.signal == header.signal => recording,
            previous => {
                previous.map(Recording::finish).transpose()?;
                let summary = summary.unwrap_or_default();
                mixer.admit(summary.least, Some(header.signal.0))?;
                Recording::new(header, summary)?
            }
        };
        if has_sound {
            recording.decode(frame, mixer)?;
        }
        current = Some(recording);
    }
    current.ok_or(MediaError::UnknownAudioFormat)?.finish()
}

impl Recording {
    fn new(header: Header, summary: Summary) -> Result<Recording, MediaError> {
        let decoder = Decoder::new(AudioCodecParameters::new().for_codec(CODEC_ID_MP3), "this kind of MP3")?;
        Ok(Recording { decoder, signal: header.signal, summary, position: 0 })
    }

    fn decode(&mut self, frame: Vec<u8>, mixer: &mut Mixer) -> Result<(), MediaError> {
        let block = self.decoder.decode(&Packet::new(0, Timestamp::ZERO, Duration::ZERO, frame))?;
        let Summary { delay, padding: [start, end], .. } = self.summary;
        // Frames past the stated end belong to a joined file that has no summary.
        block.mix_part(self.position, [delay, if self.position < end { start } else { u64::MAX }], mixer)?;
        self.position += block.frames();
        Ok(())
    }

    fn finish(self) -> Result<(), MediaError> {
        if self.position < self.summary.least { Err(damaged("it has fewer frames than it states")) } else { Ok(()) }
    }
}

/// The length of the ID3v2 tag that these bytes begin with.
pub(super) fn tag_length(bytes: &[u8]) -> Option<u64> {
    let [b'I', b'D', b'3', 2..=4, _, flags, size @ ..] = field::<10>(bytes, 0)? else { return None };
    let footer = if flags & 0x10 == 0 { 0 } else { 10 };
    Some(10 + size.iter().fold(0, |sum, &byte| sum << 7 | u64::from(byte & 0x7f)) + footer)
}

/// Whether the bytes begin with a frame that is followed by another or by their end.
pub(super) fn starts_with_frame(bytes: &[u8]) -> bool {
    let rest = Header::parse(bytes).map(|header| bytes.get(header.bytes as usize..).unwrap_or_default());
    rest.is_some_and(|rest| rest.len() < 4 || Header::parse(rest).is_some())
}

/// Where the first run of like frames begins.
pub(super) fn first_run(bytes: &[u8]) -> Option<usize> {
    (0..bytes.len()).find(|&start| {
        let Some(first) = Header::parse(&bytes[start..]) else { return false };
        let next = |place: usize, _| {
            let header = Header::parse(bytes.get(place..)?)?;
            (header.signal == first.signal && header.layer == first.layer).then_some(place + header.bytes as usize)
        };
        (0..RUN_FRAMES).try_fold(start, next).is_some()
    })
}

fn next_run(source: &mut impl Source, mut position: u64, length: u64) -> Result<Option<u64>, MediaError> {
    let [step, overlap] = SEARCH_BYTES;
    while position < length {
        if let Some(offset) = first_run(&read_at(source, position, step + overlap)?) {
            return Ok(Some(position + offset as u64));
        }
        position += step;
    }
    Ok(None)
}
