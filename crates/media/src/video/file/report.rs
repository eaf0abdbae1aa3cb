//! Reads what ffprobe prints. The property tests include this file, so it uses nothing of its crate.

use std::collections::HashMap;
use std::io::BufRead;

use image::metadata::Orientation;

/// What ffmpeg assumes of a stream that gives no hint of its rate.
const DEFAULT_FRAME_RATE: f64 = 25.0;

/// ffprobe's answer, which has lines such as `streams.stream.0.pix_fmt="yuv420p"`.
#[derive(Default)]
pub(super) struct Report {
    /// The stream's entries, by the last word of their names.
    pub(super) fields: HashMap<String, String>,
    pub(super) frame_count: usize,
    /// When the first and the last frame are shown, in seconds.
    span: Option<[f64; 2]>,
    /// The first display matrix that a frame carries.
    pub(super) frame_matrix: Option<String>,
    /// How many frames carry that same one.
    pub(super) frames_with_matrix: usize,
}

impl Report {
    /// Stops at the limit, since a live recording states no length.
    pub(super) fn read<E>(output: impl BufRead, check_seconds: impl Fn(f64) -> Result<(), E>) -> Result<Report, E> {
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
                    check_seconds(time - span[0])?;
                }
            }
        }
        Ok(report)
    }

    pub(super) fn field(&self, name: &str) -> &str {
        self.fields.get(name).map_or("", String::as_str)
    }

    /// The stream's average rate, which is what PyAV and torchcodec report. A recording that states none is measured.
    pub(super) fn frame_rate(&self) -> f64 {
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
pub(super) fn refused_sizes(complaints: &str) -> impl Iterator<Item = [usize; 2]> {
    complaints.split("Picture size ").skip(1).filter_map(|rest| {
        let (width, height) = rest.split(' ').next()?.split_once('x')?;
        Some([width.parse().ok()?, height.parse().ok()?])
    })
}

/// The quarter turn or mirroring nearest to a display matrix, which shows the pixel `(x, y)` at
/// `(a x + c y, b x + d y)`. ffprobe prints three rows, each after a label and a written `\n`.
pub(super) fn orientation(matrix: &str) -> Orientation {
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
