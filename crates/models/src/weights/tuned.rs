//! Reading what a user's adapter has for a layer.

use super::stored::Reader;
use super::{Stored, Weights};
use crate::ModelError;

/// Two thin matrices in row-major order, whose product is added to a weight.
pub struct Factors {
    pub rank: usize,
    pub down: Vec<f32>,
    /// The scale is in it.
    pub up: Vec<f32>,
}

impl Weights<'_> {
    /// The factors for layers that are joined, each a prefix and its outputs, if the adapter changes any of them. Each has
    /// ranks of its own, which are zero in the others' rows.
    pub async fn factors(&self, parts: &[(String, usize)], input: &[usize]) -> Result<Option<Factors>, ModelError> {
        let Some(tuning) = &self.tuning else { return Ok(None) };
        let layers: Vec<_> = parts.iter().map(|(prefix, outputs)| (tuning.place(prefix), *outputs)).collect();
        let (reader, mut found) = (Reader { checkpoint: &tuning.checkpoint, ahead: None }, Vec::new());
        let mut first_row = 0;
        for (layer, outputs) in layers {
            first_row += outputs;
            let Some(layer) = layer else { continue };
            let shapes =
                [[&[layer.rank], input].concat(), [vec![outputs, layer.rank], vec![1; input.len() - 1]].concat()];
            let mut matrices = Vec::new();
            for (info, shape) in layer.matrices.iter().zip(shapes) {
                if info.shape != shape {
                    let cause = format!(
                        "has a matrix of {:?} for {:?} in {}, where {shape:?} is expected",
                        info.shape, layer.name, info.file
                    );
                    return Err(tuning.misfit(&cause));
                }
                let stored = Stored::plain(&layer.name, info.clone())?;
                if self.is_survey() {
                    tuning.checkpoint.keep(&info.file, info.offset, info.bytes as usize).await?;
                    matrices.push(vec![0.0; stored.rows * stored.columns]);
                } else {
                    matrices.push(stored.values(reader, 0, stored.rows).await?);
                }
            }
            found.push((layer, first_row - outputs, matrices));
        }

        let (rows, rank) = (first_row, found.iter().map(|(layer, ..)| layer.rank).sum());
        let (mut factors, mut first_rank) = (Factors { rank, down: Vec::new(), up: vec![0.0; rows * rank] }, 0);
        for (layer, first_row, matrices) in found {
            factors.down.extend(&matrices[0]);
            for (row, own) in factors.up.chunks_mut(rank).skip(first_row).zip(matrices[1].chunks(layer.rank)) {
                row[first_rank..].iter_mut().zip(own).for_each(|(value, own)| *value = own * layer.scale);
            }
            first_rank += layer.rank;
        }
        Ok((rank > 0).then_some(factors))
    }
}
