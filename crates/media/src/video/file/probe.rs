//! Asks ffprobe what a file's video stream holds.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{BufRead, BufReader};

use image::metadata::Orientation;

use super::{Input, damaged};
use crate::ffmpeg::Program;
use crate::{MediaError, MediaLimits};

/// The first video stream that is not cover art.
pub(super) const STREAM: &str = "V:0";

const ENTRIES: &str = "stream=codec_name,codec_tag_string,width,height,pix_fmt,avg_frame_rate,r_frame_rate\
    :stream_side_data=displaymatrix:frame=best_effort_timestamp_time:frame_side_data=displaymatrix";

/// What ffmpeg assumes of a stream that gives no hint of its rate.
const DEFAULT_FRAME_RATE: f64 = 25.0;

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
        let report = Report::read(BufReader::new(&mut ffprobe), input.limits)?;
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

/// ffprobe's answer, which has lines such as `streams.stream.0.pix_fmt="yuv420p"`.
#[derive(Default)]
struct Report {
    /// The stream's entries, by the last word of their names.
    fields: HashMap<String, String>,
    frame_count: usize,
    /// When the first and the last frame are shown, in seconds.
    span: Option<[f64; 2]>,
    /// The first display matrix that a frame carries.
    frame_matrix: Option<String>,
    /// How many frames carry that same one.
    frames_with_matrix: usize,
}

impl Report {
    /// Stops at the limit, since a live recording states no length.
    fn read(output: impl BufRead, limits: MediaLimits) -> Result<Report, MediaError> {
        let mut report = Report::default();
        for line in output.lines().map_while(Result::ok) {
            let Some((path, value)) = line.split_once('=') else { continue };
            let (name, value) = (path.rsplit('.').next().unwrap_or(path), value.trim_matches('"'));
            if path.starts_with("streams.") {
                report.fields.insert(name.into(), value.into());
            } else if name == "displaymatrix" {
                let first = report.frame_matrix.get_or_insert_with(|| value.into());
                report.frames_with_matrix += usize::from(first == value);
            } else if name == "best_effort_timestamp_time" {
                report.frame_count += 1;
                if let Ok(time) = value.parse::<f64>() {
                    let span = report.span.get_or_insert([time; 2]);
                    span[1] = time;
                    limits.check_video(time - span[0])?;
                }
            }
        }
        Ok(report)
    }

    fn field(&self, name: &str) -> &str {
        self.fields.get(name).map_or("", String::as_str)
    }

    /// The stream's average rate, which is what PyAV and torchcodec report. A recording that states none is measured.
    fn frame_rate(&self) -> f64 {
        let stated = |name| {
            let (frames, seconds) = self.field(name).split_once('/')?;
            Some(frames.parse::<f64>().ok()? / seconds.parse::<f64>().ok()?)
        };
        let measured = self.span.map(|[first, last]| (self.frame_count as f64 - 1.0) / (last - first));
        let rates = [stated("avg_frame_rate"), measured, stated("r_frame_rate")];
        rates.into_iter().flatten().find(|rate| rate.is_finite() && *rate > 0.0).unwrap_or(DEFAULT_FRAME_RATE)
    }
}

/// The sizes that a decoder turned down, which the stream's own entries then lack.
fn refused_sizes(complaints: &str) -> impl Iterator<Item = [usize; 2]> {
    complaints.split("Picture size ").skip(1).filter_map(|rest| {
        let (width, height) = rest.split(' ').next()?.split_once('x')?;
        Some([width.parse().ok()?, height.parse().ok()?])
    })
}

/// The quarter turn or mirroring nearest to a display matrix, which shows the pixel `(x, y)` at
/// `(a x + c y, b x + d y)`. ffprobe prints three rows, each after a label and a written `\n`.
fn orientation(matrix: &str) -> Orientation {
    let words = matrix.split("\\n").flat_map(str::split_whitespace);
    let numbers: Vec<i32> = words.filter_map(|word| word.parse().ok()).collect();
    let [a, b, _, c, d, ..] = numbers[..] else { return Orientation::NoTransforms };
    if a.unsigned_abs() >= b.unsigned_abs() {
        match (a < 0, d < 0) {
            (false, false) => Orientation::NoTransforms,
            (true, false) => Orientation::FlipHorizontal,
            (false, true) => Orientation::FlipVertical,
            (true, true) => Orientation::Rotate180,
        }
    } else {
        match (c < 0, b < 0) {
            (false, false) => Orientation::Rotate90FlipH,
            (true, false) => Orientation::Rotate90,
            (false, true) => Orientation::Rotate270,
            (true, true) => Orientation::Rotate270FlipH,
        }
    }
}
