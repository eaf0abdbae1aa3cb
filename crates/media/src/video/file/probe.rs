//! Asks ffprobe what a file's video stream holds.

use std::ffi::OsString;
use std::io::{BufRead, BufReader};

use image::metadata::Orientation;

use super::report::{Report, orientation, refused_sizes};
use super::{Input, damaged};
use crate::MediaError;
use crate::ffmpeg::Program;

/// The first video stream that is not cover art.
pub(super) const STREAM: &str = "V:0";

const ENTRIES: &str = "stream=codec_name,codec_tag_string,width,height,pix_fmt,avg_frame_rate,r_frame_rate\
    :stream_side_data=displaymatrix:frame=best_effort_timestamp_time:frame_side_data=displaymatrix";

/// The facts about the stream.
#[derive(Debug)]
pub(in crate::video) struct Stream {
    pub(in crate::video) frame_count: usize,
    pub(in crate::video) frame_rate: f64,
    /// Width and height before `orientation` is applied.
    pub(super) stored_size: [usize; 2],
    pub(super) orientation: Orientation,
    /// Whether frames differ in the display matrix that the codec gives them.
    pub(super) matrix_varies: bool,
    pub(super) has_alpha: bool,
}

impl Stream {
    /// Decodes the whole stream. A container's count of frames may be absent, and includes those that are never shown:
    /// the ones outside an edit list, hidden reference frames, and the ones that lean on frames before a cut.
    pub(super) fn probe(input: &Input) -> Result<Stream, MediaError> {
        input.limits.check_video(stated_seconds(input)?)?;
        let mut ffprobe = start(input, ENTRIES)?;
        let report = Report::read(BufReader::new(&mut ffprobe), |seconds| input.limits.check_video(seconds))?;
        let outcome = ffprobe.finish();

        let side = |name| report.field(name).parse().unwrap_or(0_usize);
        let stored_size = [side("width"), side("height")];
        for size in refused_sizes(&outcome.complaints).chain([stored_size]) {
            input.limits.check_size("video", size)?;
        }
        let ran_cleanly = outcome.succeeded && outcome.complaints.is_empty();
        if ran_cleanly && report.fields.is_empty() {
            return Err(MediaError::NoVideoStream);
        }
        if !outcome.succeeded || report.frame_count == 0 || stored_size.contains(&0) {
            if ran_cleanly && report.field("pix_fmt") == "unknown" {
                let name = if report.field("codec_name") == "unknown" { "codec_tag_string" } else { "codec_name" };
                return Err(MediaError::UnsupportedCodec { codec: report.field(name).into() });
            }
            return Err(outcome.into_error("no frame can be decoded", damaged));
        }
        let matrix = report.fields.get("displaymatrix").or(report.frame_matrix.as_ref());
        let format = report.field("pix_fmt");
        Ok(Stream {
            frame_count: report.frame_count,
            frame_rate: report.frame_rate(),
            stored_size,
            orientation: matrix.map_or(Orientation::NoTransforms, |matrix| orientation(matrix)),
            matrix_varies: report.frame_matrix.is_some() && report.frames_with_matrix != report.frame_count,
            has_alpha: ["rgba", "bgra", "argb", "abgr", "gbrap", "yuva", "ya", "pal8"]
                .iter()
                .any(|start| format.starts_with(start)),
        })
    }
}

fn start(input: &Input, entries: &str) -> Result<Program, MediaError> {
    let options = ["-threads", "0", "-skip_loop_filter", "all", "-select_streams", STREAM];
    let options = options.into_iter().chain(["-show_entries", entries, "-of", "flat"]).map(OsString::from);
    Program::start("ffprobe", options.chain(input.arguments()).collect())
}

/// The stream's length as its header has it, or else the file's. Zero if neither is stated.
fn stated_seconds(input: &Input) -> Result<f64, MediaError> {
    let lines = BufReader::new(start(input, "stream=duration:format=duration")?).lines();
    let seconds = |line: String| line.split_once('=')?.1.trim_matches('"').parse::<f64>().ok();
    Ok(lines.map_while(Result::ok).find_map(seconds).unwrap_or(0.0))
}
