//! What loading a checkpoint takes from it, and the memory that this needs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, PoisonError};

use ocellus_checkpoint::TensorInfo;

use super::{Stored, Weights};

/// What a load found. One that only checks finds the same.
#[derive(Default)]
pub struct Inventory {
    /// The device memory of the language model's weights.
    pub resident_bytes: u64,
    /// That of the towers and adapters, which go to the device when they are needed.
    pub deferred_bytes: u64,
    /// The checkpoint's tensors, under their stored names.
    pub(crate) tensors: BTreeMap<String, TensorInfo>,
    /// Those of further files, such as Phi-4-multimodal's adapters.
    pub(super) further: Vec<TensorInfo>,
    /// The matrices that can be quantised, and whether each is in a tower.
    pub(super) matrices: Vec<(Stored, bool)>,
    /// All that the model uses.
    pub(super) taken: Vec<Stored>,
}

impl Inventory {
    /// The files that hold the tensors.
    pub fn files(&self) -> BTreeSet<&str> {
        self.tensors.values().chain(&self.further).map(|info| info.file.as_str()).collect()
    }

    /// The stored bytes of the tensors.
    pub fn stored_bytes(&self) -> u64 {
        self.tensors.values().chain(&self.further).map(|info| info.bytes).sum()
    }
}

impl<'a> Weights<'a> {
    /// From now on, writes what it takes in `inventory`.
    pub fn keep_inventory(&mut self, inventory: &'a Mutex<Inventory>, tensors: BTreeMap<String, TensorInfo>) {
        self.inventory = Some(inventory);
        self.record(|inventory| inventory.tensors = tensors);
    }

    pub(super) fn record(&self, change: impl FnOnce(&mut Inventory)) {
        if let Some(inventory) = self.inventory {
            change(&mut inventory.lock().unwrap_or_else(PoisonError::into_inner));
        }
    }

    /// Counts memory on the device.
    pub(super) fn count(&self, bytes: u64) {
        self.record(|all| *(if self.deferring { &mut all.deferred_bytes } else { &mut all.resident_bytes }) += bytes);
    }

    /// Lists a tensor whose rows are used as they are stored. Adapters and tables of positions are small, and stay exact.
    pub(super) fn offer(&self, name: &str, stored: &Stored) {
        let exact = name.contains(".lora_") || name.contains("embed_positions");
        if stored.info.shape.len() == 2 && name.ends_with(".weight") && !exact {
            self.record(|inventory| inventory.matrices.push((stored.clone(), self.deferring)));
        }
    }
}
