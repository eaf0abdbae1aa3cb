//! The state of a chat. A command that fails leaves it as it was.

use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use ocellus::{Answer, FinishReason, Message, Model, OptionForm, Options, Part, Request, block_on, nearest};
use serde_json::{Map, Value};

use super::command::{self, Command};
use crate::attachment::{Attachment, Scratch};
use crate::failure::Failure;
use crate::interrupt::Interrupt;
use crate::options::{document, literal, options_of};
use crate::show::{self, Output};
use crate::terminal;

pub struct Session {
    model: Model,
    system: Option<String>,
    settings: Map<String, Value>,
    /// Each message of the user, with its answer.
    exchanges: Vec<[Message; 2]>,
    /// The media for the next message.
    waiting: Vec<Part>,
    scratch: Vec<Scratch>,
    last: Option<Answer>,
    interrupt: Interrupt,
}

impl Session {
    pub fn new(model: Model, system: Option<String>, settings: Map<String, Value>, interrupt: &Interrupt) -> Self {
        let (exchanges, waiting, scratch) = Default::default();
        Self { model, system, settings, exchanges, waiting, scratch, last: None, interrupt: interrupt.clone() }
    }

    pub fn obey(&mut self, command: Command) -> Result<(), Failure> {
        match command {
            Command::Say(text) => return self.say(&text),
            Command::Attach(attachments) => return self.attach(attachments),
            Command::Set { name, value } => return self.set(&name, &value),
            Command::Retry => return self.retry(),
            Command::System(text) => {
                terminal::note(if text.is_some() { "Set the system prompt" } else { "Removed the system prompt" });
                self.system = text;
            }
            Command::Undo if !self.waiting.is_empty() => {
                self.waiting.clear();
                terminal::note("Dropped the files");
            }
            Command::Undo => {
                self.exchanges.pop().ok_or_else(|| Failure::Usage("there is nothing to undo".into()))?;
                terminal::note("Dropped the last message and its answer");
            }
            Command::Clear => {
                (self.exchanges, self.waiting, self.scratch, self.last) = Default::default();
                self.model.forget();
                terminal::note("Started a new conversation");
            }
            Command::Info => terminal::note(&self.info()),
            Command::Help => terminal::note(&command::help()),
            Command::Exit => {}
        }
        Ok(())
    }

    /// Keeps media for the next message.
    pub fn hold<'a>(
        &mut self,
        media: impl Iterator<Item = (&'a Attachment, Part)>,
        scratch: Scratch,
    ) -> Result<(), Failure> {
        let media: Vec<_> = media.collect();
        media.iter().try_for_each(|(attachment, _)| self.check(attachment))?;
        for (attachment, part) in media {
            terminal::note(&format!("Attached the {attachment} ({})", extent(&part)));
            self.waiting.push(part);
        }
        self.scratch.push(scratch);
        Ok(())
    }

    fn check(&self, Attachment { kind, .. }: &Attachment) -> Result<(), Failure> {
        match self.model.takes(*kind) {
            true => Ok(()),
            false => Err(Failure::Usage(format!("{} takes no {kind} input, as it is loaded", self.model.name()))),
        }
    }

    /// Reads on another thread, so that Ctrl-C can leave a slow server behind.
    fn attach(&mut self, attachments: Vec<Attachment>) -> Result<(), Failure> {
        attachments.iter().try_for_each(|attachment| self.check(attachment))?;
        crate::limits::get().check_media_count(self.waiting.len() + attachments.len())?;
        let ((sender, receiver), wanted) = (mpsc::channel(), attachments.clone());
        thread::spawn(move || {
            let mut scratch = Scratch::default();
            let parts = crate::limits::read_media(&wanted, &mut scratch);
            let _ = sender.send((parts, scratch));
        });
        loop {
            match receiver.recv_timeout(Duration::from_millis(50)) {
                Ok((parts, scratch)) => return self.hold(attachments.iter().zip(parts?), scratch),
                Err(RecvTimeoutError::Timeout) if !self.interrupt.is_set() => {}
                Err(_) => return Err(Failure::Other("stopped, with nothing attached".into())),
            }
        }
    }

    fn say(&mut self, text: &str) -> Result<(), Failure> {
        let text = (!text.trim().is_empty()).then(|| Part::Text(text.into()));
        if text.is_none() && self.waiting.is_empty() {
            return Ok(());
        }
        let mut message = Message::user();
        message.parts.clone_from(&self.waiting);
        if let Some([last, _]) = self.exchanges.last().filter(|_| !self.model.converses() && self.waiting.is_empty()) {
            message.parts.extend(last.parts.iter().filter(|part| !matches!(part, Part::Text(_))).cloned());
        }
        message.parts.extend(text);
        if self.ask(message, self.exchanges.len())? {
            self.waiting.clear();
        }
        Ok(())
    }

