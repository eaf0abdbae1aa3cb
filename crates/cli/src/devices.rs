//! `ocellus devices`: what this machine has to compute on.

use clap::Args;
use indicatif::HumanBytes;
use ocellus::Adapter;
use serde_json::json;

use crate::failure::Failure;
use crate::terminal;

#[derive(Args)]
pub struct Arguments {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub async fn run(arguments: Arguments) -> Result<(), Failure> {
    let adapters = ocellus::adapters().await;
    if arguments.json {
        return Ok(terminal::print_json(&json!({"devices": adapters}))?);
    }
    terminal::print(&table(&adapters))?;
    if adapters.iter().all(|adapter| matches!(adapter.kind, "cpu" | "software")) {
        terminal::note("note: no hardware GPU was found; if there is one, install its Vulkan, Metal or DX12 driver");
    }
    Ok(())
}

fn table(adapters: &[Adapter]) -> String {
    let heading = ["--device", "NAME", "API", "KIND", "LARGEST BUFFER", "DRIVER"].map(String::from);
    let rows: Vec<[String; 6]> = [heading].into_iter().chain(adapters.iter().map(cells)).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let line = |row: &[String; 6]| {
        let padded: Vec<String> =
            row.iter().enumerate().map(|(column, cell)| format!("{cell:<0$}", width(column))).collect();
        format!("{}\n", padded.join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}

fn cells(adapter: &Adapter) -> [String; 6] {
    let choices: Vec<String> = adapter.chosen_by.iter().map(|choice| format!("{choice:?}").to_lowercase()).collect();
    [
        choices.join(", "),
        adapter.name.clone(),
        adapter.api.into(),
        adapter.kind.into(),
        adapter.max_buffer_bytes.map(|bytes| HumanBytes(bytes).to_string()).unwrap_or_default(),
        adapter.driver.clone(),
    ]
}
