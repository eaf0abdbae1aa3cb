//! Videos. The files are made with the ffmpeg on `PATH`, which `cargo xtask test` provides.

mod frames;
mod pixels;
#[cfg(unix)]
mod programs;
mod refusals;
mod timing;

use std::path::Path;

use ocellus_media::{Image, Video};

use crate::folder::Folder;

/// The start of an ffmpeg command whose frames show their own numbers, as `number_of` reads them.
fn numbered(count: usize) -> String {
    let bits = r"geq=lum=16+219*mod(floor(N/pow(2\,floor(X/8)))\,2):cb=128:cr=128";
    format!("-f lavfi -i color=s=96x16:r=10,trim=end_frame={count},{bits}")
}

/// Reads twelve bars as the bits of a number.
fn number_of(frame: &Image) -> usize {
    let is_white = |bar: &usize| frame.crop((2 * bar + 1) * frame.width() / 24, 8, 1, 1).pixels()[1] > 127;
    (0..12).filter(is_white).map(|bar| 1 << bar).sum()
}

fn numbers(video: &Video, indices: &[usize]) -> Vec<usize> {
    let mut numbers = Vec::new();
    video.for_each_frame(indices, |frame| numbers.push(number_of(frame))).unwrap();
    numbers
}

fn all_numbers(video: &Video) -> Vec<usize> {
    numbers(video, &Vec::from_iter(0..video.frame_count()))
}

fn frame(video: &Video, index: usize) -> Image {
    let mut found = None;
    video.for_each_frame(&[index], |frame| found = Some(frame.clone())).unwrap();
    found.unwrap()
}

fn open(path: &Path) -> Video {
    Video::open(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}