    fn retry(&mut self) -> Result<(), Failure> {
        let [message, _] = self.exchanges.last().ok_or_else(|| Failure::Usage("there is nothing to retry".into()))?;
        self.ask(message.clone(), self.exchanges.len() - 1).map(drop)
    }

    /// Asks after so many `earlier` exchanges. Returns false if it was stopped before the answer began.
    fn ask(&mut self, message: Message, earlier: usize) -> Result<bool, Failure> {
        let earlier = if self.model.converses() { earlier } else { 0 };
        let system = self.system.iter().map(|text| Message::system().text(text));
        let history = self.exchanges[..earlier].iter().flatten().cloned();
        let mut request = Request::new(system.chain(history).chain([message.clone()]));
        request.options = options_of(&self.settings)?;

        let generation = self.model.generate(request);
        let answer = block_on(show::follow(generation, Output::Stream, None, &self.interrupt, || {}));
        let answer = answer.map_err(|failure| match failure {
            Failure::Other(cause) if earlier > 0 => {
                Failure::Other(format!("{cause}. /undo or /clear shortens the chat"))
            }
            other => other,
        })?;
        if answer.finish_reason == FinishReason::Cancelled {
            if answer.text.is_empty() {
                terminal::note("Stopped. The message is not part of the conversation.");
                return Ok(false);
            }
            terminal::note("Stopped. The answer stays as far as it came; /retry or /undo drops it.");
        }
        let said = answer.text.strip_prefix(answer.thought.as_deref().unwrap_or_default()).unwrap_or(&answer.text);
        self.exchanges.truncate(earlier);
        self.exchanges.push([message, Message::assistant().text(said)]);
        self.last = Some(answer);
        Ok(true)
    }

    fn set(&mut self, name: &str, text: &str) -> Result<(), Failure> {
        let name = Options::foreign_names().find(|(alias, _)| *alias == name).and_then(|(_, own)| own).unwrap_or(name);
        let Some(field) = Options::FIELDS.iter().find(|field| field.name == name) else {
            let remedy = nearest(name, Options::FIELDS.iter().map(|field| field.name))
                .map_or_else(|| "Tab after /set lists them".into(), |right| format!("did you mean {right}?"));
            return Err(Failure::Usage(format!("{name} is not a generation option; {remedy}")));
        };
        if text.is_empty() {
            self.settings.shift_remove(name);
            terminal::note(&format!("Unset {name}"));
            return Ok(());
        }
        // A line break cannot be typed, so `\n` stands for one.
        let words = || {
            let words = super::command::words(&text.replace("\\n", "\u{1}"));
            let words = words.ok_or_else(|| Failure::Usage("a quote is not closed".into()))?;
            Ok::<Vec<_>, Failure>(words.iter().map(|word| word.replace('\u{1}', "\n")).collect())
        };
        let value = match field.form {
            OptionForm::Switch | OptionForm::Value(_) => literal(text),
            OptionForm::Text => text.into(),
            OptionForm::Texts => words()?.into(),
            OptionForm::Document => document(name, Path::new(text))?,
        };
        let shown = if value.is_array() { value.to_string() } else { text.into() };
        let (mut settings, mut request) = (self.settings.clone(), Request::new([]));
        settings.insert(name.into(), value);
        request.options = options_of(&settings)?;
        crate::limits::get().check(&request)?;
        request.validate()?;
        self.settings = settings;
        terminal::note(&format!("Set {name} to {shown}"));
        Ok(())
    }

    fn info(&self) -> String {
        let mut lines = vec![format!("Model        {} on {}", self.model.name(), self.model.device())];
        lines.extend(self.system.iter().map(|text| format!("System       {text}")));
        lines.extend(self.settings.iter().map(|(name, value)| format!("Option       {name} {value}")));
        lines.push(format!("Messages     {}", 2 * self.exchanges.len()));
        lines.extend(self.waiting.iter().map(|part| format!("To send      {}, {}", part.input(), extent(part))));
        if let Some(Answer { prompt_token_ids, token_ids, reused_tokens, timings, .. }) = &self.last {
            let wait = (timings.preprocess_ms + timings.encode_ms + timings.prefill_ms) / 1000.0;
            let speed = token_ids.len().saturating_sub(1) as f64 * 1000.0 / timings.decode_ms.max(1e-3);
            let (asked, answered) = (prompt_token_ids.len(), token_ids.len());
            lines.push(format!("Last prompt  {asked} tokens, {reused_tokens} of them cached, in {wait:.2} s"));
            lines.push(format!("Last answer  {answered} tokens, at {speed:.1} tokens/s"));
        }
        lines.join("\n")
    }
}

fn extent(part: &Part) -> String {
    match part {
        Part::Image(image) => format!("{} x {}", image.width(), image.height()),
        Part::Video(video) => format!("{} frames", video.frame_count()),
        Part::Audio(audio) => format!("{:.1} s", audio.seconds()),
        _ => String::new(),
    }
}
