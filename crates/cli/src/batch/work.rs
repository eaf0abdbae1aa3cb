//! Keeping the scheduler full. Another thread reads the media of the next rows meanwhile.

use std::collections::HashMap;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use ocellus::{Answer, Event, Model, block_on};

use super::output::Output;
use super::record;
use super::row::{FIELDS, Heading, Row};
use super::tally::Tally;
use crate::failure::Failure;
use crate::interrupt::Interrupt;
use crate::problem::Problem;
use crate::request::{Defaults, Prepared, suggestion};

/// How many rows wait with their media decoded.
const READ_AHEAD: usize = 2;

/// After Ctrl-C, the rows that are under way are left to the next run.
pub fn answer(
    model: &Model,
    rows: Vec<Row>,
    defaults: Defaults,
    parallel: usize,
    output: &mut Output,
    tally: &mut Tally,
) -> Result<(), Failure> {
    let (interrupt, mut unread) = (Interrupt::watch_with_termination(), rows.len());
    let (sender, ready) = mpsc::sync_channel(READ_AHEAD);
    thread::spawn(move || {
        rows.into_iter().map(|row| row.prepare(&defaults)).enumerate().all(|it| sender.send(it).is_ok())
    });

    let (mut scheduler, mut running) = (model.scheduler(), HashMap::new());
    while unread > 0 || !scheduler.is_empty() {
        if interrupt.is_set() {
            return Err(Failure::Interrupted);
        }
        if unread > 0 && scheduler.len() < parallel {
            match ready.recv_timeout(Duration::from_millis(if scheduler.is_empty() { 100 } else { 0 })) {
                Ok((place, (heading, prepared))) => {
                    unread -= 1;
                    note_copied_fields(&heading, tally);
                    match prepared {
                        Ok(Prepared { request, scratch }) => {
                            running.insert(scheduler.add(request), (place, heading, scratch));
                        }
                        Err(problem) => finish(place, heading, &Err(problem), output, tally)?,
                    }
                    continue;
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Err(Failure::Other("a row could not be read".into())),
            }
        }
        let Some((ticket, event)) = block_on(scheduler.next_event()) else { continue };
        let outcome = match event.map_err(Problem::from) {
            Ok(Event::Done(answer)) => Ok(answer),
            Ok(Event::Note(note)) => {
                tally.note(&running[&ticket].1.origin, note);
                continue;
            }
            Ok(_) => continue,
            Err(problem) if problem.is_of_the_device() => return Err(problem.into()),
            Err(problem) => Err(problem),
        };
        let (place, heading, _) = running.remove(&ticket).expect("each ticket was entered");
        finish(place, heading, &outcome, output, tally)?;
    }
    Ok(())
}

/// A misspelt setting would otherwise pass for a column of the data.
fn note_copied_fields(heading: &Heading, tally: &mut Tally) {
    for name in heading.fields.get("data").and_then(|data| data.as_object()).into_iter().flat_map(|data| data.keys()) {
        let hint = suggestion(name, &FIELDS).unwrap_or_default();
        tally.note(&heading.origin, format!("{name:?} is not a setting, so it is copied to the output's data{hint}"));
    }
}

fn finish(
    place: usize,
    heading: Heading,
    outcome: &Result<Box<Answer>, Problem>,
    output: &mut Output,
    tally: &mut Tally,
) -> Result<(), Failure> {
    let (origin, key) = (heading.origin.clone(), heading.key.clone());
    tally.aside(|| output.write(place, &key, record::line(heading, outcome)))?;
    tally.count(&origin, outcome);
    Ok(())
}
