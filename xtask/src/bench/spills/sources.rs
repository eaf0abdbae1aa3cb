//! The WGSL of the kernels that models launch on a hardware GPU, from cubecl's log.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::bench::families::checkpoints;
use crate::bench::{Bench, SMOLLM2};
use crate::process::Run;

/// `CUBECL_DEBUG_LOG` would also time every launch.
const CONFIG: &str = "[compilation.logger]\nlevel = \"full\"\nfile = \"kernels.log\"\n";
const LOG: &str = "kernels.log";

/// One run of a model.
#[derive(Clone, Copy)]
struct Trial {
    name: &'static str,
    quantize: &'static str,
    /// A GPU has `subgroups` natively, and `hardware` in a browser.
    kernels: &'static str,
    towers: bool,
}

const TEXT: Trial = Trial { name: SMOLLM2, quantize: "none", kernels: "subgroups", towers: false };
const MEDIA: Trial = Trial { towers: true, ..TEXT };

/// Hardware's kernels are slow on a software device, so towers run only if they bring an operation or a width of head.
const TRIALS: &[Trial] = &[
    TEXT,
    Trial { quantize: "q4", ..TEXT },
    Trial { kernels: "hardware", ..TEXT },
    Trial { name: "qwen2-0.5b", quantize: "q8", ..TEXT },
    Trial { name: "qwen2-0.5b", quantize: "q4", kernels: "hardware", ..TEXT },
    // f32, and attention to a source.
    Trial { name: "bart-base", ..TEXT },
    // FP8, and heads of 128.
    Trial { name: "ministral-3-3b", ..TEXT },
    // Heads of 96.
    Trial { name: "phi-3.5-vision", ..TEXT },
    // Heads of 80 in the tower.
    Trial { name: "qwen2-vl-2b", ..MEDIA },
    // Heads of 72 in the tower, and a conformer.
    Trial { name: "phi-4-multimodal", ..MEDIA },
    // Heads of 256 and 512, clipped products, and a conformer.
    Trial { name: "gemma-4-e2b", ..MEDIA },
    // f16, convolutions, and attention in windows and among channels.
    Trial { name: "florence-2-base", ..MEDIA },
];

/// One kernel, compiled for one set of compile-time values.
pub struct Variant {
    /// What the log has before the source, which includes those values.
    pub description: String,
    pub wgsl: String,
}

/// Runs the models in `folder`, where cubecl finds its config. Returns the variants by the names of their entry points.
pub fn collect(bench: &Bench, folder: &Path) -> Result<BTreeMap<String, Variant>> {
    fs::write(folder.join("cubecl.toml"), CONFIG)?;
    let mut variants = BTreeMap::new();
    for Trial { name, quantize, kernels, towers } in checkpoints::selected(TRIALS, |trial| trial.name)? {
        let model = checkpoints::model(bench, name)?;
        eprintln!("Collecting the kernels of {name} with --quantize {quantize} --kernels {kernels}");
        fs::write(folder.join(LOG), "")?;
        let mut command = bench.ocellus();
        command.args(["bench", "--model", &model, "--device", &bench.device, "--quantize", quantize]);
        // Loading compiles the kernels of one sequence, and the beams add those of four.
        command.args(["--kernels", kernels, "--num-beams", "4", "--prompt-tokens", "8", "--new-tokens", "2"]);
        command.args(["--runs", "1", "--no-counts"]).args((!towers).then_some("--no-media"));
        command.current_dir(folder).read()?;
        variants
            .extend(parse(&fs::read_to_string(folder.join(LOG))?).with_context(|| format!("in the log of {name}"))?);
    }
    Ok(variants)
}

fn parse(log: &str) -> Result<Vec<(String, Variant)>> {
    let variant = |record: &str| {
        let (description, rest) = record.split_once("source:\n```wgsl")?;
        let (wgsl, _) = rest.split_once("```")?;
        let (entry_point, _) = wgsl.split_once("@compute")?.1.split_once("fn ")?.1.split_once('(')?;
        Some((entry_point.trim().into(), Variant { description: description.trim().into(), wgsl: wgsl.into() }))
    };
    let variants: Option<Vec<_>> = log.split("[START_KERNEL_COMPILATION]").skip(1).map(variant).collect();
    let variants = variants.context("a kernel is cut short, or is not WGSL")?;
    ensure!(!variants.is_empty(), "there are no kernels");
    Ok(variants)
}

/// The function's name, without the vector size and the hash that cubecl appends.
pub fn kernel_name(entry_point: &str) -> &str {
    let unhashed = entry_point.rsplit_once('_').map_or(entry_point, |(name, _)| name);
    unhashed.split_once("_n_").map_or(unhashed, |(name, _)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_gives_its_kernels_and_one_that_is_empty_or_cut_short_is_refused() {
        let log = "[START_KERNEL_COMPILATION]\nid: 7\nsource:\n```wgsl\nfn helper() {}\n@compute @workgroup_size(8)\n\
            fn add_rows_n_4_0123abcd() {}\n```\n[END_KERNEL_COMPILATION]\n";
        let variants = parse(&log.repeat(2)).unwrap();
        let (entry_point, variant) = &variants[1];
        assert_eq!((kernel_name(entry_point), &*variant.description), ("add_rows", "id: 7"));
        assert!(naga::front::wgsl::parse_str(&variant.wgsl).is_ok());
        assert!(parse("").is_err() && parse(&format!("{log}{}", &log[..70])).is_err());
    }
}
