//! Reads what symphonia leaves out of an MP4's `moov` box: which part of a track is meant to be heard.

use super::places::points_within;
use crate::MediaError;
use crate::audio::decode::{Source, damaged, ends_early, field, position_of, read_at};
use crate::boxes::{boxes, find, header, number};

/// Twelve hours of video with sound take about 50 MB.
const MAX_BYTES: u64 = 256 << 20;

/// The content of the `moov` box.
pub(super) struct Movie(Vec<u8>);

/// One stretch of a track that is played.
struct Edit {
    /// In the track's ticks.
    start: u64,
    /// In the movie's ticks, or zero if it is unknown.
    length: u64,
}

impl Movie {
    /// Also checks that it and the fragments point only into the file.
    pub(super) fn read(source: &mut impl Source, length: u64) -> Result<Movie, MediaError> {
        let (mut position, mut movie) = (0, None);
        while let Some((name, start, size)) = header(&read_at(source, position, 16)?, length - position) {
            if let b"moov" | b"moof" = &name {
                if size > MAX_BYTES {
                    return Err(damaged("its index is too large"));
                }
                let content = read_at(source, position + start, size - start)?;
                if !points_within(&content, position, length) {
                    return Err(damaged("its index points past the end"));
                }
                if &name == b"moov" {
                    movie = Some(Movie(content));
                }
            }
            position += size;
        }
        movie.ok_or_else(ends_early)
    }

    /// Whether the samples are described piece by piece, later in the file.
    pub(super) fn is_fragmented(&self) -> bool {
        find(&self.0, &[b"mvex"]).is_some()
    }

    /// The first sound track's number, and the four letters that name its codec.
    pub(super) fn sound(&self) -> Option<(u32, [u8; 4])> {
        let track = self.sound_track()?;
        let codec = field(find(track, &[b"mdia", b"minf", b"stbl", b"stsd"])?, 12)?;
        Some((after_dates(find(track, &[b"tkhd"])?)?, codec))
    }

    /// Where the sound starts and ends in its track, in frames at `rate`. The track has `ticks` a second and lasts
    /// `frames`. There is no answer if several stretches are played.
    pub(super) fn audible(&self, ticks: u32, rate: u32, frames: u64) -> Option<[u64; 2]> {
        let movie_ticks = find(&self.0, &[b"mvhd"]).and_then(after_dates).unwrap_or(0);
        let [start, end] = match self.edits()[..] {
            [Edit { start, length }] if length > 0 && movie_ticks > 0 && !self.is_fragmented() => {
                let start = rescale(start, ticks, rate);
                let end = |length| start.saturating_add(rescale(length, movie_ticks, rate));
                // The movie's ticks are coarse, so the track's own end is the better one if it lies within a tick.
                [start, if end(length.saturating_add(1)) > frames { frames } else { end(length) }]
            }
            [Edit { start, .. }] => [rescale(start, ticks, rate), frames],
            [] => [0, frames],
            _ => return None,
        };
        // A tag that was copied from another encoding does not add up to this track.
        let fits = |&[delay, padding, length]: &[u64; 3]| start == 0 && delay + padding + length == frames;
        Some(self.itunes_gaps().filter(fits).map_or([start, end], |[delay, _, length]| [delay, delay + length]))
    }

    fn sound_track(&self) -> Option<&[u8]> {
        let is_sound =
            |track: &&[u8]| find(track, &[b"mdia", b"hdlr"]).and_then(|kind| field(kind, 8)) == Some(*b"soun");
        boxes(&self.0).filter(|(name, _)| name == b"trak").map(|(_, track)| track).find(is_sound)
    }

    /// The edit list, without the pauses that line the sound up with a picture.
    fn edits(&self) -> Vec<Edit> {
        let list = self.sound_track().and_then(|track| find(track, &[b"edts", b"elst"])).unwrap_or_default();
        let width = if list.first() == Some(&1) { 8 } else { 4 };
        let entries = list.get(8..).unwrap_or_default().chunks_exact(2 * width + 4);
        let played = entries.filter(|entry| entry[width] < 0x80);
        played.map(|entry| Edit { length: number(&entry[..width]), start: number(&entry[width..2 * width]) }).collect()
    }

    /// The delay, the padding and the length that Apple's encoders write as hexadecimal text in a tag.
    fn itunes_gaps(&self) -> Option<[u64; 3]> {
        let tags = find(&self.0, &[b"udta"])?;
        let value = find(&tags[position_of(b"iTunSMPB", tags)? + 8..], &[b"data"])?.get(8..)?;
        let words = str::from_utf8(value).ok()?.split_whitespace().skip(1);
        let mut numbers = words.map(|word| u32::from_str_radix(word, 16).ok().map(u64::from));
        Some([numbers.next()??, numbers.next()??, numbers.next()??])
    }
}

/// A time counted `from` times a second, counted `to` times a second.
pub(super) fn rescale(time: u64, from: u32, to: u32) -> u64 {
    let scaled = (u128::from(time) * u128::from(to)).checked_div(from.into());
    scaled.and_then(|time| time.try_into().ok()).unwrap_or(u64::MAX)
}

/// The number after a header's two dates: a movie's ticks a second, or a track's number.
fn after_dates(header: &[u8]) -> Option<u32> {
    field(header, if header.first() == Some(&1) { 20 } else { 12 }).map(u32::from_be_bytes)
}
