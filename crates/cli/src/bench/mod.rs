//! `ocellus bench`: speed and memory, as a table or JSON.

mod calls;
mod table;

use clap::Args;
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
    /// Sequences in a step
    #[arg(long, value_name = "N", default_value_t = Workload::default().num_beams)]
    num_beams: usize,
    /// Skip the vision and audio towers
    #[arg(long)]
    no_media: bool,
    /// Skip counting what a step asks of the graphics API
    #[arg(long)]
    no_counts: bool,
    /// Time each kernel, against the device's peak rates
    #[arg(long)]
    profile: bool,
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
    (workload.num_beams, workload.media, workload.counts, workload.profile) =
        (arguments.num_beams, !arguments.no_media, !arguments.no_counts, arguments.profile);
    workload.validate()?;
    let model = arguments.model.load().await?;
    arguments.model.announce(&model);
    let figures = model.benchmark_with(workload, &calls::WgpuLog).await?;
    let report = Report { figures, peak_host_bytes: memory::peak_resident_bytes() };
    Ok(match arguments.json {
        true => terminal::print_json(&report),
        false => terminal::print(&table::table(&report.figures, report.peak_host_bytes)),
    }?)
}
