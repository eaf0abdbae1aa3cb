//! Tells a video's container from its first bytes.

use crate::{MediaError, sniff};

/// The containers that are read. ffmpeg takes all their frames from the one file.
#[derive(Clone, Copy, Debug)]
pub(super) enum Container {
    /// MP4 and MOV.
    QuickTime,
    /// WebM and MKV.
    Matroska,
    Gif,
}

impl Container {
    pub(super) fn of(head: &[u8]) -> Result<Container, MediaError> {
        let picture = match sniff::format_of(head) {
            Err(MediaError::Empty) => return Err(MediaError::VideoDamaged { cause: "the file is empty".into() }),
            Ok((image::ImageFormat::Gif, _)) => return Ok(Container::Gif),
            Ok((_, format)) => Some(format),
            Err(MediaError::UnsupportedFormat { format: format @ ("AVIF" | "HEIC" | "JPEG XL"), .. }) => Some(format),
            Err(_) => None,
        };
        if let Some(format) = picture {
            Err(MediaError::PictureAsVideo { format })
        } else if head.starts_with(b"\x1a\x45\xdf\xa3") {
            Ok(Container::Matroska)
        } else if let Some(b"ftyp" | b"moov" | b"mdat" | b"wide" | b"free" | b"skip" | b"pnot") = head.get(4..8) {
            Ok(Container::QuickTime)
        } else {
            Err(MediaError::UnknownVideoFormat)
        }
    }

    /// ffmpeg's name for it.
    pub(super) fn demuxer(self) -> &'static str {
        match self {
            Container::QuickTime => "mov",
            Container::Matroska => "matroska",
            Container::Gif => "gif",
        }
    }
}
