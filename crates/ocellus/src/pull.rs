//! Fetching a hub model's files without loading it.

use std::sync::Arc;

use ocellus_checkpoint::{Checkpoint, HubConfig, Pull, Pulled};
use ocellus_models::Tuning;
use ocellus_shaders::DeviceChoice;

use crate::{Error, Loader};

impl Loader {
    /// Brings into the hub cache every file that [`Self::load`] would read with these inputs, and no other, so that
    /// loading needs no network. No GPU is opened, and of the weights only the names and shapes are read.
    ///
    /// Unlike a load, this asks the hub which commit the revision names now. Loads move to that commit only once all of
    /// its files are there and make a model, or an adapter, that Ocellus runs.
    pub async fn pull(&self, model: &str) -> Result<Pulled, Error> {
        let pull = Pull::new(model, self.revision.as_deref(), HubConfig::from_env(), self.download_observer())?;
        // The loader itself asks for the files, so no second list of them can fall behind.
        let mut checker = self.clone().device(DeviceChoice::Cpu);
        checker.checks_only = true;
        match checker.load_from(Box::new(pull.source())).await {
            Err(Error::AdapterAsModel(_)) => {
                drop(Tuning::read(Arc::new(Checkpoint::new(Box::new(pull.source())))).await?)
            }
            outcome => drop(outcome?),
        }
        Ok(pull.finish().await?)
    }
}
