//! Parts of a model that go to the device only when a request needs them.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_once_cell::OnceCell;
use ocellus_checkpoint::{BoxFuture, Checkpoint, Shareable, TensorInfo};
use ocellus_shaders::Device;

use super::Weights;
use crate::{ModelError, Tuning};

/// Makes a part from its tensors.
pub(crate) trait Build<T>:
    for<'a> Fn(&'a mut Weights<'_>) -> BoxFuture<'a, Result<T, ModelError>> + Shareable
{
}

impl<T, F: for<'a> Fn(&'a mut Weights<'_>) -> BoxFuture<'a, Result<T, ModelError>> + Shareable> Build<T> for F {}

/// A tower or an adapter. Its tensors have been checked, and can be read without the network.
pub struct Deferred<T> {
    checkpoint: Arc<Checkpoint>,
    tensors: BTreeMap<String, TensorInfo>,
    tuning: Option<Arc<Tuning>>,
    build: Box<dyn Build<T>>,
    built: OnceCell<T>,
}

impl<T> Deferred<T> {
    /// The part, if it is on the device.
    pub fn get(&self) -> Option<&T> {
        self.built.get()
    }

    /// Uploads the part, unless that has been done. If the future fails or is dropped, the next call starts again.
    pub async fn upload(&self, device: &Device) -> Result<&T, ModelError> {
        let upload = async {
            let mut weights =
                Weights::of(&self.checkpoint, self.tensors.clone(), device, &|_, _| {}, self.tuning.clone());
            let built = (self.build)(&mut weights).await?;
            weights.finish().await.map(|()| built)
        };
        self.built.get_or_try_init(upload).await
    }
}

impl Weights<'_> {
    /// Runs `build` without reading anything, to check and to set aside the tensors that it takes.
    pub(crate) async fn defer<T>(&mut self, build: impl Build<T> + 'static) -> Result<Deferred<T>, ModelError> {
        let outer = self.survey.replace(BTreeMap::new());
        self.deferring = true;
        build(self).await?;
        self.deferring = false;
        let tensors = std::mem::replace(&mut self.survey, outer).unwrap_or_default();
        self.keep(tensors.values()).await?;
        Ok(Deferred {
            checkpoint: self.checkpoint.clone(),
            tensors,
            tuning: self.tuning.clone(),
            build: Box::new(build),
            built: OnceCell::new(),
        })
    }

    /// Has the source make a local copy, so that reading these later asks no server.
    pub(super) async fn keep(&mut self, tensors: impl IntoIterator<Item = &TensorInfo>) -> Result<(), ModelError> {
        let mut tensors: Vec<&TensorInfo> = tensors.into_iter().filter(|_| !self.is_survey()).collect();
        tensors.sort_by_key(|info| (&info.file, info.offset));
        for run in tensors.chunk_by(|one, next| one.file == next.file && one.offset + one.bytes == next.offset) {
            let (start, end) = (run[0].offset, run[0].offset + run.iter().map(|info| info.bytes).sum::<u64>());
            for offset in (start..end).step_by(super::SLICE_BYTES) {
                let length = (end - offset).min(super::SLICE_BYTES as u64);
                self.checkpoint.keep(&run[0].file, offset, length as usize).await?;
                self.advance(length);
            }
        }
        Ok(())
    }
}
