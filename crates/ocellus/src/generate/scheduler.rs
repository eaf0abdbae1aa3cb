//! Decoding several requests together.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_lite::{Stream, StreamExt};
use web_time::Instant;

use super::joint::JointStep;
use super::seat::{Seat, Share};
use super::{Event, Generation, Stage};
use crate::model::Loaded;
use crate::{Error, Request};

/// How long answers that are under way wait for the prompts of new requests, before they get a step.
const PATIENCE: Duration = Duration::from_millis(200);

/// The most tokens in one step, unless a single request has more. Their logits must fit one buffer.
const LONGEST_STEP: usize = 64;

/// Names a request in its [`Scheduler`]. Later requests have greater tickets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(u64);

/// Answers many requests at once, in less time than they take one after another: each step reads the weights once for
/// all of them. Each keeps its own options and cache, and they join and leave between steps. Prompts are run one at a
/// time, in the order of their requests.
///
/// It is a [`Stream`] of every request's events, which ends whenever no request is left. Each request ends with
/// [`Event::Done`] or an error. All that were added take memory, so the caller limits their number.
#[must_use = "a scheduler does nothing until it is polled"]
pub struct Scheduler {
    members: Vec<Member>,
    steps: Vec<JointStep>,
    issued: u64,
    last_step: Instant,
    /// Last, so that it is dropped after the caches.
    model: Arc<Loaded>,
}

struct Member {
    ticket: Ticket,
    generation: Generation,
    /// It is past its prompt.
    decodes: bool,
}

impl Member {
    fn seat(&self) -> &Seat {
        &self.generation.events().seat
    }

    /// Whether it needs little time to reach the next step, or its end.
    fn is_quick(&self) -> bool {
        self.decodes || self.generation.events().is_cancelled()
    }
}

type Item = (Ticket, Result<Event, Error>);

impl Scheduler {
    pub(crate) fn new(model: Arc<Loaded>) -> Self {
        Self { members: Vec::new(), steps: Vec::new(), issued: 0, last_step: Instant::now(), model }
    }

    /// Takes a request, at any time.
    pub fn add(&mut self, request: Request) -> Ticket {
        self.issued += 1;
        let (ticket, generation) = (Ticket(self.issued), Generation::start(self.model.clone(), request));
        self.members.push(Member { ticket, generation, decodes: false });
        self.note_company();
        ticket
    }

    /// As [`Generation::cancel`]. It does nothing to a request that has ended.
    pub fn cancel(&mut self, ticket: Ticket) {
        self.members.iter().filter(|member| member.ticket == ticket).for_each(|member| member.generation.cancel());
    }

    /// How many requests have not ended.
    pub fn len(&self) -> usize {
        self.members.len()
    }

    /// Whether every request has ended.
    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// The next event of any request, or `None` if none is left. Dropping the future loses nothing.
    pub async fn next_event(&mut self) -> Option<(Ticket, Result<Event, Error>)> {
        self.next().await
    }

    /// Fails once the GPU has been lost or has run out of memory. Every request then fails, until the model is loaded again.
    pub fn check_device(&self) -> Result<(), Error> {
        Ok(self.model.device.check_usable()?)
    }

    fn note_company(&self) {
        self.members.iter().for_each(|member| member.seat().set_company(self.members.len() > 1));
    }

    /// Runs a member up to its next event, unless it comes to wait for a step or for the device.
    fn advance(&mut self, index: usize, context: &mut Context<'_>) -> Option<Item> {
        let member = &mut self.members[index];
        let (ticket, Poll::Ready(event)) = (member.ticket, member.generation.poll_next(context)) else { return None };
        let event = event.expect("a member is removed with its last event");
        match &event {
            Ok(Event::Progress { stage, .. }) => member.decodes = *stage == Stage::Decode,
            Ok(Event::Done(_)) | Err(_) => {
                self.members.remove(index);
                self.steps.retain(|step| !step.has(ticket));
                self.note_company();
            }
            Ok(_) => {}
        }
        Some((ticket, event))
    }

    /// Runs all that has been handed in.
    fn step(&mut self) {
        let Loaded { device, network, .. } = &*self.model;
        let shares = self.members.iter().filter_map(|member| Some((member.ticket, member.seat().collect()?)));
        let most = LONGEST_STEP.min(network.decoder.step_limit(device));
        let groups = group(shares.collect(), most);
        self.steps.retain(|step| groups.iter().any(|shares| step.serves(shares)));
        for mut shares in groups {
            let index = self.steps.iter().position(|step| step.serves(&shares)).unwrap_or_else(|| {
                self.steps.push(JointStep::new(device, &network.decoder, &shares));
                self.steps.len() - 1
            });
            let logits = self.steps[index].run(device, &network.decoder, &mut shares);
            for (place, (ticket, share)) in shares.into_iter().enumerate() {
                let member = self.members.iter().find(|member| member.ticket == ticket).expect("it handed this in");
                member.seat().give_back(share, logits.as_ref().map(|all| all[place].clone()).map_err(Clone::clone));
            }
        }
        self.last_step = Instant::now();
    }
}

/// Divides shares into those that can be one step: of one adapter, and of `most` tokens.
fn group(shares: Vec<(Ticket, Share)>, most: usize) -> Vec<Vec<(Ticket, Share)>> {
    let mut groups: Vec<Vec<(Ticket, Share)>> = Vec::new();
    for (ticket, share) in shares {
        let has_room = |group: &Vec<(Ticket, Share)>| {
            let tokens: usize = group.iter().map(|(_, other)| other.cursors.len()).sum();
            group[0].1.cache.shape().adapter == share.cache.shape().adapter && tokens + share.cursors.len() <= most
        };
        match groups.iter().position(has_room) {
            Some(index) => groups[index].push((ticket, share)),
            None => groups.push(vec![(ticket, share)]),
        }
    }
    groups
}

impl Stream for Scheduler {
    type Item = (Ticket, Result<Event, Error>);

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        while !self.is_empty() {
            for index in 0..self.len() {
                if self.members[index].is_quick()
                    && !self.members[index].seat().awaits_step()
                    && let Some(item) = self.advance(index, context)
                {
                    return Poll::Ready(Some(item));
                }
            }
            let is_ready = |members: &[Member]| {
                members.iter().any(|member| member.seat().awaits_step())
                    && members.iter().all(|member| member.seat().awaits_step() || !member.is_quick())
            };
            let starting = self.members.iter().position(|member| !member.is_quick() && !member.seat().awaits_step());
            match starting.filter(|_| !is_ready(&self.members) || self.last_step.elapsed() < PATIENCE) {
                Some(index) => match self.advance(index, context) {
                    Some(item) => return Poll::Ready(Some(item)),
                    None if self.members[index].seat().awaits_step() => {}
                    None => return Poll::Pending,
                },
                None if is_ready(&self.members) => self.step(),
                None => return Poll::Pending,
            }
        }
        Poll::Ready(None)
    }
}
