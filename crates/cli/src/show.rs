//! Showing a generation: the answer on standard output, and all else on standard error.

use ocellus::{Answer, Event, FinishReason, Generation, Parsed, TokenLogprob, Window};
use serde::Serialize;

use crate::annotation::Annotation;
use crate::failure::Failure;
use crate::interrupt::Interrupt;
use crate::progress::Progress;
use crate::{memory, terminal};

const LENGTH_LIMIT: &str = "--max-new-tokens or the model's own limit";

#[derive(Clone, Copy, PartialEq)]
pub enum Output {
    Stream,
    Whole,
    Json,
}

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    answer: &'a Answer,
    peak_host_bytes: Option<u64>,
}

/// `started` is called once the request is accepted. An `interrupt` ends the answer where it is.
pub async fn follow(
    mut generation: Generation,
    mut output: Output,
    annotation: Option<Annotation>,
    interrupt: &Interrupt,
    started: impl FnOnce(),
) -> Result<Answer, Failure> {
    let (progress, mut started, mut printing) = (Progress::default(), Some(started), false);
    // Notes wait for the end of a line of the answer.
    let mut notes = Vec::new();
    loop {
        let event = generation.next_event().await;
        if event.is_err() && printing {
            terminal::print("\n")?;
        }
        let event = event?.expect("the last event is the answer");
        if interrupt.is_set() {
            generation.cancel();
        }
        if let Some(started) = started.take() {
            started();
        }
        match event {
            // A bar would overwrite the line that the text is on.
            Event::Progress { .. } if printing => {}
            Event::Progress { stage, done, total } => progress.working(stage, done, total),
            Event::Note(note) if printing => notes.push(format!("note: {note}")),
            Event::Note(note) => {
                progress.clear();
                terminal::note(&format!("note: {note}"));
            }
            // Raw locations mean little to a person, who gets the list instead.
            Event::Task(task) if output == Output::Stream && !task.gives_text() => output = Output::Whole,
            // An hour's recording should not be heard to its end before anything is printed.
            Event::Window { start, end } if output != Output::Json => {
                progress.clear();
                notes.drain(..).for_each(|note| terminal::note(&note));
                (output, printing) = (Output::Stream, true);
                terminal::print(&format!("[{} --> {}] ", clock(start), clock(end)))?;
            }
            Event::Text(piece) if output == Output::Stream => {
                progress.clear();
                printing = true;
                terminal::print(&piece)?;
            }
            Event::Done(answer) => {
                progress.clear();
                let shown = conclude(&answer, output);
                notes.drain(..).for_each(|note| terminal::note(&note));
                annotation.iter().try_for_each(|annotation| annotation.write(&answer))?;
                return shown.map(|()| *answer);
            }
            _ => {}
        }
    }
}

fn conclude(answer: &Answer, output: Output) -> Result<(), Failure> {
    match output {
        Output::Json => {
            return Ok(terminal::print_json(&Report { answer, peak_host_bytes: memory::peak_resident_bytes() })?);
        }
        Output::Whole => terminal::print(&format!("{}\n", readable(&answer.text, answer.parsed.as_ref())))?,
        Output::Stream => terminal::print("\n")?,
    }
    let windows = answer.windows.as_deref().unwrap_or_default();
    if let Some(Window { start, .. }) =
        windows.iter().find(|window| window.answer.finish_reason == FinishReason::Length)
    {
        let count = windows.iter().filter(|window| window.answer.finish_reason == FinishReason::Length).count();
        terminal::note(&format!(
            "note: {count} of {} answers were cut off by {LENGTH_LIMIT}, the first at {}",
            windows.len(),
            clock(*start)
        ));
    }
    if windows.iter().any(|window| window.answer.sequences.is_some()) {
        terminal::note("note: this is each window's best answer; --json has the others");
    }
    // A task that is cut off has had its note.
    let reason = Some(answer.finish_reason).filter(|_| answer.parsed.is_none());
    let reason = reason.filter(|&reason| windows.is_empty() || reason != FinishReason::Length);
    remark(answer.logprobs.as_deref(), reason.unwrap_or(FinishReason::Stop), answer.token_ids.len());
    for other in answer.sequences.iter().flatten().skip(1) {
        terminal::print(&format!("---\n{}\n", readable(&other.text, other.parsed.as_ref())))?;
        remark(other.logprobs.as_deref(), other.finish_reason, other.token_ids.len());
    }
    Ok(())
}

fn readable(text: &str, parsed: Option<&Parsed>) -> String {
    parsed.map_or_else(|| text.into(), Parsed::to_string)
}

fn clock(seconds: f64) -> String {
    let milliseconds = (seconds * 1000.0).round() as u64;
    let whole = milliseconds / 1000;
    format!("{:02}:{:02}:{:02}.{:03}", whole / 3600, whole / 60 % 60, whole % 60, milliseconds % 1000)
}

/// Standard output holds only the text, so log probabilities go with the notes.
fn remark(logprobs: Option<&[TokenLogprob]>, reason: FinishReason, tokens: usize) {
    for TokenLogprob { chosen, top, .. } in logprobs.unwrap_or_default() {
        let top: Vec<String> = top.iter().map(|each| format!("{:?} {:.3}", each.token, each.logprob)).collect();
        let line = format!("{:>9.4}  {:<20}  {}", chosen.logprob, format!("{:?}", chosen.token), top.join(", "));
        terminal::note(line.trim_end());
    }
    let limit = match reason {
        FinishReason::Length => LENGTH_LIMIT,
        FinishReason::Time => "--max-time",
        _ => return,
    };
    terminal::note(&format!("note: the answer was cut off after token {tokens}, by {limit}"));
}
