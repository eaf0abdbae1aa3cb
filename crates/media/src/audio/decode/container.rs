//! Tells a sound file's container from its first bytes.

use std::io::SeekFrom;

use super::{Source, damaged, ends_early, field, from_io, mp3, position_of, read_at};
use crate::{MediaError, sniff};

/// The containers that are read. ffmpeg takes all their sound from the one file.
#[derive(Clone, Copy, Debug)]
pub(in crate::audio) enum Container {
    Wav,
    Flac,
    /// MPEG audio of any layer.
    Mp3,
    Ogg,
    /// M4A, MP4, MOV and 3GP.
    Mp4,
    /// WebM and MKV.
    Matroska,
    /// Raw AAC.
    Adts,
    /// Any other that only ffmpeg reads.
    Other {
        name: &'static str,
        #[cfg_attr(target_family = "wasm", expect(dead_code))]
        demuxer: &'static str,
        /// The file's length by its own header, or zero.
        least_length: u64,
    },
}

impl Container {
    /// Enough of a file to tell its format.
    pub(in crate::audio) const HEAD_BYTES: u64 = 16 << 10;

    /// Leaves the source where the container begins, which is after any ID3 tags.
    pub(in crate::audio) fn find(source: &mut impl Source) -> Result<Container, MediaError> {
        let mut start = 0;
        while let Some(length) = mp3::tag_length(&read_at(source, start, 10)?) {
            start += length;
        }
        let head = read_at(source, start, Container::HEAD_BYTES)?;
        source.seek(SeekFrom::Start(start)).map_err(from_io)?;
        match Container::of(&head) {
            Some(container) => Ok(container),
            None if head.is_empty() && start == 0 => Err(damaged("the file is empty")),
            None if head.is_empty() => Err(ends_early()),
            // Taggers leave padding of any length before the first frame.
            None if start > 0 => Ok(Container::Mp3),
            None => Err(MediaError::UnknownAudioFormat),
        }
    }

    pub(in crate::audio) fn of(head: &[u8]) -> Option<Container> {
        let at = |offset: usize, mark: &[u8]| head.get(offset..).is_some_and(|rest| rest.starts_with(mark));
        let sized = |name, demuxer, least_length| Container::Other { name, demuxer, least_length };
        let other = |name, demuxer| sized(name, demuxer, 0);
        // A program that writes to a pipe puts zero or a huge number for the size.
        let size = |offset, read: fn([u8; 4]) -> u32| {
            field(head, offset).map(read).filter(|&size| size < 0x7f00_0000).map_or(0, u64::from)
        };
        // Each of the first packets of a transport stream starts with this byte.
        let has_packets = |first: usize, step: usize| (0..5).all(|index| at(first + index * step, b"G"));
        // An ASF header holds an object with the file's properties, among them its size.
        let asf_size = position_of(b"\xa1\xdc\xab\x8c\x47\xa9\xcf\x11", head).map(|start| start + 40);
        Some(match head {
            _ if at(8, b"WAVE") && (at(0, b"RIFF") || at(0, b"RF64") || at(0, b"BW64")) => Container::Wav,
            _ if at(0, b"fLaC") => Container::Flac,
            _ if at(0, b"OggS") => Container::Ogg,
            _ if at(0, b"\x1a\x45\xdf\xa3") => Container::Matroska,
            _ if at(0, b"RIFX") && at(8, b"WAVE") => sized("big-endian WAV", "wav", size(4, u32::from_be_bytes)),
            _ if at(0, b"RIFF") && at(8, b"AVI ") => sized("AVI", "avi", size(4, u32::from_le_bytes)),
            _ if at(0, b"FORM") && at(8, b"AIF") => sized("AIFF", "aiff", size(4, u32::from_be_bytes)),
            _ if at(0, b"riff") && at(24, b"wave") => sized("Wave64", "w64", size(16, u32::from_le_bytes)),
            _ if at(0, b".snd") => sized("AU", "au", size(4, u32::from_be_bytes) + size(8, u32::from_be_bytes)),
            _ if at(0, b"caff") => other("CAF", "caf"),
            _ if at(0, b"#!AMR") => other("AMR", "amr"),
            _ if at(0, b"\x30\x26\xb2\x75\x8e\x66\xcf\x11") => {
                sized("WMA", "asf", asf_size.map_or(0, |offset| size(offset, u32::from_le_bytes)))
            }
            _ if at(0, b"wvpk") => other("WavPack", "wv"),
            _ if at(0, b"MAC ") => other("APE", "ape"),
            _ if at(0, b"NIST_1A") => other("NIST SPHERE", "nistsphere"),
            _ if at(0, b"FLV\x01") => other("FLV", "flv"),
            _ if at(0, b"\0\0\x01\xba") => other("MPEG program stream", "mpeg"),
            _ if has_packets(0, 188) || has_packets(4, 192) => other("MPEG transport stream", "mpegts"),
            [0x0b, 0x77, ..] => other("AC-3", "ac3"),
            [0xff, 0xf0 | 0xf1 | 0xf8 | 0xf9, ..] => Container::Adts,
            _ if is_picture(head) => return None,
            _ if [b"ftyp", b"moov", b"mdat", b"wide", b"free"].iter().any(|name| at(4, *name)) => Container::Mp4,
            _ if mp3::starts_with_frame(head) || mp3::first_run(head).is_some() => Container::Mp3,
            _ => return None,
        })
    }

    /// ffmpeg's name for it.
    #[cfg(not(target_family = "wasm"))]
    pub(in crate::audio) fn demuxer(self) -> &'static str {
        match self {
            Container::Wav => "wav",
            Container::Flac => "flac",
            Container::Mp3 => "mp3",
            Container::Ogg => "ogg",
            Container::Mp4 => "mov",
            Container::Matroska => "matroska",
            Container::Adts => "aac",
            Container::Other { demuxer, .. } => demuxer,
        }
    }
}

fn is_picture(head: &[u8]) -> bool {
    matches!(sniff::format_of(head), Ok(_) | Err(MediaError::UnsupportedFormat { .. }))
}

/// A name for the sound in a WebM or MKV file, for messages only.
pub(super) fn matroska_codec(source: &mut impl Source) -> Result<&'static str, MediaError> {
    let head = read_at(source, 0, Container::HEAD_BYTES)?;
    Ok(if position_of(b"A_OPUS", &head).is_some() { "Opus" } else { "WebM or MKV" })
}
