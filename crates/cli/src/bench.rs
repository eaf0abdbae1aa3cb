//! `ocellus bench`: speed and memory, as a table or JSON.

use clap::Args;
use indicatif::HumanBytes;
use ocellus::{Benchmark, Workload};
use serde::Serialize;

use crate::failure::Failure;
use crate::model::ModelArguments;
use crate::{memory, terminal};

#[derive(Args)]
pub struct Arguments {
    /// Tokens in the prompt
    #[arg(long, value_name = "N", default_value_t = Workload::default().prompt_tokens)]
    prompt_tokens: usize,
    /// Tokens to decode after it
    #[arg(long, value_name = "N", default_value_t = Workload::default().new_tokens)]
    new_tokens: usize,
    /// Repetitions, of which the median counts
    #[arg(long, value_name = "N", default_value_t = Workload::default().runs)]
    runs: usize,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    model: ModelArguments,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    figures: Benchmark,
    peak_host_bytes: Option<u64>,
}

pub async fn run(arguments: Arguments) -> Result<(), Failure> {
    let mut workload = Workload::default();
    (workload.prompt_tokens, workload.new_tokens, workload.runs) =
        (arguments.prompt_tokens, arguments.new_tokens, arguments.runs);
    workload.validate()?;
    let model = arguments.model.load().await?;
    arguments.model.announce(&model);
    let report = Report { figures: model.benchmark(workload).await?, peak_host_bytes: memory::peak_resident_bytes() };
    Ok(if arguments.json { terminal::print_json(&report) } else { terminal::print(&table(&report)) }?)
}

fn table(Report { figures, peak_host_bytes }: &Report) -> String {
    let bytes = |bytes: Option<u64>| bytes.map(|bytes| HumanBytes(bytes).to_string());
    let rows = [
        ("Model".into(), Some(figures.model.clone())),
        ("Device".into(), Some(figures.device.clone())),
        ("Load".into(), Some(format!("{:.0} ms", figures.load_ms))),
        ("Image, one tile".into(), figures.image_ms.map(|time| format!("{time:.0} ms"))),
        (
            format!("Prefill, {} tokens", figures.prompt_tokens),
            Some(format!("{:.1} tokens/s", figures.prefill_tokens_per_s)),
        ),
        (
            format!("Decode, {} tokens", figures.new_tokens),
            Some(format!("{:.1} tokens/s", figures.decode_tokens_per_s)),
        ),
        ("Per-layer row".into(), figures.row_ms.map(|time| format!("{time:.3} ms"))),
        ("Bandwidth in decode".into(), Some(format!("{:.2} GB/s", figures.bandwidth_gb_per_s))),
        ("Peak memory, process".into(), bytes(*peak_host_bytes)),
        ("Peak memory, GPU".to_owned(), bytes(figures.peak_device_bytes)),
    ];
    rows.into_iter().filter_map(|(label, value)| Some(format!("{label:<24}{}\n", value?))).collect()
}
