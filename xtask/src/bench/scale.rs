//! What ten times the usual input costs. The models are tiny, so that the handling of the input is what shows.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use base64::prelude::BASE64_STANDARD;
use base64::write::EncoderWriter;
use serde_json::{Value, json};

use super::serving::Server;
use super::{Bench, median, print_table};
use crate::paths;
use crate::process::Run;
use crate::setup::Ffmpeg;

const LLAMA: &str = "tests/fixtures/tiny-llama";
const SMOLVLM: &str = "tests/fixtures/tiny-smolvlm";
const QWEN2_VL: &str = "tests/fixtures/tiny-qwen2-vl";
const GEMMA4: &str = "tests/fixtures/tiny-gemma4";
const HEADER: [&str; 5] = ["Limit", "Input", "Decoded input, MB", "Time, s", "Peak memory, MB"];

struct Case {
    input: String,
    decoded_bytes: Option<usize>,
    job: Job,
}

enum Job {
    /// The command's arguments.
    Run(Vec<String>),
    /// The file of a body for the server.
    Post(String),
}

/// The seconds, and the peak memory in bytes where the system gives it.
type Cost = (f64, Option<f64>);

/// Makes a case of so many times the usual size.
type Make = fn(&Workshop, usize) -> Result<Case>;

const CASES: [(&str, Make); 8] = [
    ("megapixels", photograph),
    ("audio_seconds", recording),
    ("video_seconds", video),
    ("media_count", album),
    ("request_megabytes", large_request),
    ("schema_depth", schema),
    ("beams", beams),
    ("context", long_prompt),
];

/// Prints the table of `docs/limits.md`.
pub fn run(bench: &Bench) -> Result<()> {
    let workshop =
        Workshop { folder: bench.folder().join("scale"), search_path: Ffmpeg::get(bench.paths)?.search_path()? };
    paths::clear(&workshop.folder)?;
    let greeting = Case { input: "A greeting".into(), decoded_bytes: None, job: ask(LLAMA, "Hello", &[]) };
    let mut rows = vec![workshop.measure(bench, "", &greeting)?];
    for (limit, make) in CASES {
        for times in [1, 10] {
            rows.push(workshop.measure(bench, &format!("`{limit}`"), &make(&workshop, times)?)?);
        }
    }
    let title = format!("On the CPU, with tiny checkpoints. Medians of {} runs.", bench.runs);
    print_table(&title, &HEADER, &rows);
    paths::remove(&workshop.folder)
}

struct Workshop {
    folder: PathBuf,
    /// With ffmpeg on it.
    search_path: std::ffi::OsString,
}

impl Workshop {
    fn path(&self, name: &str) -> String {
        self.folder.join(name).display().to_string()
    }

    fn write(&self, name: &str, content: &Value) -> Result<String> {
        let path = self.path(name);
        fs::write(&path, content.to_string()).with_context(|| format!("cannot write {path}"))?;
        Ok(path)
    }

    /// Encodes one of ffmpeg's synthetic sources.
    fn encode(&self, name: &str, source: &str, flags: &str) -> Result<String> {
        let (path, mut ffmpeg) = (self.path(name), Command::new("ffmpeg"));
        ffmpeg.env("PATH", &self.search_path).args(["-y", "-v", "error", "-f", "lavfi", "-i", source]);
        ffmpeg.args(flags.split(' ')).arg(&path).read()?;
        Ok(path)
    }

    fn picture(&self, name: &str, [width, height]: [usize; 2]) -> Result<String> {
        self.encode(name, &format!("testsrc2=size={width}x{height}"), "-frames:v 1")
    }

    fn measure(&self, bench: &Bench, limit: &str, case: &Case) -> Result<Vec<String>> {
        eprintln!("scale: {}", case.input);
        let once = |_| match &case.job {
            Job::Run(arguments) => self.run(bench, arguments),
            Job::Post(body) => post(bench, body),
        };
        let costs = (0..bench.runs).map(once).collect::<Result<Vec<Cost>>>()?;
        let peaks: Option<Vec<f64>> = costs.iter().map(|(_, peak)| *peak).collect();
        let megabytes = |bytes: Option<f64>| bytes.map(|bytes| format!("{:.0}", bytes / 1e6)).unwrap_or_default();
        Ok(vec![
            limit.into(),
            case.input.clone(),
            megabytes(case.decoded_bytes.map(|bytes| bytes as f64)),
            format!("{:.2}", median(costs.iter().map(|(seconds, _)| *seconds).collect())),
            megabytes(peaks.map(median)),
        ])
    }

    fn run(&self, bench: &Bench, arguments: &[String]) -> Result<Cost> {
        let (start, mut command) = (Instant::now(), bench.ocellus());
        let output =
            command.env("PATH", &self.search_path).args(arguments).args(["--device", "cpu", "--json"]).read()?;
        let seconds = start.elapsed().as_secs_f64();
        let answer: Value = serde_json::from_str(&output).context("the command printed no JSON")?;
        Ok((seconds, answer["peak_host_bytes"].as_f64()))
    }
}

/// The one request of a new server, which does not report its own memory.
fn post(bench: &Bench, body: &str) -> Result<Cost> {
    let server = Server::start(bench.ocellus().args(["serve", "--model", SMOLVLM, "--device", "cpu", "--port", "0"]))?;
    let (mut body, mut reply, start) = (File::open(body)?, String::new(), Instant::now());
    let (mut connection, length) = (TcpStream::connect(&server.address)?, body.metadata()?.len());
    write!(connection, "POST /v1/chat/completions HTTP/1.0\r\nhost: localhost\r\ncontent-length: {length}\r\n\r\n")?;
    io::copy(&mut body, &mut connection)?;
    connection.read_to_string(&mut reply)?;
    let seconds = start.elapsed().as_secs_f64();
    ensure!(reply.split(' ').nth(1) == Some("200"), "the server gave no answer: {reply}");

    let status = fs::read_to_string(format!("/proc/{}/status", server.child.id())).unwrap_or_default();
    let peak =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB")?.trim().parse::<f64>().ok());
    Ok((seconds, peak.map(|kibibytes| kibibytes * 1024.0)))
}

