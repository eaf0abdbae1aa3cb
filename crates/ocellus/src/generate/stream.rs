//! The stream of events that a caller sees.

use std::collections::{HashSet, VecDeque};
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};

use futures_lite::future::yield_now;
use futures_lite::{Stream, StreamExt};
use ocellus_checkpoint::BoxFuture;
use serde::Serialize;
use web_time::Instant;

use super::seat::Seat;
use crate::model::Loaded;
use crate::{Answer, Error, Request, Task, TokenLogprob};

/// Something that happens during a generation.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// A stage has come this far.
    Progress {
        /// The kind of work.
        stage: Stage,
        /// Units finished.
        done: usize,
        /// Units in all.
        total: usize,
    },
    /// Long work is going on. This comes about every second, as a chance to cancel it.
    Heartbeat,
    /// Something that the user should know, such as a setting with no effect.
    Note(String),
    /// With `audio_window`, the text that follows is about this part of the recording.
    Window {
        /// Where it begins, in seconds.
        start: f64,
        /// Where it ends.
        end: f64,
    },
    /// The text that follows answers this task of Florence-2, and the answer will have it [`parsed`](Answer::parsed).
    Task(Task),
    /// The log probabilities of the newest tokens, before their text. They come if they were asked for, of one sequence
    /// without beams.
    Logprobs(Vec<TokenLogprob>),
    /// The next piece of the answer, in whole characters.
    Text(String),
    /// The last event.
    Done(Box<Answer>),
}

/// The kinds of work, in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Stage {
    /// A tower or an adapter going to the device, the first time that it is needed.
    Upload,
    /// The towers, counted in tiles and recordings.
    Encode,
    /// The prompt, counted in tokens.
    Prefill,
    /// The answer, counted in tokens of the most that it may have. Each step reports, whether or not it adds text.
    Decode,
}

/// The loop's end of the stream.
#[derive(Default)]
pub(crate) struct Events {
    queue: Mutex<VecDeque<Event>>,
    cancelled: AtomicBool,
    noted: Mutex<HashSet<String>>,
    pub(super) seat: Seat,
}

impl Events {
    /// Lets the caller see the event, and perhaps cancel, before the work goes on.
    pub async fn send(&self, event: Event) {
        self.queue().push_back(event);
        yield_now().await;
    }

    /// Sends a note, unless an earlier window of a recording had it too.
    pub async fn note(&self, note: &str) {
        let is_new = self.noted.lock().unwrap_or_else(PoisonError::into_inner).insert(note.into());
        if is_new {
            self.send(Event::Note(note.into())).await;
        }
    }

    /// Returns whether to go on.
    pub async fn progress(&self, stage: Stage, done: usize, total: usize) -> bool {
        self.send(Event::Progress { stage, done, total }).await;
        !self.is_cancelled()
    }

    /// Streams what `text` has beyond the bytes that have been `streamed`.
    pub async fn text(&self, text: &str, streamed: &mut usize) {
        if let Some(piece) = text.get(*streamed..).filter(|piece| !piece.is_empty()) {
            *streamed = text.len();
            self.send(Event::Text(piece.into())).await;
        }
    }

    /// Drives work that yields now and then, sending heartbeats, and drops it if the caller cancels.
    pub async fn unless_cancelled<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let (mut work, mut last_beat) = (pin!(work), Instant::now());
        poll_fn(|context| {
            if self.is_cancelled() {
                return Poll::Ready(None);
            }
            let poll = work.as_mut().poll(context);
            if poll.is_pending() && last_beat.elapsed().as_secs() > 0 {
                last_beat = Instant::now();
                self.queue().push_back(Event::Heartbeat);
            }
            poll.map(Some)
        })
        .await
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }

    /// The oldest event that the caller has not seen.
    pub fn take(&self) -> Option<Event> {
        self.queue().pop_front()
    }

    fn queue(&self) -> MutexGuard<'_, VecDeque<Event>> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// An answer in the making: a [`Stream`] of events that ends with [`Event::Done`] or an error. Dropping it stops the work.
#[must_use = "a generation does nothing until it is polled"]
pub struct Generation {
    events: Arc<Events>,
    work: Option<BoxFuture<'static, Result<Answer, Error>>>,
}

impl Generation {
    pub(crate) fn start(model: Arc<Loaded>, request: Request) -> Self {
        let events = Arc::new(Events::default());
        let sender = events.clone();
        Self { events, work: Some(Box::pin(async move { super::answer(&model, request, &sender).await })) }
    }

    pub(super) fn events(&self) -> &Events {
        &self.events
    }

    /// The next event, or `None` after the last.
    pub async fn next_event(&mut self) -> Result<Option<Event>, Error> {
        self.try_next().await
    }

    /// Skips the remaining events and returns the answer.
    pub async fn answer(self) -> Result<Answer, Error> {
        match self.work {
            Some(work) => work.await,
            None => {
                Err(Error::InvalidRequest("this generation has already ended; its last event held the answer".into()))
            }
        }
    }

    /// Ends the answer at the next step, part of the prompt or layer of the tower. The stream still ends with what there is.
    pub fn cancel(&self) {
        self.events.cancelled.store(true, Ordering::Relaxed);
    }
}

impl Stream for Generation {
    type Item = Result<Event, Error>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Some(work) = &mut self.work else { return Poll::Ready(None) };
        // The work yields after each event, so none is left in the queue when it ends.
        match work.as_mut().poll(context) {
            Poll::Ready(result) => {
                self.work = None;
                Poll::Ready(Some(result.map(|answer| Event::Done(Box::new(answer)))))
            }
            Poll::Pending => self.events.take().map_or(Poll::Pending, |event| Poll::Ready(Some(Ok(event)))),
        }
    }
}
