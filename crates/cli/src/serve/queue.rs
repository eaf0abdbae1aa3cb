//! Who may be answered now, who waits, and who is turned away.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::problem::Problem;

pub struct Queue {
    parallel: usize,
    capacity: usize,
    admitted: Arc<Semaphore>,
    running: Arc<Semaphore>,
    device_failed: AtomicBool,
}

/// A request's place in the queue. Dropping it frees the place.
pub struct Admission {
    _permit: OwnedSemaphorePermit,
}

/// The same, among those that are being answered.
pub struct Turn {
    _permit: OwnedSemaphorePermit,
    _admission: Admission,
}

impl Queue {
    pub fn new(parallel: usize, waiting: usize) -> Self {
        let capacity = parallel + waiting;
        let [admitted, running] = [capacity, parallel].map(|permits| Arc::new(Semaphore::new(permits)));
        Self { parallel, capacity, admitted, running, device_failed: AtomicBool::new(false) }
    }

    pub fn admit(&self) -> Result<Admission, Problem> {
        let permit = self.admitted.clone().try_acquire_owned().map_err(|_| {
            let message = format!("the server has {} requests, as many as it takes; try again shortly", self.capacity);
            Problem::new("queue_full", message)
        })?;
        Ok(Admission { _permit: permit })
    }

    /// Turns come in the order in which they are asked for.
    pub async fn turn(&self, admission: Admission) -> Turn {
        let permit = self.running.clone().acquire_owned().await.expect("nothing closes it");
        Turn { _permit: permit, _admission: admission }
    }

    /// How many requests are being answered, and how many wait.
    pub fn load(&self) -> (usize, usize) {
        let running = self.parallel - self.running.available_permits();
        (running, (self.capacity - self.admitted.available_permits()).saturating_sub(running))
    }

    /// Whether the device has failed, and the model has not yet been loaded again.
    pub fn is_stuck(&self) -> bool {
        self.device_failed.load(Ordering::Relaxed)
    }

    pub fn set_stuck(&self, stuck: bool) {
        self.device_failed.store(stuck, Ordering::Relaxed);
    }
}
