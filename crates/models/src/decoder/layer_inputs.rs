//! Gemma's per-layer embeddings: each layer gets an input of its own, from the token and from its embedding.

use std::f32::consts::FRAC_1_SQRT_2;

use burn::tensor::Tensor;
use ocellus_shaders::{Device, Fused, Norm, NormSteps, normalize_with};

use super::DecoderSettings;
use crate::ModelError;
use crate::linear::Linear;
use crate::weights::{RowTable, Weights};

pub struct LayerInputs {
    table: RowTable,
    pub projection: Linear,
    norm: Norm,
    /// The columns of one layer.
    width: usize,
}

impl LayerInputs {
    pub async fn load(
        weights: &mut Weights<'_>,
        prefix: &str,
        settings: &DecoderSettings,
    ) -> Result<Option<Self>, ModelError> {
        let (width, all) = (settings.layer_input_width(), settings.layer_input_width() * settings.windowed.len());
        if width == 0 {
            return Ok(None);
        }
        let name = |part: &str| format!("{prefix}.{part}");
        Ok(Some(Self {
            projection: Linear::load(weights, &name("per_layer_model_projection"), &[all, settings.block.width], false)
                .await?,
            norm: weights.rms_norm(&name("per_layer_projection_norm"), width, settings.block.epsilon).await?,
            table: weights.row_table(&name("embed_tokens_per_layer.weight"), [settings.vocabulary, all]).await?,
            width,
        }))
    }

    pub async fn rows(&self, tokens: &[u32]) -> Result<Vec<f32>, ModelError> {
        self.table.read(tokens, (self.width as f32).sqrt()).await
    }

    /// All layers' inputs side by side, from the embeddings and from the table's rows.
    pub fn combine(&self, device: &Device, x: &Tensor<2>, rows: &Tensor<2>) -> Tensor<2> {
        let scale = Some((x.dims()[1] as f32).sqrt().recip());
        let projected = self.projection.forward(device, x, Fused { scale, ..Fused::default() });
        let steps =
            NormSteps { run: Some(self.width), residual: Some(rows), scale: Some(FRAC_1_SQRT_2), activation: None };
        normalize_with(device, &projected, &self.norm, steps)
    }
}
