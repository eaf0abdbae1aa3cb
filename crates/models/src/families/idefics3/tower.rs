//! From one tile to the decoder's embeddings.

use burn::module::Module;
use burn::tensor::Tensor;
use ocellus_media::{Image, Normalization};
use ocellus_shaders::{Device, Fused, Norm, normalize, select_rows};

use crate::ModelError;
use crate::linear::Linear;
use crate::vit::{Vit, VitSettings};
use crate::weights::Weights;

#[derive(Clone, Copy, Debug)]
pub struct TowerSettings {
    pub vit: VitSettings,
    /// Pixels along a patch.
    pub patch: usize,
    /// Patches along a tile.
    pub side: usize,
    /// Patches along the square that becomes one embedding.
    pub shuffle: usize,
    pub normalization: Normalization,
}

#[derive(Module, Debug)]
pub struct Tower {
    patch_embedding: Linear,
    /// A row a patch.
    positions: Tensor<2>,
    vit: Vit,
    norm: Norm,
    projection: Linear,
    #[module(skip)]
    settings: TowerSettings,
}

impl Tower {
    pub async fn load(
        weights: &mut Weights<'_>,
        device: &Device,
        settings: TowerSettings,
        out_width: usize,
    ) -> Result<Self, ModelError> {
        let TowerSettings { patch, side, shuffle, vit, .. } = settings;
        let width = vit.heads.query_width();
        device.check_fits([side * side, vit.mlp_width.max(3 * width).max(3 * patch * patch)])?;
        let table =
            weights.values("model.vision_model.embeddings.position_embedding.weight", &[side * side, width]).await?;
        let buckets = position_buckets(side);
        let entries = buckets.iter().flat_map(|row| buckets.iter().map(move |column| row * side + column));
        let positions = entries.flat_map(|entry| &table[entry * width..][..width]).copied().collect();
        Ok(Self {
            positions: device.floats(positions, [side * side, width]),
            patch_embedding: Linear::load(
                weights,
                "model.vision_model.embeddings.patch_embedding",
                &[width, 3, patch, patch],
                true,
            )
            .await?,
            vit: Vit::load(weights, "model.vision_model.encoder.layers", vit).await?,
            norm: weights.layer_norm("model.vision_model.post_layernorm", width, vit.epsilon).await?,
            projection: Linear::load(
                weights,
                "model.connector.modality_projection.proj",
                &[out_width, width * shuffle * shuffle],
                false,
            )
            .await?,
            settings,
        })
    }

    pub fn encode(&self, device: &Device, tile: &Image) -> Tensor<2> {
        let TowerSettings { patch, side, shuffle, normalization, .. } = self.settings;
        let patches = device.floats(tile.patches(patch, &normalization), [side * side, 3 * patch * patch]);
        let x = self.patch_embedding.forward(
            device,
            &patches,
            Fused { residual: Some(&self.positions), ..Fused::default() },
        );
        let x = normalize(device, &self.vit.forward(device, x), &self.norm);

        // The pixel shuffle lays each square of patches side by side in one row.
        let (squares, area) = (side / shuffle, shuffle * shuffle);
        let order = (0..side * side).map(|index| {
            let (square, within) = (index / area, index % area);
            (square / squares * shuffle + within / shuffle) * side + square % squares * shuffle + within % shuffle
        });
        let shuffled = select_rows(device, &x, order).reshape([squares * squares, area * x.dims()[1]]);
        self.projection.forward(device, &shuffled, Fused::default())
    }
}

/// The position table's index for each patch along a side.
///
/// The reference sorts each patch's fractional coordinate into equal buckets in `f32`. Where the side is no power of two,
/// rounding drops some patches into the bucket before their own.
fn position_buckets(side: usize) -> Vec<usize> {
    let step = 1.0 / side as f64;
    // `torch.arange` rounds the first of every eight values, and counts on from that.
    let boundary =
        |index: usize| (f64::from((step + (index / 8 * 8) as f64 * step) as f32) + (index % 8) as f64 * step) as f32;
    let boundaries: Vec<f32> = (0..side - 1).map(boundary).collect();
    (0..side)
        .map(|index| boundaries.partition_point(|&boundary| boundary <= index as f32 * (1.0 / side as f32)))
        .collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    #[test]
    fn position_buckets_equal_the_reference() {
        let recorded = include_str!("../../../../../tests/fixtures/answers/position-buckets.json");
        let recorded: BTreeMap<usize, Vec<usize>> = serde_json::from_str(recorded).unwrap();
        assert!(recorded.contains_key(&32));
        for (side, expected) in recorded {
            assert_eq!(super::position_buckets(side), expected, "{side} patches a side");
        }
    }
}
