//! WAV files. The chunks are walked here, since writers disagree about sizes, and symphonia gets a tidy copy.

use std::io::{Cursor, ErrorKind, Read, SeekFrom};

use symphonia::core::errors::Error;
use symphonia::core::formats::FormatReader;
use symphonia::core::io::{MediaSourceStream, ReadOnlySource};
use symphonia::default::formats::WavReader;

use super::packets::{Decoder, sound_track};
use super::{Mixer, Source, damaged, ends_early, field, from_io, from_symphonia, read_at};
use crate::MediaError;

/// What ffmpeg, SoX, arecord and GStreamer put for the size of the data when they write to a pipe. SoX rounds its
/// number down to whole frames.
const UNKNOWN_SIZES: [std::ops::RangeInclusive<u32>; 2] = [0x7fff_0000..=0x8000_0000, 0xffff_0000..=u32::MAX];

/// Where the samples are, and how they are stored.
struct Layout {
    /// The content of the `fmt ` chunk.
    format: Vec<u8>,
    start: u64,
    size: u64,
    /// The count in the `fact` chunk.
    frames: Option<u32>,
}

pub(super) fn decode(source: &mut impl Source, length: u64, mixer: &mut Mixer) -> Result<(), MediaError> {
    let layout = Layout::read(source, length)?;
    let word = |offset| field(&layout.format, offset).map_or(0, u16::from_le_bytes);
    let (name, is_adpcm) = match word(0) {
        0x02 | 0x11 => ("this ADPCM WAV", true),
        0x31 => ("GSM", false),
        0x55 => ("MP3-in-WAV", false),
        _ => ("this kind of WAV", false),
    };
    // ADPCM comes in blocks, of which the last is filled up.
    let end = layout.frames.filter(|&frames| is_adpcm && frames > 0 && layout.ends_near(frames, word(12), word(18)));
    let end = end.map_or(u64::MAX, u64::from);

    source.seek(SeekFrom::Start(layout.start)).map_err(from_io)?;
    let tidy = ReadOnlySource::new(Cursor::new(layout.header()).chain(source.take(layout.size)));
    let stream = MediaSourceStream::new(Box::new(tidy), Default::default());
    let mut reader = WavReader::try_new(stream, Default::default()).map_err(from_symphonia(name))?;
    let (track, parameters) = sound_track(&reader).ok_or(MediaError::NoAudioStream)?;
    let mut decoder = Decoder::new(parameters, name)?;
    mixer.admit(track.num_frames.unwrap_or(0), decoder.rate())?;
    let mut position = 0;
    loop {
        let packet = match reader.next_packet() {
            Ok(Some(packet)) => packet,
            Ok(None) => return Ok(()),
            Err(Error::IoError(error)) if error.kind() == ErrorKind::UnexpectedEof && layout.is_huge() => return Ok(()),
            Err(error) => return Err(from_symphonia(name)(error)),
        };
        let block = decoder.decode(&packet)?;
        block.mix_part(position, [0, end], mixer)?;
        position += block.frames();
    }
}

impl Layout {
    fn read(source: &mut impl Source, length: u64) -> Result<Layout, MediaError> {
        let mut position = source.stream_position().map_err(from_io)?;
        let riff_size = field(&read_at(source, position, 8)?, 4).map_or(0, u32::from_le_bytes);
        let riff_end = position + 8 + u64::from(riff_size);
        position += 12;
        let (mut format, mut frames, mut large_size) = (None, None, None);
        loop {
            let chunk = read_at(source, position, 1024)?;
            let (name, size) =
                field::<4>(&chunk, 0).zip(field(&chunk, 4).map(u32::from_le_bytes)).ok_or_else(ends_early)?;
            position += 8;
            match &name {
                b"fmt " => format = chunk[8..].get(..size as usize).map(<[u8]>::to_vec),
                b"fact" => frames = field(&chunk, 8).map(u32::from_le_bytes),
                b"ds64" => large_size = field(&chunk, 16).map(u64::from_le_bytes).filter(|&size| size > 0),
                b"data" => {
                    // A size of zero is true if the outer size counts chunks that follow.
                    let unknown = UNKNOWN_SIZES.iter().any(|sizes| sizes.contains(&size))
                        || size == 0 && !(position + 1..=length).contains(&riff_end);
                    let left = length.saturating_sub(position);
                    let size = if unknown && riff_end != length { large_size.unwrap_or(left) } else { size.into() };
                    let format = format.ok_or_else(|| damaged("the format chunk is missing"))?;
                    return if size > left {
                        Err(ends_early())
                    } else {
                        Ok(Layout { format, start: position, size, frames })
                    };
                }
                _ => {}
            }
            position += u64::from(size).next_multiple_of(2);
        }
    }

    /// Whether `frames` falls in the last block. Some writers count the samples of all channels, or none.
    fn ends_near(&self, frames: u32, block_bytes: u16, block_frames: u16) -> bool {
        let blocks = self.size.checked_div(block_bytes.into()).unwrap_or(0);
        u64::from(frames) > blocks.saturating_sub(1) * u64::from(block_frames)
    }

    /// Whether the size is more than a plain header can state.
    fn is_huge(&self) -> bool {
        self.size >= u32::MAX.into()
    }

    fn header(&self) -> Vec<u8> {
        let format_size = (self.format.len() as u32).to_le_bytes();
        let padding = &[0][..self.format.len() % 2];
        let size = u32::try_from(self.size).unwrap_or(u32::MAX).to_le_bytes();
        [&b"RIFF\xff\xff\xff\xffWAVEfmt "[..], &format_size, &self.format, padding, b"data", &size].concat()
    }
}
