//! `ocellus run`: one user turn, and its answer.

use std::io::IsTerminal;
use std::path::PathBuf;

use clap::Args;
use ocellus::{Message, Part, Request};

use crate::annotation::Annotation;
use crate::failure::Failure;
use crate::files::ConfigFile;
use crate::media::MediaArguments;
use crate::model::ModelArguments;
use crate::options::OptionArguments;
use crate::show::{self, Output};

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct Arguments {
    /// The question or instruction; it follows the images, videos and recordings
    #[arg(required_unless_present_any = ["image", "video", "audio", "config"])]
    prompt: Option<String>,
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

pub async fn run(mut arguments: Arguments) -> Result<(), Failure> {
    let file = arguments.config.as_deref().map(ConfigFile::read).transpose()?;
    if let Some(file) = &file {
        arguments.model.fall_back_to(|| file.model())?;
    }
    let streams = file.as_ref().and_then(|file| file.config.stream).unwrap_or(std::io::stdout().is_terminal());
    let inputs: Vec<PathBuf> = arguments.media.paths().chain(file.iter().flat_map(ConfigFile::image_paths)).collect();
    let request = request(&arguments, file)?;
    let annotation = arguments.annotate.as_deref().zip(request.messages.last());
    let annotation = annotation.map(|(path, turn)| Annotation::plan(path, turn, &inputs)).transpose()?;
    let output = match arguments {
        Arguments { json: true, .. } => Output::Json,
        Arguments { no_stream: false, stream, .. } if stream || streams => Output::Stream,
        _ => Output::Whole,
    };
    let model = arguments.model.load().await?;
    annotation.iter().try_for_each(|annotation| annotation.check(&model))?;
    show::follow(model.generate(request), output, annotation, || arguments.model.announce(&model)).await
}

/// Built before the model loads, so that a bad file or value is refused at once.
fn request(arguments: &Arguments, file: Option<ConfigFile>) -> Result<Request, Failure> {
    let system = arguments.system.as_ref().or(file.as_ref().and_then(|file| file.config.system.as_ref()));
    let mut request = Request::new(system.map(|text| Message::system().text(text)));
    request.options = arguments.options.options()?;
    request.config = file.as_ref().map(|file| file.config.clone());
    request.validate()?;

    let mut turn = Message::user();
    turn.parts = arguments.media.read()?;
    if let Some(file) = file.as_ref().filter(|_| turn.parts.is_empty()) {
        turn = file.images()?.into_iter().fold(turn, Message::image);
    }
    turn.parts.extend(arguments.prompt.clone().or(file.and_then(|file| file.config.prompt)).map(Part::Text));
    if turn.parts.is_empty() {
        return Err(Failure::Usage("neither the command nor the config has a prompt or an image; give one".into()));
    }
    request.messages.push(turn);
    Ok(request)
}
