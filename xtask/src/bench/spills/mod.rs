//! The registers, spills and occupancy of the kernels that are shaped for hardware, as compiled for a real GPU.

mod radv;
mod sources;

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result, ensure};

use self::radv::{CHIP, Radv, Statistics};
use super::families::checkpoints;
use super::{Bench, print_table};
use crate::paths;

/// Prints each kernel's worst figures over its variants, and fails if any variant spills.
pub fn run(bench: &Bench) -> Result<()> {
    let folder = bench.folder().join("spills");
    paths::clear(&folder)?;
    let radv = Radv::build(&checkpoints::shared()?, &folder)?;
    let variants = sources::collect(bench, &folder)?;

    eprintln!("Compiling {} variants for {CHIP}; their WGSL is in {}", variants.len(), folder.display());
    let (mut kernels, mut spilling) = (BTreeMap::<&str, Vec<Statistics>>::new(), String::new());
    for (entry_point, variant) in &variants {
        let file = folder.join(format!("{entry_point}.wgsl"));
        let heading: String = variant.description.lines().flat_map(|line| ["// ", line, "\n"]).collect();
        fs::write(&file, heading + &variant.wgsl)?;
        let statistics = radv.statistics(&variant.wgsl, &file.with_extension("spv"));
        let statistics = statistics.with_context(|| format!("cannot compile {}", file.display()))?;
        if statistics.spills > 0 || statistics.scratch_bytes > 0 {
            spilling += &format!("\n  {}: {statistics:?}", file.display());
        }
        kernels.entry(sources::kernel_name(entry_point)).or_default().push(statistics);
    }

    let rows: Vec<_> = kernels.iter().map(|(name, variants)| row(name, variants)).collect();
    let title = format!("The worst of each kernel's variants, as Mesa's compiler reports them for RDNA 2 ({CHIP}).");
    let header = [
        "Kernel",
        "Variants",
        "Vector registers",
        "Spills",
        "Scratch, bytes",
        "Shared memory, bytes",
        "Subgroups a SIMD",
    ];
    print_table(&title, &header, &rows);
    ensure!(spilling.is_empty(), "these variants spill; each file begins with its compile-time values:{spilling}");
    Ok(())
}

fn row(name: &str, variants: &[Statistics]) -> Vec<String> {
    let most = |figure: fn(&Statistics) -> u64| variants.iter().map(figure).max();
    let figures = [
        most(|it| it.vector_registers),
        most(|it| it.spills),
        most(|it| it.scratch_bytes),
        most(|it| it.shared_bytes),
        variants.iter().map(|it| it.occupancy).min(),
    ];
    let figures = figures.into_iter().flatten().map(|figure| figure.to_string());
    [format!("`{name}`"), variants.len().to_string()].into_iter().chain(figures).collect()
}
