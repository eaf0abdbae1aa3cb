//! What ffprobe prints of a video.

/// The module is private, and needs nothing else of its crate.
#[path = "../../../crates/media/src/video/file/report.rs"]
mod report;

use image::metadata::Orientation;
use ocellus_fuzz::{Parser, texts};

use self::report::{Report, orientation, refused_sizes};

/// The input serves as its answer, and also as its complaints.
pub const REPORT: Parser =
    Parser { name: "ffprobe", seeds: reports, rounds: 5000, property: a_report_has_a_usable_rate_and_its_frames };

fn reports() -> Vec<Vec<u8>> {
    let matrix = r#"displaymatrix="\n00000000: 0 65536 0\n00000001: -65536 0 0\n00000002: 0 0 1073741824\n""#;
    let frame = |time: &str| format!("frames.frame.0.best_effort_timestamp_time=\"{time}\"\n");
    let frames = ["0.000000", "N/A", "0.080000"].map(frame).concat();
    let stream = "streams.stream.0.";
    texts(&[
        format!("{frames}{stream}avg_frame_rate=\"30000/1001\"\n{stream}side_data_list.side_data.0.{matrix}\n"),
        format!("{frames}frames.frame.2.side_data_list.side_data.0.{matrix}\n{stream}avg_frame_rate=\"0/0\"\n"),
        format!("{stream}r_frame_rate=\"25/1\"\n[h264] Picture size 30000x20000 is invalid"),
    ])
}

fn a_report_has_a_usable_rate_and_its_frames(input: &[u8]) -> Option<()> {
    let text = str::from_utf8(input).ok()?;
    let read = |text: &str| Report::read(text.as_bytes(), |seconds| if seconds > 20.0 { Err(()) } else { Ok(()) }).ok();
    let frame = |time: u32| format!("frames.frame.0.best_effort_timestamp_time=\"{time}\"\n");
    assert!(read(&format!("{}{text}\n{}", frame(0), frame(21))).is_none(), "a long video was taken");
    let sizes = Vec::from_iter(refused_sizes(&format!("{text}\nPicture size 3x4 is invalid")));
    assert_eq!(sizes.last(), Some(&[3, 4]));
    // Only the first five numbers turn a picture.
    assert_eq!(orientation(&format!("0 1 0\\n-1 0 {text}")), Orientation::Rotate90);

    let report = read(&format!("{text}\n"))?;
    assert!(report.frame_rate().is_finite() && report.frame_rate() > 0.0);
    assert!(report.frame_count <= text.matches("best_effort_timestamp_time=").count());
    assert_eq!(report.frame_matrix.is_some(), report.frames_with_matrix > 0);
    for matrix in report.fields.get("displaymatrix").into_iter().chain(&report.frame_matrix) {
        assert_eq!(orientation(&matrix.replace(' ', "   ")), orientation(matrix));
    }
    let stated = read(&format!("{text}\nstreams.stream.0.avg_frame_rate=\"24/2\"")).unwrap();
    assert_eq!((stated.frame_count, stated.frame_rate()), (report.frame_count, 12.0));
    (report.frame_count > 0).then_some(())
}
