//! The bounds, and the table.

use anyhow::Result;

use super::Trial;
use super::measure::Measured;

const MIB: u64 = 1 << 20;
const HOST_LIMIT: u64 = 1024 * MIB;
const HEAP_LIMIT: u64 = 512 * MIB;
/// How far the device's peak may lie from what `inspect` said, as a share of the latter.
const PREDICTION_TOLERANCE: f64 = 0.1;

const HEADINGS: [&str; 12] = [
    "Model", "On", "Weights", "Context", "Device", "Inspect", "Off by", "Host", "Stored", "Requests", "Seconds",
    "Tokens",
];

/// One model on one device.
pub struct Row {
    trial: Trial,
    place: &'static str,
    measured: Option<Measured>,
    faults: Vec<String>,
}

impl Row {
    pub fn native(trial: &Trial, outcome: &Result<Measured>) -> Self {
        Self::new(trial, "Vulkan", outcome, ("host memory beyond the device's buffers", HOST_LIMIT))
    }

    pub fn browser(trial: &Trial, outcome: &Result<Measured>, native: Option<&Measured>) -> Self {
        let mut row = Self::new(trial, "Chromium", outcome, ("the wasm heap", HEAP_LIMIT));
        if outcome.as_ref().is_ok_and(|found| native.is_none_or(|native| native.token_ids != found.token_ids)) {
            row.faults.push("the tokens are not those of the native run".into());
        }
        row
    }

    fn new(trial: &Trial, place: &'static str, outcome: &Result<Measured>, host: (&str, u64)) -> Self {
        let faults = outcome.as_ref().map_or_else(|error| vec![format!("{error:#}")], |found| found.faults(host));
        Self { trial: *trial, place, measured: outcome.as_ref().ok().cloned(), faults }
    }

    /// What is out of bounds, or went wrong.
    pub fn faults(&self) -> impl Iterator<Item = String> {
        self.faults.iter().map(|fault| format!("{} on {}: {fault}", self.trial.name, self.place))
    }

    fn cells(&self) -> Vec<String> {
        let mut cells = [self.trial.name, self.place, self.trial.quantize].map(String::from).to_vec();
        let mebibytes = |bytes: u64| (bytes / MIB).to_string();
        match &self.measured {
            Some(found) => cells.extend([
                found.context.to_string(),
                mebibytes(found.device_bytes),
                mebibytes(found.predicted_bytes),
                format!("{:+.1}%", 100.0 * found.off_by()),
                mebibytes(found.host_bytes),
                found.stored_bytes.map(mebibytes).unwrap_or_default(),
                found.requests.map(|count| count.to_string()).unwrap_or_default(),
                found.seconds.to_string(),
                format!("{:?}", found.token_ids),
            ]),
            None => cells.push("failed".into()),
        }
        cells.resize(HEADINGS.len(), String::new());
        cells
    }
}

impl Measured {
    fn off_by(&self) -> f64 {
        self.device_bytes as f64 / self.predicted_bytes as f64 - 1.0
    }

    fn faults(&self, (host, limit): (&str, u64)) -> Vec<String> {
        let (off_by, requests) = (self.off_by(), self.requests.unwrap_or(0));
        let checks = [
            (!self.token_ids.is_empty(), "no token came".into()),
            (self.logprobs.iter().all(Option::is_some), "a log probability is not finite".into()),
            (
                off_by.abs() <= PREDICTION_TOLERANCE,
                format!("device memory is {:+.1}% off what inspect said", 100.0 * off_by),
            ),
            (self.host_bytes < limit, format!("{host} is {} MiB, not under {}", self.host_bytes / MIB, limit / MIB)),
            (requests == 0, format!("generating made {requests} requests")),
        ];
        checks.into_iter().filter(|(holds, _)| !holds).map(|(_, fault)| fault).collect()
    }
}

/// The rows in Markdown, with the columns aligned.
pub fn table(rows: &[Row]) -> String {
    let mut lines = vec![HEADINGS.map(String::from).to_vec()];
    lines.extend(rows.iter().map(Row::cells));
    let width = |column: usize| lines.iter().map(|cells| cells[column].len()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..HEADINGS.len()).map(width).collect();
    lines.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect());
    let line = |cells: &Vec<String>| {
        let padded: Vec<String> = cells.iter().zip(&widths).map(|(cell, &width)| format!("{cell:<width$}")).collect();
        format!("| {} |\n", padded.join(" | "))
    };
    lines.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::full_size::TEXT;

    #[test]
    fn each_figure_out_of_bounds_is_a_fault() {
        let good = Measured {
            token_ids: vec![7],
            logprobs: vec![Some(-1.0)],
            device_bytes: 1090,
            predicted_bytes: 1000,
            host_bytes: HEAP_LIMIT - 1,
            requests: Some(0),
            ..Measured::default()
        };
        let faults = |change: fn(&mut Measured)| {
            let mut found = good.clone();
            change(&mut found);
            Row::browser(&TEXT, &Ok(found), Some(&good)).faults.join("; ")
        };
        assert_eq!(faults(|_| {}), "");
        assert_eq!(faults(|found| found.device_bytes = 1110), "device memory is +11.0% off what inspect said");
        assert_eq!(faults(|found| found.device_bytes = 890), "device memory is -11.0% off what inspect said");
        assert_eq!(faults(|found| found.host_bytes += 1), "the wasm heap is 512 MiB, not under 512");
        assert_eq!(faults(|found| found.requests = Some(2)), "generating made 2 requests");
        assert_eq!(faults(|found| found.token_ids[0] = 8), "the tokens are not those of the native run");
        assert_eq!(faults(|found| found.logprobs[0] = None), "a log probability is not finite");
    }
}
