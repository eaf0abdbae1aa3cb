//! A picture's colours or its transparency: one coded picture or a grid of them, which ffmpeg decodes as a raw stream.

use std::ffi::OsString;
use std::io::{Read, Write};

use image::RgbImage;

use super::items::{Fields, Item, Items};
use super::{damaged, needs_ffmpeg};
use crate::ffmpeg::{self, Program};
use crate::pixels::CHANNELS;
use crate::spool::Spool;
use crate::{MediaError, MediaLimits};

/// Begins each unit of a raw HEVC stream.
const START_CODE: &[u8] = b"\0\0\0\x01";

/// Begins each picture of a raw AV1 stream.
const TEMPORAL_DELIMITER: &[u8] = b"\x12\0";

/// Tiles may share their bytes, so a stream can be longer than its file. This leaves room for that.
const SHARED_BYTES: usize = 64 << 20;

pub(super) struct Layer {
    pub(super) size: [usize; 2],
    pub(super) tile_size: [usize; 2],
    tile_count: usize,
    /// ffmpeg's name for the kind of stream.
    demuxer: &'static str,
    stream: Vec<u8>,
    /// The first filters, which end with options of `scale`.
    conversion: String,
}

impl Layer {
    /// `None` if the item is damaged, or is neither HEVC, AV1 nor a grid of them.
    pub(super) fn of(items: &Items<'_>, id: u64, file_bytes: usize) -> Option<Layer> {
        let item = items.get(id)?;
        let tiles = if &item.kind == b"grid" { items.tiles_of(id)? } else { vec![item] };
        let first = *tiles.first()?;
        let (size, tile_size) = (item.size()?, first.size()?);
        if size[0].div_ceil(tile_size[0]).checked_mul(size[1].div_ceil(tile_size[1]))? != tiles.len() {
            return None;
        }
        // Tiles that lie almost wholly outside the picture would cost time that no limit counts.
        let area = |[width, height]: [usize; 2]| width.saturating_mul(height);
        if area(tile_size).saturating_mul(tiles.len()) / 4 > area(size).max(1 << 20) {
            return None;
        }
        let mut stream = Vec::new();
        for tile in &tiles {
            let length = tile.extents.iter().try_fold(stream.len(), |sum, extent| sum.checked_add(extent.len()))?;
            if length > file_bytes + SHARED_BYTES || tile.kind != first.kind || tile.size()? != tile_size {
                return None;
            }
            append(tile, &mut stream)?;
        }
        // Primaries and transfer curves are ignored, as profiles are.
        let flags = "scale=flags=bilinear+full_chroma_int+accurate_rnd";
        let conversion = if id == items.primary {
            format!("{flags}{}", matrix_and_range(item).or_else(|| matrix_and_range(first)).unwrap_or_default())
        } else {
            format!("extractplanes=y,{flags}:in_range=pc")
        };
        let demuxer = if &first.kind == b"hvc1" { "hevc" } else { "obu" };
        Some(Layer { size, tile_size, tile_count: tiles.len(), demuxer, stream, conversion })
    }

    /// Holds the result and one tile. Transparency comes out as grey.
    pub(super) fn decode(&self, format: &'static str, limits: MediaLimits) -> Result<RgbImage, MediaError> {
        let spool = Spool::create().and_then(|(spool, mut file)| file.write_all(&self.stream).map(|()| spool));
        let spool = spool.map_err(|error| needs_ffmpeg(format, &format!("no temporary file: {error}")))?;
        let ([width, height], [tile_width, tile_height]) = (self.size, self.tile_size);
        let filters = format!("{},format=rgb24,crop={tile_width}:{tile_height}:0:0", self.conversion);
        let before = ["-nostdin", "-xerror", "-noautorotate"].map(OsString::from);
        let after = ["-vf", &filters, "-fps_mode", "passthrough", "-threads", "1", "-f", "rawvideo", "pipe:1"];
        let input = ffmpeg::input_arguments(spool.path(), self.demuxer, limits);
        let arguments = [&before[..], &input, &after.map(OsString::from)].concat();
        let mut program = Program::start("ffmpeg", arguments).map_err(|error| match error {
            MediaError::FfmpegMissing { .. } => needs_ffmpeg(format, "it is not on PATH"),
            error => error,
        })?;

        let mut pixels = vec![0; width * height * CHANNELS];
        let mut line = vec![0; tile_width * CHANNELS];
        let columns = width.div_ceil(tile_width);
        let read = (0..self.tile_count).try_for_each(|index| {
            let (left, top) = (index % columns * tile_width, index / columns * tile_height);
            let length = tile_width.min(width - left) * CHANNELS;
            for row in top..top + tile_height {
                program.read_exact(&mut line)?;
                if row < height {
                    pixels[(row * width + left) * CHANNELS..][..length].copy_from_slice(&line[..length]);
                }
            }
            std::io::Result::Ok(())
        });
        let outcome = program.finish();
        if read.is_err() || !outcome.succeeded {
            return Err(outcome.into_error("it stopped early", |cause| needs_ffmpeg(format, &cause)));
        }
        RgbImage::from_raw(width as u32, height as u32, pixels).ok_or_else(|| damaged(format))
    }
}

fn append(tile: &Item<'_>, stream: &mut Vec<u8>) -> Option<()> {
    let coded = tile.extents.concat();
    match &tile.kind {
        b"av01" => {
            stream.extend(TEMPORAL_DELIMITER);
            stream.extend(coded.strip_prefix(TEMPORAL_DELIMITER).unwrap_or(&coded));
        }
        b"hvc1" => {
            let mut copy_unit = |fields: &mut Fields<'_>, length_bytes: u64| {
                let length = fields.number(length_bytes)?;
                stream.extend(START_CODE);
                stream.extend(fields.bytes(length)?);
                Some(())
            };
            // The parameter sets are kept apart from the picture, in lists after the profile and the level.
            let mut sets = Fields(tile.property(b"hvcC")?.get(21..)?);
            let length_bytes = (sets.number(1)? & 3) + 1;
            for _ in 0..sets.number(1)? {
                let (_kind, count) = (sets.number(1)?, sets.number(2)?);
                (0..count).try_for_each(|_| copy_unit(&mut sets, 2))?;
            }
            let mut units = Fields(&coded);
            while !units.0.is_empty() {
                copy_unit(&mut units, length_bytes)?;
            }
        }
        _ => return None,
    }
    Some(())
}

/// What the container says of the colours overrides what the stream says.
fn matrix_and_range(item: &Item<'_>) -> Option<String> {
    item.properties.iter().find_map(|(name, content)| match (name, *content) {
        (b"colr", [b'n', b'c', b'l', b'x', _, _, _, _, _, matrix, range, ..]) => {
            let matrix = match *matrix {
                1 => "bt709",
                5 | 6 => "bt601",
                9 => "bt2020",
                _ => "auto",
            };
            Some(format!(":in_color_matrix={matrix}:in_range={}", if *range < 0x80 { "tv" } else { "pc" }))
        }
        _ => None,
    })
}
