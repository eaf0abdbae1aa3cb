//! Readings of memory, and whether they stay flat.

use std::fs;

use anyhow::{Context, Result, ensure};

use crate::bench::print_table;

const MIB: u64 = 1 << 20;

/// A column of the table.
#[derive(Clone, Copy)]
pub struct Gauge {
    name: &'static str,
    is_bytes: bool,
    /// How much it may grow. One without a margin is only shown.
    margin: Option<u64>,
}

pub const RESIDENT: Gauge = Gauge::bytes("Resident", 16 * MIB);
pub const OPEN_FILES: Gauge = Gauge::count("Open files", 2);
pub const WASM_HEAP: Gauge = Gauge::bytes("Wasm heap", 4 * MIB);
pub const RENDERER: Gauge = Gauge::bytes("Renderer", 32 * MIB);
pub const GPU_PROCESS: Gauge = Gauge::bytes("GPU process", 32 * MIB);
pub const BUFFER_BYTES: Gauge = Gauge::bytes("Device", 4 * MIB);
pub const BUFFERS: Gauge = Gauge::count("Buffers", 128);
/// Caches are destroyed, but the buffers that cubecl's pools drop are left to the browser's garbage collector.
pub const UNCOLLECTED: Gauge = Gauge { name: "Device before collection", is_bytes: true, margin: None };

impl Gauge {
    const fn bytes(name: &'static str, margin: u64) -> Self {
        Self { name, is_bytes: true, margin: Some(margin) }
    }

    const fn count(name: &'static str, margin: u64) -> Self {
        Self { name, is_bytes: false, margin: Some(margin) }
    }

    fn show(self, value: u64) -> String {
        if self.is_bytes { format!("{:.1} MiB", value as f64 / MIB as f64) } else { value.to_string() }
    }
}

pub type Readings = Vec<(Gauge, u64)>;

/// Readings of the same gauges, each with how much work was done before it.
#[derive(Default)]
pub struct Log(Vec<(u64, Readings)>);

impl Log {
    pub fn add(&mut self, done: u64, readings: Readings) {
        self.0.push((done, readings));
    }

    /// Prints the table, and fails if anything grew by more than its margin.
    pub fn conclude(&self, title: &str, work: &str) -> Result<()> {
        let (_, first) = self.0.first().context("memory was never read")?;
        let column = |at: usize| self.0.iter().map(|(_, readings)| readings[at].1).collect::<Vec<_>>();
        let growths: Readings =
            first.iter().enumerate().map(|(at, (gauge, _))| (*gauge, growth(&column(at)))).collect();

        let row = |label: String, readings: &Readings| -> Vec<String> {
            [label].into_iter().chain(readings.iter().map(|(gauge, value)| gauge.show(*value))).collect()
        };
        let mut rows: Vec<_> = self.0.iter().map(|(done, readings)| row(done.to_string(), readings)).collect();
        rows.push(row("Growth".into(), &growths));
        let margins = first.iter().map(|(gauge, _)| gauge.margin.map(|margin| gauge.show(margin)).unwrap_or_default());
        rows.push(["Margin".to_owned()].into_iter().chain(margins).collect());
        let header: Vec<_> = [work].into_iter().chain(first.iter().map(|(gauge, _)| gauge.name)).collect();
        print_table(title, &header, &rows);

        let grown = growths.iter().filter(|(gauge, growth)| gauge.margin.is_some_and(|margin| *growth > margin));
        let grown: Vec<_> = grown.map(|(gauge, growth)| format!("{} by {}", gauge.name, gauge.show(*growth))).collect();
        ensure!(grown.is_empty(), "memory grew past its margin: {}", grown.join(", "));
        Ok(())
    }
}

/// How far the lowest of the last third lies above the highest of the first. Pools swing, and a leak does not.
fn growth(values: &[u64]) -> u64 {
    let third = (values.len() / 3).max(1);
    let (early, late) = (values.iter().take(third).max(), values.iter().rev().take(third).min());
    late.zip(early).map_or(0, |(late, early)| late.saturating_sub(*early))
}

/// A process's resident set, in bytes.
pub fn resident(process: u32) -> Result<u64> {
    let file = format!("/proc/{process}/status");
    let status = fs::read_to_string(&file).with_context(|| format!("cannot read {file}"))?;
    let size = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"));
    Ok(size.with_context(|| format!("process {process} has ended"))?.trim().parse::<u64>()? << 10)
}

pub fn open_files(process: u32) -> Result<u64> {
    let folder = format!("/proc/{process}/fd");
    Ok(fs::read_dir(&folder).with_context(|| format!("cannot read {folder}"))?.count() as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_flat(values: [u64; 9]) -> bool {
        let readings = (0..).zip(values).map(|(done, value)| (done, vec![(Gauge::count("Things", 3), value)]));
        Log(readings.collect()).conclude("A test", "Steps").is_ok()
    }

    #[test]
    fn a_leak_fails_but_a_swing_or_a_late_warm_up_does_not() {
        assert!(!is_flat([10, 11, 12, 13, 14, 15, 16, 17, 18]));
        assert!(!is_flat([10, 10, 10, 10, 20, 20, 20, 20, 20]));
        assert!(is_flat([10, 12, 10, 30, 10, 10, 30, 11, 30]));
        assert!(is_flat([10, 18, 20, 20, 21, 21, 21, 21, 21]));
    }
}
