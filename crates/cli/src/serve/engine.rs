//! The thread that runs the model for every request.

use std::collections::HashMap;
use std::sync::mpsc::Receiver;
use std::time::Instant;

use ocellus::{Answer, Event, Model, block_on};
use serde_json::json;
use tokio::sync::mpsc::UnboundedSender;

use super::queue::{Queue, Turn};
use crate::attachment::Scratch;
use crate::problem::Problem;
use crate::request::{self, Prepared};
use crate::terminal;

/// The first that is not a problem says that the model has accepted the request.
pub type Update = Result<Event, Problem>;

pub struct Job {
    pub id: String,
    pub prepared: Prepared,
    pub turn: Turn,
    /// The request is cancelled when the other end is dropped.
    pub updates: UnboundedSender<Update>,
}

struct Client {
    id: String,
    updates: UnboundedSender<Update>,
    has_heard: bool,
    started: Instant,
    held: (Turn, Scratch),
}

/// Returns once no job is left and none can come. If the GPU fails, it marks the queue as stuck, takes no more jobs, and
/// returns once those under way have their errors.
pub fn run(model: &Model, jobs: &Receiver<Job>, queue: &Queue) {
    let (mut scheduler, mut clients) = (model.scheduler(), HashMap::new());
    loop {
        if !queue.is_stuck() {
            let Ok(awaited) = scheduler.is_empty().then(|| jobs.recv()).transpose() else { return };
            for Job { id, prepared, turn, updates } in awaited.into_iter().chain(jobs.try_iter()) {
                let client =
                    Client { id, updates, has_heard: false, started: Instant::now(), held: (turn, prepared.scratch) };
                clients.insert(scheduler.add(prepared.request), client);
            }
        } else if scheduler.is_empty() {
            return;
        }
        for (&ticket, _) in clients.iter().filter(|(_, client)| client.updates.is_closed()) {
            scheduler.cancel(ticket);
        }
        let Some((ticket, event)) = block_on(scheduler.next_event()) else { continue };
        let update = event.map_err(Problem::from);
        if let Ok(Event::Done(_)) | Err(_) = update {
            queue.set_stuck(scheduler.check_device().is_err());
            clients.remove(&ticket).expect("each ticket was entered").finish(update);
        } else if let Some(client) = clients.get_mut(&ticket) {
            client.tell(update);
        }
    }
}

/// For when there is no model. Returns once no job can come.
pub fn refuse(jobs: &Receiver<Job>) {
    for job in jobs {
        let message = "the GPU failed and the model could not be loaded again, so the server is stopping";
        let _ = job.updates.send(Err(Problem::new("device_failed", message)));
    }
}

impl Client {
    fn tell(&mut self, update: Update) {
        if !self.has_heard || !matches!(update, Ok(Event::Progress { .. } | Event::Heartbeat)) {
            let _ = self.updates.send(update);
        }
        self.has_heard = true;
    }

    fn finish(self, last: Update) {
        let Self { id, updates, started, held, .. } = self;
        match &last {
            Ok(Event::Done(answer)) => {
                terminal::note(&format!("{id}: {}, {:.2} s", summary(answer), started.elapsed().as_secs_f64()));
            }
            Err(problem) if problem.is_of_the_device() => terminal::note(&format!("{id}: {}", problem.message)),
            Err(problem) => terminal::note(&format!("{id}: {}", problem.code)),
            Ok(_) => {}
        }
        // A client that has its answer must find room for its next request.
        drop(held);
        let _ = updates.send(last);
    }
}

/// The log has no text of a prompt or an answer.
fn summary(answer: &Answer) -> String {
    let (asked, answered) = (answer.prompt_token_ids.len(), request::completion_tokens(answer));
    let reason = json!(answer.finish_reason);
    format!("{}, {asked} tokens in, {answered} out", reason.as_str().unwrap_or_default())
}
