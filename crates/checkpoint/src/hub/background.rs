//! Blocking work on a thread of its own, as a future that suits any executor.

use std::future::poll_fn;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};
use std::{io, thread};

/// Tells work whether anyone still awaits it.
#[derive(Clone, Default)]
pub(super) struct Interest {
    lost: Arc<AtomicBool>,
}

impl Interest {
    pub(super) fn is_lost(&self) -> bool {
        self.lost.load(Ordering::Relaxed)
    }

    /// Sleeps for `pause`, or until interest is lost. Returns whether to go on.
    pub(super) fn wait(&self, pause: Duration) -> bool {
        let start = Instant::now();
        while !self.is_lost() {
            let Some(left) = pause.checked_sub(start.elapsed()) else { return true };
            thread::sleep(left.min(Duration::from_millis(50)));
        }
        false
    }
}

struct LoseOnDrop(Interest);

impl Drop for LoseOnDrop {
    fn drop(&mut self) {
        self.0.lost.store(true, Ordering::Relaxed);
    }
}

/// Runs `work` on a new thread. Dropping the future loses the [`Interest`]; a panic reaches the caller.
pub(super) async fn run<T: Send + 'static>(work: impl FnOnce(&Interest) -> T + Send + 'static) -> io::Result<T> {
    let interest = Interest::default();
    let _guard = LoseOnDrop(interest.clone());
    let slot = Arc::new(Mutex::new((None, Waker::noop().clone())));
    let worker_slot = Arc::clone(&slot);
    thread::Builder::new().name("ocellus-hub".to_owned()).spawn(move || {
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| work(&interest)));
        let mut slot = lock(&worker_slot);
        slot.0 = Some(outcome);
        let waker = slot.1.clone();
        drop(slot);
        waker.wake();
    })?;
    let outcome = poll_fn(|context| {
        let mut slot = lock(&slot);
        slot.1.clone_from(context.waker());
        slot.0.take().map_or(Poll::Pending, Poll::Ready)
    });
    Ok(outcome.await.unwrap_or_else(|payload| panic::resume_unwind(payload)))
}

/// Locks a mutex whose content is valid at every step, so that poisoning means nothing.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
