//! Videos. The files are made with the ffmpeg on `PATH`, which `cargo xtask test` provides.

mod frames;
mod pixels;
#[cfg(unix)]
mod programs;
mod refusals;
mod timing;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::{env, fs, thread};

use ocellus_media::{Image, Video};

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

/// A temporary folder for one test.
struct Folder(PathBuf);

impl Folder {
    fn new() -> Folder {
        let name = format!("ocellus-video-{}-{}", process::id(), thread::current().name().unwrap_or_default());
        let path = env::temp_dir().join(name.replace(':', "-"));
        fs::create_dir_all(&path).unwrap();
        Folder(path)
    }

    /// Runs ffmpeg in the folder, with arguments that are split at spaces, to make the file `name`.
    fn make(&self, name: &str, arguments: &str) -> PathBuf {
        let mut ffmpeg = Command::new("ffmpeg");
        ffmpeg.args(["-v", "error", "-y"]).args(arguments.split_whitespace()).arg(name).current_dir(&self.0);
        let output = ffmpeg.output().expect("install ffmpeg, or run the tests with `cargo xtask test`");
        assert!(output.status.success(), "{name}: {}", String::from_utf8_lossy(&output.stderr));
        self.0.join(name)
    }

    fn write(&self, name: impl AsRef<OsStr>, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.join(name.as_ref());
        fs::write(&path, bytes).unwrap();
        path
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}
