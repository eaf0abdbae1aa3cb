//! What one token of steady decode asks of the graphics API. Only the host's time depends on the hardware.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{Bench, SMOLLM2, browser, print_table};

/// Counts do not grow with either length.
const PROMPT_TOKENS: usize = 16;
const NEW_TOKENS: usize = 8;
const TINY_GEMMA: &str = "tiny-gemma4";

/// Each row's key in `steps`, its label, and what it should reach.
const ROWS: [(&str, &str, &str); 11] = [
    ("dispatches", "Dispatches", ""),
    ("layer_dispatches", "Dispatches for a layer", "at most 7"),
    ("submits", "Submits", "1"),
    ("buffers", "Buffers created", "0"),
    ("bind_groups", "Bind groups created", "0"),
    ("shaders", "Shaders compiled", "0"),
    ("bytes_read_back", "Bytes read back", "at most 64"),
    ("waits", "Waits between steps", "0"),
    ("weight_reads", "Reads of each weight", "1, with four beams too"),
    ("host_ms", "Host time, ms", "under 2, in Chromium"),
    ("new_length_shaders", "Shaders compiled by prompts of new lengths", "0"),
];

/// Prints the table.
pub fn run(bench: &Bench) -> Result<()> {
    let workload = json!({"prompt_tokens": PROMPT_TOKENS, "new_tokens": NEW_TOKENS, "runs": 1, "media": false});
    let columns = [native(bench, 1)?, native(bench, 4)?, browser::benchmark(bench, SMOLLM2, workload, false)?];
    let rows = ROWS.into_iter().map(|(key, label, reach)| {
        let cells = columns.iter().map(|benchmark| cell(benchmark, key));
        [Ok(label.into())].into_iter().chain(cells).chain([Ok(reach.into())]).collect()
    });
    let title = format!("For one token of {SMOLLM2} in steady decode. Reach is for one sequence unless it says more:");
    let header = ["Count", "Native", "Native, four beams", "Chromium", "Reach"];
    print_table(&title, &header, &rows.collect::<Result<Vec<_>>>()?);
    print_wait(bench)
}

/// Gemma 4 cannot queue a step until it has read the last. A tiny checkpoint computes so little that its whole step
/// bounds what that wait costs at any size.
fn print_wait(bench: &Bench) -> Result<()> {
    eprintln!("counts: Gemma 4's wait");
    let (folder, runs) = (format!("tests/fixtures/{TINY_GEMMA}"), bench.runs.to_string());
    let command = ["bench", "--model", &folder, "--device", &bench.device, "--runs", &runs, "--no-media"];
    let natively = bench.json(&[&command[..], &["--prompt-tokens", "16", "--new-tokens", "32"]].concat())?;
    let workload = json!({"prompt_tokens": 16, "new_tokens": 32, "runs": bench.runs, "media": false});
    let in_chromium = browser::benchmark_fixture(bench, TINY_GEMMA, workload)?;
    let rows = [("Natively", natively), ("Chromium", in_chromium)].map(|(place, benchmark)| {
        let number = |key: &str| benchmark[key].as_f64().with_context(|| format!("the benchmark has no {key}"));
        let [row, step] = [number("row_ms")?, 1000.0 / number("decode_tokens_per_s")?].map(|ms| format!("{ms:.2}"));
        Ok(vec![place.into(), cell(&benchmark, "waits")?, row, cell(&benchmark, "host_ms")?, step])
    });
    let header = ["", "Waits", "Row, ms", "Host, ms", "Whole step, ms"];
    print_table(&format!("A step of {TINY_GEMMA}:"), &header, &rows.into_iter().collect::<Result<Vec<_>>>()?);
    Ok(())
}

fn native(bench: &Bench, beams: usize) -> Result<Value> {
    eprintln!("counts: natively, with num_beams {beams}");
    let [prompt, new, beams] = [PROMPT_TOKENS, NEW_TOKENS, beams].map(|count| count.to_string());
    let command = ["bench", "--model", SMOLLM2, "--device", &bench.device, "--runs", "1", "--no-media"];
    bench.json(&[&command[..], &["--prompt-tokens", &prompt, "--new-tokens", &new, "--num-beams", &beams]].concat())
}

/// Most counts are means over steps, so one that is not whole must not look it.
fn cell(benchmark: &Value, key: &str) -> Result<String> {
    let value = benchmark["steps"][key].as_f64().with_context(|| format!("the benchmark has no steps.{key}"))?;
    Ok(if value.fract() == 0.0 { value.to_string() } else { format!("{value:.2}") })
}
