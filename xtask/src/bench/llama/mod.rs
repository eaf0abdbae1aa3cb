//! Ocellus beside llama.cpp, on the same weights and the same Vulkan device.

mod peer;
mod ranking;

use anyhow::{Context, Result, ensure};

use self::peer::Peer;
use self::ranking::Ranking;
use super::comparison::{Comparison, Figure, Weights};
use super::ours::Ours;
use super::{Bench, median, print_table};

/// Each figure, and the ratio that it should reach.
const FIGURES: [(Figure, f64); 5] = [
    (Figure::Decode { tokens: 32, after: 128, weights: Weights::Stored }, 1.25),
    (Figure::Decode { tokens: 32, after: 128, weights: Weights::Q4 }, 1.25),
    (Figure::Prefill { tokens: 128 }, 2.0),
    (Figure::Prefill { tokens: 512 }, 2.0),
    (Figure::Tile, 2.0),
];

/// Prints the table. With another API than Vulkan there is nothing to compare.
pub fn run(bench: &Bench) -> Result<()> {
    let Some(vulkan) = &bench.vulkan else {
        eprintln!("llama: left out, because llama.cpp is measured on Vulkan and not on {}", bench.device);
        return Ok(());
    };
    let peer = Peer::prepare(bench.paths, vulkan)?;
    let ranking = Ranking::open(bench.folder().join("llama-settings"), &peer)?;
    let ours = Ours::on(bench, &bench.device)?;
    let (used, wanted) = (&ours.device_name, &vulkan.device.name);
    ensure!(used.contains(wanted), "Ocellus ran on {used}, not {wanted}: leave one driver in VK_DRIVER_FILES");

    let rows = FIGURES.map(Comparison::new).into_iter().map(|mut comparison| {
        let figure = comparison.figure;
        let (settings, mut peer_runs) = (ranking.fastest(figure).with_context(|| figure.name())?, Vec::new());
        // Alternating spreads any drift in the machine's speed over both sides.
        for _ in 0..bench.runs {
            comparison.measure(&ours)?;
            let value = peer.measure(figure, settings)?;
            eprintln!("{}: llama.cpp {value:.1}", figure.name());
            peer_runs.push(value);
        }
        Ok([comparison.cells(median(peer_runs)), vec![settings.to_string()]].concat())
    });
    let header = [Comparison::header("llama.cpp"), vec!["Its fastest settings"]].concat();
    let title = format!("Beside llama.cpp on {wanted}, medians of {}:", bench.runs);
    print_table(&title, &header, &rows.collect::<Result<Vec<_>>>()?);
    Ok(())
}
