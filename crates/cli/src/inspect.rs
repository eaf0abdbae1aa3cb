//! `ocellus inspect`: what a model is and what it needs, without loading it.

use clap::Args;
use indicatif::HumanBytes;
use ocellus::{Input, Inspection, Loader, Precision};

use crate::failure::Failure;
use crate::terminal;

#[derive(Args)]
pub struct Arguments {
    /// A hub id or a folder
    model: String,
    /// The tokens of prompt and answer to give the memory for [default: 4096, or the model's limit]
    #[arg(long, value_name = "N")]
    context: Option<usize>,
    /// Count only what these kinds of input need: text, image, video, audio [default: all]
    #[arg(long, value_name = "KIND,...", value_delimiter = ',')]
    inputs: Option<Vec<Input>>,
    /// The precision of the vision and audio towers [default: q8 when the rest is quantised]
    #[arg(long, value_name = "none|q8|q4")]
    quantize_towers: Option<Precision>,
    /// A branch, tag or commit of a hub model
    #[arg(long)]
    revision: Option<String>,
    /// Print one JSON object, with sizes in bytes
    #[arg(long)]
    json: bool,
}

pub async fn run(
    Arguments { model, context, inputs, quantize_towers, revision, json }: Arguments,
) -> Result<(), Failure> {
    let loader = inputs.into_iter().fold(Loader::new(), Loader::inputs);
    let loader =
        revision.into_iter().fold(quantize_towers.into_iter().fold(loader, Loader::quantize_towers), Loader::revision);
    let inspection = loader.inspect(&model, context).await?;
    Ok(if json { terminal::print_json(&inspection) } else { terminal::print(&table(&inspection)) }?)
}

fn table(
    Inspection { model, family, inputs, download_bytes, max_context, context, memory, .. }: &Inspection,
) -> String {
    let row =
        |label: &str, cells: [String; 5]| format!("{label:<12}{}\n", cells.map(|cell| format!("{cell:>13}")).concat());
    let (inputs, download) =
        (inputs.iter().map(|input| input.name()).collect::<Vec<_>>().join(", "), HumanBytes(*download_bytes));
    let mut text = format!(
        "Model       {model}\nFamily      {family}\nInputs      {inputs}\nDownload    {download}\n\
         Context     up to {max_context} tokens\n\nDevice memory for {context} tokens:\n"
    );
    text += &row("--quantize", ["weights", "towers", "cache", "working", "total"].map(String::from));
    for each in memory {
        let sizes = [each.weight_bytes, each.tower_bytes, each.cache_bytes, each.working_bytes, each.total_bytes];
        text += &row(each.quantize.name(), sizes.map(|bytes| HumanBytes(bytes).to_string()));
    }
    text
}
