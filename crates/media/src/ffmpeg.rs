//! Runs ffmpeg or ffprobe so that it can neither block on a pipe nor outlive its use.

use std::ffi::OsString;
use std::io::{self, Read};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread::{self, JoinHandle};

use crate::{MediaError, MediaLimits};

/// How much of a program's error output is kept. The first lines name the cause.
const KEPT_BYTES: u64 = 16 << 10;

/// The arguments that make ffmpeg or ffprobe read this file and nothing else. With the demuxer and the protocol both
/// named, neither the file's name nor its content can choose a playlist, a pattern or an address.
pub(crate) fn input_arguments(path: &Path, demuxer: &str, limits: MediaLimits) -> Vec<OsString> {
    // ffmpeg takes no larger number.
    let max_pixels = limits.pixels().min(i32::MAX as u64).to_string();
    let mut url = OsString::from("file:");
    url.push(path);
    let options = ["-protocol_whitelist", "file", "-format_whitelist", demuxer, "-f", demuxer];
    options.into_iter().chain(["-max_pixels", &max_pixels, "-i"]).map(OsString::from).chain([url]).collect()
}

/// A running program, read like its standard output. Dropping it ends the program.
pub(crate) struct Program {
    child: Child,
    complaints: Option<JoinHandle<String>>,
}

/// How a program ended.
pub(crate) struct Outcome {
    pub(crate) succeeded: bool,
    pub(crate) complaints: String,
}

impl Program {
    pub(crate) fn start(name: &'static str, arguments: Vec<OsString>) -> Result<Program, MediaError> {
        let explain = |error: io::Error| match error.kind() {
            io::ErrorKind::NotFound => MediaError::FfmpegMissing { program: name },
            _ => MediaError::FfmpegUnusable { cause: format!("{name} does not start: {error}") },
        };
        let mut command = Command::new(name);
        command.args(["-loglevel", "error"]).args(arguments).env("AV_LOG_FORCE_NOCOLOR", "1");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut program = Program { child: command.spawn().map_err(explain)?, complaints: None };
        if let Some(stderr) = program.child.stderr.take() {
            program.complaints = Some(thread::Builder::new().spawn(|| drain(stderr)).map_err(explain)?);
        }
        Ok(program)
    }

    /// Waits for a program whose output has ended.
    pub(crate) fn finish(mut self) -> Outcome {
        self.child.stdout = None;
        let succeeded = self.child.wait().is_ok_and(|status| status.success());
        let complaints = self.complaints.take().and_then(|thread| thread.join().ok()).unwrap_or_default();
        Outcome { succeeded, complaints }
    }
}

impl Read for Program {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.child.stdout.as_mut().map_or(Ok(0), |stdout| stdout.read(buffer))
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // These fail only if the program has ended already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn drain(mut stderr: impl Read) -> String {
    let mut kept = Vec::new();
    let _ = stderr.by_ref().take(KEPT_BYTES).read_to_end(&mut kept);
    let _ = io::copy(&mut stderr, &mut io::sink());
    String::from_utf8_lossy(&kept).into_owned()
}

impl Outcome {
    /// The error for a run that gave too little. `otherwise` is the cause if the program named none.
    pub(crate) fn into_error(self, otherwise: &str, damaged: impl FnOnce(String) -> MediaError) -> MediaError {
        let line = self.complaints.lines().find(|line| !line.trim().is_empty()).unwrap_or(otherwise);
        // A line may start with the part of ffmpeg that speaks, as in `[mov @ 0x55d0] `.
        let line = if line.starts_with('[') { line.split_once("] ").map_or(line, |(_, rest)| rest) } else { line };
        let cause = line.trim().trim_end_matches('.').replace(char::is_control, " ");
        if ["Unrecognized option", "error while loading shared libraries"].iter().any(|mark| cause.contains(mark)) {
            MediaError::FfmpegUnusable { cause }
        } else {
            damaged(cause)
        }
    }
}
