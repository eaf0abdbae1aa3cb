//! `ocellus run`: one user turn, and its answer.

use std::path::{Path, PathBuf};

use clap::Args;
use ocellus::{Answer, Event, FinishReason, Generation, Image, Message, Options, Request};

use crate::failure::Failure;
use crate::model::ModelArguments;
use crate::progress::Progress;
use crate::terminal;

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct Arguments {
    /// The question or instruction; it follows the images
    #[arg(required_unless_present = "image")]
    prompt: Option<String>,
    /// An image file; repeat the flag for several
    #[arg(long, value_name = "FILE")]
    image: Vec<PathBuf>,
    /// A system prompt
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    system: Option<String>,
    /// Print one JSON object with the answer, its tokens and timings
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    model: ModelArguments,
    #[command(flatten)]
    options: OptionArguments,
}

#[derive(Args)]
#[command(next_help_heading = "Generation (what is not given comes from the checkpoint)")]
struct OptionArguments {
    /// The longest answer, in tokens
    #[arg(long, value_name = "N")]
    max_new_tokens: Option<usize>,
    /// 0 takes the likeliest token; a positive value samples
    #[arg(long, value_name = "T")]
    temperature: Option<f32>,
    /// Sample among the K likeliest tokens; 0 keeps all
    #[arg(long, value_name = "K")]
    top_k: Option<u32>,
    /// Sample among the likeliest tokens whose probabilities reach P
    #[arg(long, value_name = "P")]
    top_p: Option<f32>,
    /// Repeat a sampled answer
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Report each token's log probability
    #[arg(long)]
    logprobs: bool,
    /// With --logprobs, also report the N likeliest tokens at each step
    #[arg(long, value_name = "N")]
    top_logprobs: Option<usize>,
    /// The most tokens that one image may become
    #[arg(long, value_name = "N")]
    max_image_tokens: Option<usize>,
    /// Give each image one tile: much faster, with less detail
    #[arg(long)]
    no_image_splitting: bool,
}

impl OptionArguments {
    fn options(&self) -> Options {
        let mut options = Options::default();
        options.max_new_tokens = self.max_new_tokens;
        options.temperature = self.temperature;
        options.top_k = self.top_k;
        options.top_p = self.top_p;
        options.seed = self.seed;
        options.logprobs = self.logprobs;
        options.top_logprobs = self.top_logprobs;
        options.max_image_tokens = self.max_image_tokens;
        options.image_splitting = self.no_image_splitting.then_some(false);
        options
    }
}

pub async fn run(arguments: Arguments) -> Result<(), Failure> {
    let request = request(&arguments)?;
    let model = arguments.model.load().await?;
    let progress = Progress::default();
    let outcome = follow(model.generate(request), &progress, arguments.json, || arguments.model.announce(&model)).await;
    progress.clear();
    outcome
}

/// Built before the model loads, so that a bad file or value is refused at once.
fn request(arguments: &Arguments) -> Result<Request, Failure> {
    let options = arguments.options.options();
    options.validate()?;
    let mut turn = Message::user();
    for path in &arguments.image {
        turn = turn.image(read_image(path)?);
    }
    if let Some(prompt) = &arguments.prompt {
        turn = turn.text(prompt);
    }
    let system = arguments.system.as_ref().map(|text| Message::system().text(text));
    let mut request = Request::new(system.into_iter().chain([turn]));
    request.options = options;
    Ok(request)
}

fn read_image(path: &Path) -> Result<Image, Failure> {
    let failure = |cause: String| Failure::Other(format!("cannot read the image {}: {cause}", path.display()));
    let bytes = std::fs::read(path).map_err(|error| failure(format!("{error}; check the path")))?;
    Image::decode(&bytes).map_err(|error| failure(error.to_string()))
}

/// Shows the events. `started` is called once the request is accepted.
async fn follow(
    mut generation: Generation,
    progress: &Progress,
    json: bool,
    started: impl FnOnce(),
) -> Result<(), Failure> {
    let mut started = Some(started);
    while let Some(event) = generation.next_event().await? {
        if let Some(started) = started.take() {
            started();
        }
        if !matches!(event, Event::Progress { .. }) {
            progress.clear();
        }
        match event {
            Event::Progress { stage, done, total } => progress.working(stage, done, total),
            Event::Note(note) => terminal::note(&format!("note: {note}")),
            Event::Text(piece) if !json => terminal::print(&piece)?,
            Event::Done(answer) if json => terminal::print_json(&answer)?,
            Event::Done(answer) => conclude(&answer)?,
            _ => {}
        }
    }
    Ok(())
}

/// Ends a streamed answer. Standard output holds only the text, so log probabilities go with the notes.
fn conclude(answer: &Answer) -> Result<(), Failure> {
    terminal::print("\n")?;
    for step in answer.logprobs.iter().flatten() {
        let top: Vec<String> = step.top.iter().map(|each| format!("{:?} {:.3}", each.token, each.logprob)).collect();
        terminal::note(
            format!("{:>9.4}  {:<20}  {}", step.chosen.logprob, format!("{:?}", step.chosen.token), top.join(", "))
                .trim_end(),
        );
    }
    if answer.finish_reason == FinishReason::Length {
        terminal::note(&format!(
            "note: the answer was cut off after token {}, by --max-new-tokens or the model's own limit",
            answer.token_ids.len()
        ));
    }
    Ok(())
}
