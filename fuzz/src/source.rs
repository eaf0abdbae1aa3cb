//! A checkpoint that is only in memory.

use std::collections::BTreeMap;
use std::path::{Component, Path};
use std::sync::Arc;

use ocellus_checkpoint::{BoxFuture, CheckpointError, Source};

/// Files by name. It panics when it is asked for a path outside its folder, or for bytes past a file's end.
#[derive(Clone, Default)]
pub struct MemorySource(BTreeMap<String, Arc<[u8]>>);

impl MemorySource {
    /// Adds or replaces a file.
    pub fn with(mut self, file: &str, bytes: &[u8]) -> Self {
        self.0.insert(file.into(), bytes.into());
        self
    }

    fn get(&self, file: &str) -> Option<&[u8]> {
        let stays_inside = Path::new(file).components().all(|part| matches!(part, Component::Normal(_)));
        assert!(stays_inside && !file.contains(['\\', ':']), "{file:?} may lie outside the folder");
        self.0.get(file).map(|bytes| &bytes[..])
    }
}

impl Source for MemorySource {
    fn name(&self) -> String {
        "the model".into()
    }

    fn size<'a>(&'a self, file: &'a str) -> BoxFuture<'a, Result<Option<u64>, CheckpointError>> {
        Box::pin(async move { Ok(self.get(file).map(|bytes| bytes.len() as u64)) })
    }

    fn read<'a>(&'a self, file: &'a str, offset: u64, len: usize) -> BoxFuture<'a, Result<Vec<u8>, CheckpointError>> {
        Box::pin(async move {
            match self.get(file) {
                Some(bytes) => Ok(bytes[offset as usize..][..len].to_vec()),
                None => Err(CheckpointError::MissingFile { model: self.name(), file: file.into() }),
            }
        })
    }
}
