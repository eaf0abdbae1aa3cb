//! How time and memory grow with the context, the beams and an image's pixels, on the GPU and on the CPU.

mod plot;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use self::plot::Series;
use super::families::checkpoints;
use super::{Bench, SMOLLM2, median, print_table};

/// The steps that decode is timed over.
const NEW_TOKENS: usize = 16;
/// The last, with the steps and the token that they end on, fills SmolLM2's context.
const PROMPT_TOKENS: [usize; 4] = [128, 1024, 3072, 8192 - NEW_TOKENS - 1];
const BEAM_PROMPT_TOKENS: usize = 32;

const IMAGE_MODEL: &str = "qwen2-vl-2b";
const IMAGE: &str = "examples/cat.png";
const IMAGE_TOKENS: [usize; 4] = [64, 256, 576, 1024];
/// Qwen2-VL makes a token of each square of this many pixels.
const TOKEN_PIXELS: usize = 28 * 28;

#[derive(Deserialize)]
struct Peaks {
    peak_device_bytes: Option<u64>,
    peak_host_bytes: Option<u64>,
}

impl Peaks {
    /// The GPU's buffers, or on the CPU the process. Some systems do not tell the latter.
    fn mebibytes(&self) -> Option<f64> {
        self.peak_device_bytes.or(self.peak_host_bytes).map(|bytes| bytes as f64 / f64::from(1 << 20))
    }
}

#[derive(Deserialize)]
struct Benchmark {
    device: String,
    prefill_tokens_per_s: f64,
    decode_tokens_per_s: f64,
    #[serde(flatten)]
    peaks: Peaks,
}

#[derive(Deserialize)]
struct Answer {
    device: String,
    prompt_token_ids: Vec<i64>,
    timings: Timings,
    #[serde(flatten)]
    peaks: Peaks,
}

#[derive(Deserialize)]
struct Timings {
    encode_ms: f64,
}

/// One device's measurements, each with the size of its work.
type Curve<T> = Vec<(f64, T)>;

/// Prints three tables, and plots those that are curves.
pub fn run(bench: &Bench) -> Result<()> {
    let devices = [bench.device.as_str(), "cpu"];
    // The beams are short runs, which leave the driver's shader cache warm for the single ones.
    beams(bench, devices)?;
    let images = images(bench, devices);
    contexts(bench, devices).and(images)
}

fn beams(bench: &Bench, devices: [&str; 2]) -> Result<()> {
    let mut rows = Vec::new();
    for device in devices {
        let (mut times, mut name) = ([Vec::new(), Vec::new()], String::new());
        for _ in 0..bench.runs {
            for (times, beams) in times.iter_mut().zip([1, 4]) {
                let measured = benchmark(bench, device, BEAM_PROMPT_TOKENS, beams)?;
                times.push(1000.0 / measured.decode_tokens_per_s);
                name = measured.device;
            }
        }
        let [one, four] = times.map(median);
        rows.push(vec![name, format!("{one:.1}"), format!("{four:.1}"), format!("{:.2}", four / one)]);
    }
    let title = format!(
        "{SMOLLM2}, a step's time over {NEW_TOKENS} after {BEAM_PROMPT_TOKENS} tokens; medians of {} alternating runs.",
        bench.runs
    );
    print_table(&title, &["Device", "One beam, ms", "Four beams, ms", "Ratio"], &rows);
    Ok(())
}

fn contexts(bench: &Bench, devices: [&str; 2]) -> Result<()> {
    let curves =
        measure(devices, PROMPT_TOKENS, |device, tokens| Ok((tokens as f64, benchmark(bench, device, tokens, 1)?)))?;
    let prefill_seconds = |tokens: f64, it: &Benchmark| tokens / it.prefill_tokens_per_s;
    let step_ms = |it: &Benchmark| 1000.0 / it.decode_tokens_per_s;
    let rows = rows(
        &curves,
        |it| &it.device,
        |tokens, it| {
            let times = [prefill_seconds(tokens, it), it.prefill_tokens_per_s, step_ms(it)];
            [vec![tokens.to_string()], times.map(|time| format!("{time:.1}")).into(), vec![memory_cell(&it.peaks)]]
                .concat()
        },
    );
    let title = format!(
        "{SMOLLM2}, one run of each length, with {NEW_TOKENS} decode steps. Memory is the peak of the GPU's buffers, \
         or on the CPU of the process."
    );
    let header = ["Device", "Prompt", "Prefill, s", "Prefill, tokens/s", "Decode, ms a token", "Memory, MiB"];
    print_table(&title, &header, &rows);

    let plot = |name, axes, y: &dyn Fn(f64, &Benchmark) -> Option<f64>| {
        plot::write(name, axes, &series(&curves, |it| &it.device, y))
    };
    plot("prefill", ["Prompt, tokens", "Prefill, s"], &|tokens, it| Some(prefill_seconds(tokens, it)))?;
    plot("decode", ["Context, tokens", "Decode, ms a token"], &|_, it| Some(step_ms(it)))?;
    plot("memory", ["Context, tokens", "Peak memory, MiB"], &|_, it| it.peaks.mebibytes())
}

