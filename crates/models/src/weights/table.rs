//! A table that is too large to upload, and is read by rows as tokens need them.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::future::try_join_all;
use ocellus_checkpoint::Checkpoint;
use ocellus_shaders::Storage;

use super::{Reader, Stored, Weights};
use crate::ModelError;

pub struct RowTable {
    checkpoint: Arc<Checkpoint>,
    stored: Stored,
}

impl Weights<'_> {
    /// The rows will come from a local copy: asking a server for them would tell it the conversation.
    pub async fn row_table(&mut self, name: &str, shape: [usize; 2]) -> Result<RowTable, ModelError> {
        let stored = self.take_matrix(name, &shape)?;
        if stored.storage == Storage::Fp8 {
            return Err(ModelError::Unsupported(format!("the table {name:?} in FP8")));
        }
        self.keep(stored.tensors()).await?;
        Ok(RowTable { checkpoint: self.checkpoint.clone(), stored })
    }
}

impl RowTable {
    /// These rows one after another, times `scale`. Each is read once, and all at the same time.
    pub async fn read(&self, rows: &[u32], scale: f32) -> Result<Vec<f32>, ModelError> {
        let reader = Reader { checkpoint: &self.checkpoint, ahead: None };
        let distinct = Vec::from_iter(BTreeSet::from_iter(rows.iter().copied()));
        let mut reads = Vec::new();
        for &row in &distinct {
            reads.push(self.stored.values(reader, row as usize, 1));
        }
        let read = try_join_all(reads).await?;
        let values = rows.iter().flat_map(|row| &read[distinct.partition_point(|other| other < row)]);
        Ok(values.map(|value| value * scale).collect())
    }
}
