//! `ocellus chat`: a conversation in the terminal.

mod command;
mod completion;
mod echo;
mod input;
#[cfg(test)]
pub mod properties;
mod session;

use clap::Args;
use ocellus::{Input, Request, block_on};

use self::command::Command;
use self::echo::QuietKeys;
use self::input::Lines;
use self::session::Session;
use crate::attachment::Scratch;
use crate::failure::Failure;
use crate::interrupt::Interrupt;
use crate::media::MediaArguments;
use crate::model::ModelArguments;
use crate::options::OptionArguments;
use crate::terminal;

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct Arguments {
    #[command(flatten)]
    media: MediaArguments,
    /// A system prompt
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    system: Option<String>,
    /// Neither read nor write the file of earlier lines
    #[arg(long)]
    no_history: bool,
    #[command(flatten)]
    model: ModelArguments,
    #[command(flatten)]
    options: OptionArguments,
}

pub fn run(arguments: &Arguments) -> Result<(), Failure> {
    let mut request = Request::new([]);
    request.options = arguments.options.options()?;
    crate::limits::get().check(&request)?;
    request.validate()?;
    if arguments.media.takes_stdin() {
        return Err(Failure::Usage("the chat reads its lines from standard input; name a file for the media".into()));
    }
    let mut scratch = Scratch::default();
    let parts = arguments.media.read(&mut scratch)?;
    let model = block_on(arguments.model.load())?;
    let mut lines = Lines::open(!arguments.no_history)?;
    let interrupt = if lines.are_typed() { Interrupt::trap() } else { Interrupt::watch() };
    let mut session = Session::new(model.clone(), arguments.system.clone(), arguments.options.settings()?, &interrupt);
    session.hold(arguments.media.0.iter().zip(parts), scratch)?;

    arguments.model.announce(&model);
    if !model.converses() {
        terminal::note("note: this model holds no conversation, so each message stands alone, with the last files");
    }
    if lines.are_typed() {
        let takes_files = Input::ALL.iter().any(|&kind| kind != Input::Text && model.takes(kind));
        let files = if takes_files { "/attach FILE adds a file, " } else { "" };
        terminal::note(&format!(
            "Type a message. {files}/help lists the commands, Ctrl-C stops an answer, Ctrl-D leaves."
        ));
    }
    let _quiet = lines.are_typed().then(QuietKeys::new);
    while let Some(line) = lines.read()? {
        if lines.are_typed() {
            interrupt.reset();
        }
        let outcome = match Command::parse(&line) {
            Ok(Command::Exit) => break,
            parsed => parsed.and_then(|command| session.obey(command)),
        };
        match outcome {
            // A script's later lines depend on this one.
            outcome if !lines.are_typed() => outcome?,
            Err(Failure::ReaderLeft) => break,
            Err(failure) => _ = failure.report(),
            Ok(()) => {}
        }
        if interrupt.is_set() && !lines.are_typed() {
            return Err(Failure::Interrupted);
        }
    }
    Ok(())
}