fn images(bench: &Bench, devices: [&str; 2]) -> Result<()> {
    let model = checkpoints::model(bench, IMAGE_MODEL)?;
    let curves = measure(devices, IMAGE_TOKENS, |device, tokens| {
        eprintln!("An image of up to {tokens} tokens on {device}");
        let (pixels, tokens) = ((tokens * TOKEN_PIXELS).to_string(), tokens.to_string());
        let request =
            ["run", "hello", "--image", IMAGE, "--model", &model, "--device", device, "--max-new-tokens", "1"];
        let answer: Answer = read(bench, &[&request[..], &["--min-pixels", &pixels, "--max-image-tokens", &tokens]])?;
        // The picture keeps its proportions, so only its run of placeholders says how large it became.
        let placeholders = answer.prompt_token_ids.chunk_by(i64::eq).map(<[i64]>::len).max().unwrap_or(0);
        Ok(((placeholders * TOKEN_PIXELS) as f64 / 1e6, answer))
    })?;
    let rows = rows(
        &curves,
        |it| &it.device,
        |megapixels, it| {
            vec![format!("{megapixels:.2}"), format!("{:.0}", it.timings.encode_ms), memory_cell(&it.peaks)]
        },
    );
    let title = format!(
        "One layer of the tower of `{IMAGE_MODEL}` and its projector, with random weights; one run of each size. \
         Memory includes one layer of the decoder, and its prefill."
    );
    print_table(&title, &["Device", "Megapixels", "Encode, ms", "Memory, MiB"], &rows);

    let plot = |name, y_name, y: fn(f64, &Answer) -> Option<f64>| {
        plot::write(name, ["Image, megapixels", y_name], &series(&curves, |it| &it.device, y))
    };
    plot("image", "One layer and the projector, s", |_, it| Some(it.timings.encode_ms / 1000.0))?;
    plot("image-memory", "Peak memory, MiB", |_, it| it.peaks.mebibytes())
}

fn benchmark(bench: &Bench, device: &str, prompt_tokens: usize, beams: usize) -> Result<Benchmark> {
    eprintln!("{prompt_tokens} tokens on {device}, beams: {beams}");
    let [prompt, new, beams] = [prompt_tokens, NEW_TOKENS, beams].map(|count| count.to_string());
    let subject = ["bench", "--model", SMOLLM2, "--device", device, "--no-counts", "--runs", "1"];
    read(bench, &[&subject[..], &["--prompt-tokens", &prompt, "--new-tokens", &new, "--num-beams", &beams]])
}

fn read<T: DeserializeOwned>(bench: &Bench, arguments: &[&[&str]]) -> Result<T> {
    let arguments = arguments.concat();
    serde_json::from_value(bench.json(&arguments)?).with_context(|| format!("cannot read `ocellus {}`", arguments[0]))
}

fn measure<T>(
    devices: [&str; 2],
    sizes: [usize; 4],
    point: impl Fn(&str, usize) -> Result<(f64, T)>,
) -> Result<Vec<Curve<T>>> {
    devices.into_iter().map(|device| sizes.into_iter().map(|size| point(device, size)).collect()).collect()
}

/// A row for each point. The first of a curve names the device.
fn rows<T>(curves: &[Curve<T>], device: fn(&T) -> &str, cells: impl Fn(f64, &T) -> Vec<String>) -> Vec<Vec<String>> {
    let row = |(index, (x, it)): (usize, &(f64, T))| {
        [vec![if index == 0 { device(it) } else { "" }.to_owned()], cells(*x, it)].concat()
    };
    curves.iter().flat_map(|curve| curve.iter().enumerate().map(&row)).collect()
}

fn series<T>(curves: &[Curve<T>], device: fn(&T) -> &str, y: impl Fn(f64, &T) -> Option<f64>) -> Vec<Series> {
    let line = |curve: &Curve<T>| Series {
        name: device(&curve[0].1).into(),
        points: curve.iter().filter_map(|(x, it)| Some((*x, y(*x, it)?))).collect(),
    };
    curves.iter().map(line).collect()
}

fn memory_cell(peaks: &Peaks) -> String {
    peaks.mebibytes().map(|size| format!("{size:.0}")).unwrap_or_default()
}