fn ask(model: &str, prompt: &str, more: &[&str]) -> Job {
    let length: &[&str] = if more.contains(&"--max-new-tokens") { &[] } else { &["--max-new-tokens", "4"] };
    Job::Run(["run", prompt, "--model", model].iter().chain(more).chain(length).map(|word| word.to_string()).collect())
}

/// The even sides of a picture with so many times the area.
fn enlarged(size: [usize; 2], times: usize) -> [usize; 2] {
    size.map(|side| (side as f64 * (times as f64).sqrt() / 2.0).round() as usize * 2)
}

fn photograph(workshop: &Workshop, times: usize) -> Result<Case> {
    let size @ [width, height] = enlarged([4000, 3000], times);
    let job = ask(SMOLVLM, "Describe it.", &["--image", &workshop.picture("photograph.jpg", size)?]);
    Ok(Case { input: format!("A JPEG of {} megapixels", 12 * times), decoded_bytes: Some(3 * width * height), job })
}

fn recording(workshop: &Workshop, times: usize) -> Result<Case> {
    let seconds = 120 * times;
    let file = workshop.encode("recording.flac", &format!("sine=duration={seconds}:sample_rate=44100"), "-ac 2")?;
    Ok(Case {
        input: format!("{seconds} s of stereo FLAC, in windows of 8 s"),
        decoded_bytes: Some(4 * 16_000 * seconds),
        job: ask(GEMMA4, "Transcribe it.", &["--audio", &file, "--audio-window", "8"]),
    })
}

fn video(workshop: &Workshop, times: usize) -> Result<Case> {
    let seconds = 10 * times;
    let source = format!("testsrc2=size=640x360:rate=30:duration={seconds}");
    let file = workshop.encode("video.mp4", &source, "-c:v libx264 -preset ultrafast")?;
    Ok(Case {
        input: format!("{seconds} s of 360p H.264, of which 8 frames are taken"),
        decoded_bytes: Some(3 * 640 * 360 * 30 * seconds),
        job: ask(QWEN2_VL, "Describe it.", &["--video", &file, "--num-frames", "8", "--max-image-tokens", "32"]),
    })
}

fn album(workshop: &Workshop, times: usize) -> Result<Case> {
    let (count, file) = (10 * times, workshop.picture("page.jpg", [1024, 768])?);
    let flags = [["--image", file.as_str()].repeat(count), vec!["--max-image-tokens", "4"]].concat();
    Ok(Case {
        input: format!("{count} JPEGs of 1024 x 768"),
        decoded_bytes: Some(3 * 1024 * 768 * count),
        job: ask(QWEN2_VL, "Describe them.", &flags),
    })
}

/// The body is never held here: on Linux the peak that a later child reports would start from this process's.
fn large_request(workshop: &Workshop, times: usize) -> Result<Case> {
    let size @ [width, height] = enlarged([1600, 1200], times);
    let image = json!({"type": "image_url", "image_url": {"url": "data:image/bmp;base64,DATA"}});
    let outline = json!({"messages": [{"role": "user", "content": [image]}], "max_tokens": 4}).to_string();
    let (before, after) = outline.split_once("DATA").expect("the outline has the marker");

    let path = workshop.path("request.json");
    let mut body = File::create(&path)?;
    body.write_all(before.as_bytes())?;
    let mut encoder = EncoderWriter::new(body, &BASE64_STANDARD);
    io::copy(&mut File::open(workshop.picture("inline.bmp", size)?)?, &mut encoder)?;
    encoder.finish()?.write_all(after.as_bytes())?;
    Ok(Case {
        input: format!("A body of {:.0} MB, with a BMP in base64", fs::metadata(&path)?.len() as f64 / 1e6),
        decoded_bytes: Some(3 * width * height),
        job: Job::Post(path),
    })
}

fn schema(workshop: &Workshop, times: usize) -> Result<Case> {
    let depth = 10 * times;
    let schema = (0..depth).fold(json!({"type": "boolean"}), |items, _| json!({"type": "array", "items": items}));
    let job = ask(LLAMA, "Hello", &["--json-schema", &workshop.write("schema.json", &schema)?]);
    Ok(Case { input: format!("{depth} nested arrays"), decoded_bytes: None, job })
}

fn beams(_: &Workshop, times: usize) -> Result<Case> {
    let count = (4 * times).to_string();
    let job = ask(LLAMA, "Hello", &["--num-beams", &count, "--min-new-tokens", "200", "--max-new-tokens", "200"]);
    Ok(Case { input: format!("{count} beams of 200 tokens"), decoded_bytes: None, job })
}

fn long_prompt(workshop: &Workshop, times: usize) -> Result<Case> {
    let (tokens, copy) = (2000 * times, workshop.folder.join("roomy"));
    paths::clear(&copy)?;
    for file in fs::read_dir(LLAMA)? {
        let file = file?;
        fs::copy(file.path(), copy.join(file.file_name()))?;
    }
    let mut config: Value = serde_json::from_slice(&fs::read(copy.join("config.json"))?)?;
    config["max_position_embeddings"] = json!(100_000);
    workshop.write("roomy/config.json", &config)?;
    // Each digit is a token.
    let job = ask(&workshop.path("roomy"), &"7".repeat(tokens), &[]);
    Ok(Case { input: format!("A prompt of {tokens} tokens"), decoded_bytes: None, job })
}
