//! A request's place in a scheduler: where it hands in its part of a step, and gets the logits back.

use std::future::poll_fn;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::Poll;

use burn::tensor::Tensor;
use ocellus_models::Cache;
use ocellus_shaders::{Cursor, DeviceError};

#[derive(Default)]
pub struct Seat(Mutex<State>);

#[derive(Default)]
struct State {
    has_company: bool,
    edition: u64,
    handed_in: Option<Share>,
    returned: Option<(Cache, Result<Tensor<2>, DeviceError>)>,
}

/// One request's part of a step.
pub struct Share {
    pub cursors: Vec<Cursor>,
    /// What the host has looked up for their tokens, if anything.
    pub rows: Option<Vec<f32>>,
    pub cache: Cache,
    /// Changes whenever the cache has other buffers, which a recorded step would not see.
    pub edition: u64,
}

/// The request's side.
impl Seat {
    /// Without company a request runs its own steps, which can be queued ahead.
    pub fn has_company(&self) -> bool {
        self.state().has_company
    }

    pub fn note_new_buffers(&self) {
        self.state().edition += 1;
    }

    /// The logits of the cursors, from the scheduler's next step. That polls the request again, so nothing wakes it.
    pub async fn step(
        &self,
        cursors: Vec<Cursor>,
        rows: Option<Vec<f32>>,
        cache: &mut Cache,
    ) -> Result<Tensor<2>, DeviceError> {
        let edition = self.state().edition;
        self.state().handed_in = Some(Share { cursors, rows, cache: cache.take(), edition });
        let (returned, logits) = poll_fn(|_| self.state().returned.take().map_or(Poll::Pending, Poll::Ready)).await;
        *cache = returned;
        logits
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The scheduler's side.
impl Seat {
    pub fn set_company(&self, has_company: bool) {
        self.state().has_company = has_company;
    }

    pub fn awaits_step(&self) -> bool {
        self.state().handed_in.is_some()
    }

    pub fn collect(&self) -> Option<Share> {
        self.state().handed_in.take()
    }

    pub fn give_back(&self, share: Share, logits: Result<Tensor<2>, DeviceError>) {
        self.state().returned = Some((share.cache, logits));
    }
}
