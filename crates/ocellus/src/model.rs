//! A loaded model.

use std::sync::Arc;

use ocellus_models::Network;
use ocellus_shaders::Device;

use crate::defaults::Defaults;
use crate::text::{ChatTemplate, Tokenizer};
use crate::{Generation, Request};

/// A shared handle to a model on a device. Clones are cheap, and requests may overlap.
#[derive(Clone)]
pub struct Model(pub(crate) Arc<Loaded>);

pub(crate) struct Loaded {
    pub name: String,
    pub device: Device,
    pub network: Network,
    pub tokenizer: Tokenizer,
    pub template: Option<ChatTemplate>,
    pub defaults: Defaults,
    pub load_ms: f64,
    /// Last, so that it is dropped after the weights.
    pub _release: ReleaseOnDrop,
}

/// Frees a dropped model's device memory at once, also when its load fails half-way.
pub(crate) struct ReleaseOnDrop(pub Device);

impl Drop for ReleaseOnDrop {
    fn drop(&mut self) {
        self.0.release_unused();
    }
}

impl Model {
    /// Loads a hub id or a folder onto the best device. [`Loader`](crate::Loader) has the choices.
    #[cfg(not(target_family = "wasm"))]
    pub async fn load(model: &str) -> Result<Self, crate::Error> {
        crate::Loader::new().load(model).await
    }

    /// Starts answering. Nothing happens until the generation is polled.
    pub fn generate(&self, request: Request) -> Generation {
        Generation::start(self.0.clone(), request)
    }

    /// The device that it runs on.
    pub fn device(&self) -> String {
        self.0.device.name()
    }

    /// Whether it takes images.
    pub fn sees(&self) -> bool {
        self.0.network.vision.is_some()
    }
}

impl std::fmt::Debug for Model {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} on {}", self.0.name, self.device())
    }
}
