//! Finding what a load would take, from configs and the headers of the weights.

use std::sync::{Arc, Mutex, PoisonError};

use ocellus_checkpoint::{Checkpoint, Source};
use ocellus_models::{Family, Input, Inventory, Network, Parts, Quantization, Quantized, Tuning};
use ocellus_shaders::Device;
use serde_json::Value;

use crate::Error;

/// A model, and what is wanted of it.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub checkpoint: &'a Arc<Checkpoint>,
    /// The contents of its `config.json`.
    pub config: &'a Value,
    pub inputs: &'a [Input],
    pub tuning: Option<&'a Arc<Tuning>>,
}

impl Subject<'_> {
    /// The network has no weights, and must not be run.
    pub async fn survey(self) -> Result<(Network, Inventory), Error> {
        let (Self { checkpoint, config, inputs, tuning }, found) = (self, Mutex::default());
        let (device, progress, inventory) = (&Device::cpu(), &|_: u64, _: u64| {}, Some(&found));
        let parts = Parts { checkpoint, config, device, progress, inputs, checks_only: true, tuning, inventory };
        let network = Family::of(config)?.load(parts).await?;
        Ok((network, found.into_inner().unwrap_or_else(PoisonError::into_inner)))
    }

    pub async fn quantized(self, quantization: Quantization) -> Result<Quantized, Error> {
        let (_, inventory) = self.survey().await?;
        Ok(Quantized::new(self.checkpoint.clone(), self.config, inventory, quantization))
    }

    /// The checkpoint at this `quantization`, to survey. Its config is still good for it.
    pub async fn checkpoint_at(self, quantization: Quantization) -> Result<Arc<Checkpoint>, Error> {
        self.seen_through(quantization, |view| Box::new(view)).await
    }

    /// The same, to load. The source may store it. Every name and shape is checked first, so that a fault in the last
    /// layer does not wait for gigabytes of weights.
    pub async fn checkpoint_to_load(self, quantization: Quantization) -> Result<Arc<Checkpoint>, Error> {
        if quantization.is_none() {
            self.survey().await?;
        }
        let original = self.checkpoint;
        self.seen_through(quantization, move |view| original.source().store_view(view.into_view())).await
    }

    #[cfg_attr(target_family = "wasm", allow(clippy::arc_with_non_send_sync, reason = "natively threads share it"))]
    async fn seen_through(
        self,
        quantization: Quantization,
        source: impl FnOnce(Quantized) -> Box<dyn Source>,
    ) -> Result<Arc<Checkpoint>, Error> {
        let view = if quantization.is_none() { None } else { Some(self.quantized(quantization).await?) };
        let view = view.filter(Quantized::changes_anything);
        Ok(view.map_or_else(|| self.checkpoint.clone(), |view| Arc::new(Checkpoint::new(source(view)))))
    }
}
