//! The keys by which a later run knows which rows have been answered, wherever they have moved in the input.

use std::collections::HashMap;

use serde_json::Value;

/// Hashes each row with the model and the settings. It is FNV-1a, which no version or platform changes.
pub struct Keys {
    job: u64,
    seen: HashMap<u64, u64>,
}

impl Keys {
    pub fn new(job: &Value) -> Self {
        Self { job: hash(0xcbf2_9ce4_8422_2325, job.to_string().as_bytes()), seen: HashMap::new() }
    }

    /// Equal rows are told apart by how many came before.
    pub fn next(&mut self, content: &[u8]) -> String {
        let own = hash(self.job, content);
        let count = self.seen.entry(own).or_default();
        *count += 1;
        format!("{:016x}", hash(own, &count.to_le_bytes()))
    }
}

fn hash(state: u64, bytes: &[u8]) -> u64 {
    bytes.iter().fold(state, |state, &byte| (state ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3))
}
