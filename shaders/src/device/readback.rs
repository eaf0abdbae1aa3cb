//! A read from the GPU that starts at once and is safe to abandon.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use cubecl::future::{DynFut, spawn_detached};

/// Wraps one of cubecl's reads. Dropping that half-way hands its staging buffer back still mapped, and the next
/// submission to use the buffer fails; a generation that stops drops the step it had queued ahead.
pub struct Readback<T: Send + 'static> {
    running: Option<DynFut<T>>,
    early: Option<T>,
}

impl<T: Send> Readback<T> {
    pub fn start(read: impl Future<Output = T> + Send + 'static) -> Self {
        let mut running: DynFut<T> = Box::pin(read);
        match running.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(result) => Self { running: None, early: Some(result) },
            Poll::Pending => Self { running: Some(running), early: None },
        }
    }
}

impl<T: Send + Unpin> Future for Readback<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        let Some(running) = &mut self.running else {
            return Poll::Ready(self.early.take().expect("a future is not polled after its end"));
        };
        let result = std::task::ready!(running.as_mut().poll(context));
        self.running = None;
        Poll::Ready(result)
    }
}

impl<T: Send> Drop for Readback<T> {
    fn drop(&mut self) {
        if let Some(running) = self.running.take() {
            spawn_detached(async move { drop(running.await) });
        }
    }
}
