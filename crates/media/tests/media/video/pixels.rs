//! What a file's frames look like.

use ocellus_media::Image;

use super::{Folder, frame, open};
use crate::{mean_difference, read};

const PATTERN: &str = "-f lavfi -i testsrc=s=65x37:d=0.2";

#[test]
fn odd_sizes_depths_and_colour_spaces_keep_their_colours() {
    let folder = Folder::new();
    let original = crate::open(&folder.make("original.png", &format!("{PATTERN} -frames:v 1")));
    for (name, options, tolerance) in [
        ("rgb.mov", "-c:v png", 0.0),
        ("601.mp4", "-qp 0 -pix_fmt yuv444p", 1.0),
        ("709.mp4", "-qp 0 -vf scale=out_color_matrix=bt709 -colorspace bt709 -pix_fmt yuv444p", 1.0),
        ("full-range.mp4", "-qp 0 -pix_fmt yuvj444p", 1.0),
        ("10-bit.webm", "-lossless 1 -pix_fmt yuv444p10le", 1.0),
        ("subsampled.webm", "-lossless 1 -pix_fmt yuv420p", 25.0),
    ] {
        let video = open(&folder.make(name, &format!("-i original.png {options}")));
        let difference = mean_difference(&frame(&video, 0), &original);
        assert!(difference <= tolerance, "{name}: {difference}");
    }
}

#[test]
fn every_rotation_and_mirroring_is_shown_as_ffmpeg_plays_it() {
    let folder = Folder::new();
    let mut bytes = read(&folder.make("plain.mov", &format!("{PATTERN} -c:v png")));
    let matrix = bytes.windows(4).rposition(|name| name == b"tkhd").unwrap() + 44;
    let mut seen: Vec<Image> = Vec::new();
    for [first, second] in [[1, 1], [1, -1], [-1, 1], [-1, -1_i32]] {
        for [a, b, c, d] in [[first, 0, 0, second], [0, first, second, 0]] {
            let rows = [a, b, 0, c, d].map(|number| (number << 16).to_be_bytes());
            bytes[matrix..][..20].copy_from_slice(rows.as_flattened());
            let video = open(&folder.write("turned.mov", &bytes));
            let played = crate::open(&folder.make("played.png", "-i turned.mov -frames:v 1"));
            assert_eq!(video.size(), [played.width(), played.height()]);
            assert_eq!(frame(&video, 0), played, "{:?}", [a, b, c, d]);
            assert!(!seen.contains(&played));
            seen.push(played);
        }
    }
}

#[test]
fn transparent_pixels_lie_on_white() {
    let folder = Folder::new();
    let source = r"-f lavfi -i color=s=8x2:d=0.2,format=rgba,geq=r=255*lt(X\,4):g=0:b=0:a=255*lt(X\,4)";
    let expected = [[[255, 0, 0]; 4], [[255; 3]; 4]].repeat(2).concat().concat();
    for (name, options) in
        [("clear.gif", "-vf split[a][b];[a]palettegen[p];[b][p]paletteuse"), ("clear.mov", "-c qtrle")]
    {
        let video = open(&folder.make(name, &format!("{source} {options}")));
        assert_eq!(frame(&video, 0).pixels(), expected, "{name}");
        assert_eq!(frame(&video, 2).pixels(), expected, "{name}");
    }
}
