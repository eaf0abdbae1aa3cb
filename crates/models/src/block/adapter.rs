//! The low-rank adapters of one layer.

use burn::module::Module;

use super::{BlockSettings, Qkv, Up};
use crate::ModelError;
use crate::linear::LowRank;
use crate::weights::Weights;

/// Where an adapter's matrices are, and what its config says of them.
#[derive(Clone, Debug)]
pub struct AdapterNames {
    /// What comes before a layer's number.
    pub prefix: String,
    /// What follows `lora_A` and `lora_B`.
    pub suffix: String,
    pub rank: usize,
    pub scale: f32,
}

/// An adapter need not change every projection.
#[derive(Module, Debug)]
pub struct BlockAdapter {
    pub(super) qkv: Option<LowRank>,
    pub(super) output: Option<LowRank>,
    pub(super) up: Option<LowRank>,
    pub(super) down: Option<LowRank>,
}

impl BlockAdapter {
    pub async fn load(
        weights: &mut Weights<'_>,
        names: &AdapterNames,
        layer: usize,
        block: &BlockSettings,
    ) -> Result<Self, ModelError> {
        let &BlockSettings { width, heads, mlp_width, .. } = block;
        let (Qkv::Fused(qkv), Up::FusedGated(up)) = (block.names.qkv, block.names.up) else {
            return Err(ModelError::Unsupported("an adapter for projections that are stored apart".into()));
        };
        let parts = [
            (qkv, [heads.query_width() + 2 * heads.key_width(), width], false),
            (block.names.output, [width, heads.query_width()], false),
            (up, [2 * mlp_width, width], true),
            (block.names.down, [width, mlp_width], false),
        ];
        let mut found = [None, None, None, None];
        for (index, (part, shape, gated)) in parts.into_iter().enumerate() {
            let (AdapterNames { prefix, suffix, rank, scale }, part) = (names, part.trim_end_matches(".base_layer"));
            let matrices = ["A", "B"].map(|matrix| format!("{prefix}.{layer}.{part}.lora_{matrix}{suffix}"));
            if weights.has(&matrices[0]) || weights.has(&matrices[1]) {
                found[index] = Some(LowRank::load(weights, matrices, shape, gated, (*rank, *scale)).await?);
            }
        }
        let [qkv, output, up, down] = found;
        Ok(Self { qkv, output, up, down })
    }
}
