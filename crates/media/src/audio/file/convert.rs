//! Reads a sound through the installed ffmpeg. It only decodes: its own downmix would not be the channels' average.

use std::ffi::OsString;
use std::io::{self, Read};
use std::path::Path;

use super::Container;
use crate::audio::Mixer;
use crate::audio::decode::{damaged, from_io};
use crate::ffmpeg::{self, Program};
use crate::{Audio, MediaError, MediaLimits, framing};

/// The samples that are read at a time, before rounding up to whole frames.
const PIECE_SAMPLES: usize = 16 << 10;

/// How complaints begin that are about a video's picture. A recording that starts between key frames draws them.
const NOT_ABOUT_SOUND: [&str; 5] = ["[h264 ", "[hevc ", "[mpeg2video ", "[NULL ", "Last message repeated"];

/// `format` names the sound in refusals.
pub(super) fn with_ffmpeg(
    path: &Path,
    container: Container,
    format: &'static str,
    limits: MediaLimits,
) -> Result<Audio, MediaError> {
    let before = ["-nostdin", "-xerror", "-err_detect", "crccheck"].map(OsString::from);
    // Fresh timestamps keep the muxer from objecting to a recorder's. AU is floats after a header of fixed layout.
    let after =
        ["-map", "0:a:0", "-af", "asetpts=N/SR/TB", "-c:a", "pcm_f32be", "-f", "au", "pipe:1"].map(OsString::from);
    let arguments =
        [&before[..], &ffmpeg::input_arguments(path, container.demuxer(), MediaLimits::DEFAULT), &after].concat();
    let mut program = Program::start("ffmpeg", arguments).map_err(|error| match error {
        MediaError::FfmpegMissing { .. } => MediaError::AudioNeedsFfmpeg { format },
        error => error,
    })?;
    let mut mixer = Mixer::new(limits);
    if let Ok((rate, channels)) = read_header(&mut program) {
        read_samples(&mut program, rate, channels, &mut mixer)?;
    }
    let mut outcome = program.finish();
    let lines = outcome.complaints.lines().map(str::trim);
    let lines: Vec<_> = lines.filter(|line| !NOT_ABOUT_SOUND.iter().any(|start| line.starts_with(start))).collect();
    outcome.complaints = lines.join("\n");
    let says = |words| outcome.complaints.contains(words);
    if outcome.succeeded && outcome.complaints.is_empty() {
        mixer.finish()
    } else if says("matches no streams") {
        Err(MediaError::NoAudioStream)
    } else if says("no decoder found") || says("not found for input stream") {
        Err(MediaError::UnsupportedAudio { format })
    } else {
        // ffmpeg reports success after some faults, having left out what they touched.
        Err(outcome.into_error("ffmpeg stopped early", damaged))
    }
}

/// The rate and the number of channels.
fn read_header(output: &mut Program) -> io::Result<(u32, usize)> {
    let mut word = || framing::bytes(output).map(u32::from_be_bytes);
    let [_magic, start, _size, _encoding, rate, channels] = [word()?, word()?, word()?, word()?, word()?, word()?];
    io::copy(&mut output.take(start.saturating_sub(24).into()), &mut io::sink())?;
    let channels = u16::try_from(channels).ok().filter(|&count| count > 0).ok_or(io::ErrorKind::InvalidData)?;
    Ok((rate, channels.into()))
}

fn read_samples(output: &mut Program, rate: u32, channels: usize, mixer: &mut Mixer) -> Result<(), MediaError> {
    let piece_bytes = 4 * PIECE_SAMPLES.next_multiple_of(channels) as u64;
    let (mut bytes, mut samples) = (Vec::new(), Vec::new());
    while output.take(piece_bytes).read_to_end(&mut bytes).map_err(from_io)? > 0 {
        samples.extend(bytes.as_chunks().0.iter().map(|&sample| f32::from_be_bytes(sample)));
        // Part of a frame is left only if ffmpeg was stopped, which its exit status tells.
        mixer.push(&samples[..samples.len() / channels * channels], rate, channels)?;
        bytes.clear();
        samples.clear();
    }
    Ok(())
}
