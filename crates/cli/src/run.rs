//! `ocellus run`: one user turn, and its answer.

use std::io::IsTerminal;
use std::path::PathBuf;

use clap::Args;
use ocellus::{Message, Part, Request};

use crate::annotation::Annotation;
use crate::attachment::Scratch;
use crate::failure::Failure;
use crate::files::ConfigFile;
use crate::interrupt::Interrupt;
use crate::media::MediaArguments;
use crate::model::ModelArguments;
use crate::options::OptionArguments;
use crate::show::{self, Output};
use crate::{pipe, terminal};

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct Arguments {
    /// The question or instruction; it follows the images, videos and recordings. Without it, a pipe is read
    prompt: Option<String>,
    /// Add the text on standard input to the prompt
    #[arg(value_name = "-", value_parser = dash)]
    dash: Option<String>,
    #[command(flatten)]
    media: MediaArguments,
    /// A system prompt
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    system: Option<String>,
    /// Settings from transformers, ms-swift, MindSpeed-MM or onnxruntime-genai. Flags override them, and they override
    /// the checkpoint's
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Write the image with the answer's boxes and masks drawn on it, for Florence-2 and Qwen2-VL
    #[arg(long, value_name = "FILE")]
    annotate: Option<PathBuf>,
    /// Print one JSON object with the answer, its tokens and timings
    #[arg(long)]
    json: bool,
    /// Print the answer as it comes, as is the default on a terminal
    #[arg(long, conflicts_with = "json")]
    stream: bool,
    /// Print the answer when it is whole
    #[arg(long, overrides_with = "stream")]
    no_stream: bool,
    #[command(flatten)]
    model: ModelArguments,
    #[command(flatten)]
    options: OptionArguments,
}

fn dash(text: &str) -> Result<String, &'static str> {
    if text == "-" { Ok(text.into()) } else { Err("a prompt of several words needs quotes around it") }
}

pub async fn run(mut arguments: Arguments) -> Result<(), Failure> {
    let file = arguments.config.as_deref().map(ConfigFile::read).transpose()?;
    if let Some(file) = &file {
        arguments.model.fall_back_to(|| file.model())?;
    }
    let streams = file.as_ref().and_then(|file| file.config.stream).unwrap_or(std::io::stdout().is_terminal());
    let inputs: Vec<PathBuf> = arguments.media.paths().chain(file.iter().flat_map(ConfigFile::image_paths)).collect();
    let mut scratch = Scratch::default();
    let request = request(&arguments, file, &mut scratch)?;
    let annotation = arguments.annotate.as_deref().zip(request.messages.last());
    let annotation = annotation.map(|(path, turn)| Annotation::plan(path, turn, &inputs)).transpose()?;
    let output = match arguments {
        Arguments { json: true, .. } => Output::Json,
        Arguments { no_stream: false, stream, .. } if stream || streams => Output::Stream,
        _ => Output::Whole,
    };
    let model = arguments.model.load().await?;
    annotation.iter().try_for_each(|annotation| annotation.check(&model))?;
    let started = || {
        arguments.model.announce(&model);
        if !arguments.media.takes_stdin() && pipe::has_unread_input() {
            terminal::note("note: standard input was not read; a `-` after the prompt adds it to the prompt");
        }
    };
    let interrupt = Interrupt::watch();
    show::follow(model.generate(request), output, annotation, &interrupt, started).await?;
    if interrupt.is_set() { Err(Failure::Interrupted) } else { Ok(()) }
}

/// Built before the model loads, so that a bad file or value is refused at once.
fn request(arguments: &Arguments, file: Option<ConfigFile>, scratch: &mut Scratch) -> Result<Request, Failure> {
    let system = arguments.system.as_ref().or(file.as_ref().and_then(|file| file.config.system.as_ref()));
    let mut request = Request::new(system.map(|text| Message::system().text(text)));
    request.options = arguments.options.options()?;
    request.config = file.as_ref().map(|file| file.config.clone());
    crate::limits::get().check(&request)?;
    request.validate()?;

    let mut turn = Message::user();
    turn.parts = arguments.media.read(scratch)?;
    if let Some(file) = file.as_ref().filter(|_| turn.parts.is_empty()) {
        turn.parts = crate::limits::read_media(&file.images(), scratch)?;
    }
    turn.parts.extend(prompt(arguments, file.and_then(|file| file.config.prompt))?.map(Part::Text));
    if turn.parts.is_empty() {
        return Err(Failure::Usage(match arguments.config {
            Some(_) => "neither the command nor the config has a prompt or an image; give one".into(),
            None => "there is no prompt; give one in quotes or through a pipe, or try `ocellus chat`".into(),
        }));
    }
    request.messages.push(turn);
    Ok(request)
}

/// Beside a prompt, standard input is read only if asked for: a script's may be a pipe that never ends.
fn prompt(arguments: &Arguments, configured: Option<String>) -> Result<Option<String>, Failure> {
    let given = arguments.prompt.clone().or(configured);
    if arguments.dash.is_none() && arguments.prompt.as_deref() != Some("-") {
        let is_piped = given.is_none() && !std::io::stdin().is_terminal() && !arguments.media.takes_stdin();
        return if is_piped { pipe::read_prompt() } else { Ok(given) };
    }
    if arguments.media.takes_stdin() {
        return Err(Failure::Usage("standard input cannot give both the prompt and media; name a file for one".into()));
    }
    let piped = pipe::read_prompt()?;
    let piped =
        piped.ok_or_else(|| Failure::Usage("`-` asks for a prompt on standard input, which is empty".into()))?;
    Ok(Some(match given.filter(|text| text != "-") {
        Some(text) => format!("{text}\n\n{piped}"),
        None => piped,
    }))
}
