//! What one token of steady decode asks of the graphics API. Only the host's time depends on the hardware.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{Bench, SMOLLM2, browser, print_table};

/// Counts do not grow with either length.
const PROMPT_TOKENS: usize = 16;
const NEW_TOKENS: usize = 8;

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
