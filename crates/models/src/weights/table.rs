//! A table that is too large to upload, and is read by rows as tokens need them.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::future::try_join_all;
use ocellus_checkpoint::Checkpoint;
use ocellus_shaders::Storage;

use super::{Stored, Weights};
use crate::ModelError;

pub struct RowTable {
    checkpoint: Arc<Checkpoint>,
    stored: Stored,
}

impl Weights<'_> {
    /// The rows will come from a local copy: asking a server for them would tell it the conversation.
    pub async fn row_table(&mut self, name: &str, shape: [usize; 2]) -> Result<RowTable, ModelError> {
        let stored = self.take(name, &shape).await?;
        if stored.storage == Storage::Fp8 {
            return Err(ModelError::Unsupported(format!("the table {name:?} in FP8")));
        }
        self.keep([&stored.info]).await?;
        Ok(RowTable { checkpoint: self.checkpoint.clone(), stored })
    }
}

impl RowTable {
    /// These rows one after another, times `scale`. Each is read once, and all at the same time.
    pub async fn read(&self, rows: &[u32], scale: f32) -> Result<Vec<f32>, ModelError> {
        let Stored { info, storage, columns, .. } = &self.stored;
        let (length, distinct) =
            (storage.row_bytes(*columns), Vec::from_iter(BTreeSet::from_iter(rows.iter().copied())));
        let mut reads = Vec::new();
        for &row in &distinct {
            reads.push(self.checkpoint.read(info, u64::from(row) * length as u64, length));
        }
        let stored = try_join_all(reads).await?;
        let values = rows.iter().flat_map(|row| storage.to_f32(&stored[distinct.partition_point(|other| other < row)]));
        Ok(values.map(|value| value * scale).collect())
    }
}
