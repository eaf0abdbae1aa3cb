//! Replacing each placeholder in a rendered prompt with what its image, video or recording becomes.

use ocellus_models::{Family, ImageOptions, Input, Markup, ModelError, Prepared, Sound};

use super::Media;
use crate::model::Loaded;
use crate::{Error, Options, Part};

/// An image of more tokens takes tens of seconds on a laptop.
const SLOW_TOKENS: usize = 1024;

/// One image, video or recording.
pub struct Item {
    /// What its tower encodes, a call at a time.
    pub pieces: Vec<Media>,
    pub tokens_per_piece: usize,
    pub grid: Option<[usize; 3]>,
}

#[derive(Default)]
pub struct Expansion {
    pub text: String,
    /// All of them, if they fit in the context.
    pub items: Vec<Item>,
    /// How many embeddings they become.
    pub tokens: usize,
    pub notes: Vec<String>,
    /// The seconds and the embeddings of the longest recording.
    longest_sound: (f64, usize),
}

/// Refuses a kind of input that the model lacks, or was not loaded for.
pub fn check_input(model: &Loaded, input: Input) -> Result<(), Error> {
    match (model.could_take(input), model.takes(input)) {
        (false, _) => {
            Err(Error::UnsupportedInput { model: model.name.clone(), input, families: Family::that_take(input) })
        }
        (true, false) => Err(Error::InputNotLoaded(input)),
        (true, true) => Ok(()),
    }
}

impl Expansion {
    /// `text` is the rendered prompt, and `media` its parts other than text, all of kinds that the model takes.
    pub fn of(model: &Loaded, markup: &Markup, text: &str, media: &[&Part], options: &Options) -> Result<Self, Error> {
        let count = |input: Input| media.iter().filter(|part| part.input() == input).count();
        for (input, placeholder) in &markup.placeholders {
            let (placed, count) = (text.matches(placeholder).count(), count(*input));
            if placed != count {
                let kind = if *input == Input::Audio { "recording" } else { input.name() };
                return Err(Error::Template(format!("it placed {placed} of {count} {kind}s")));
            }
        }

        let (network, context) = (&model.network, model.context());
        let (mut expansion, mut rest, settings) = (Self::default(), text, image_options(options, context));
        for part in media {
            // A recording's tokens are counted for free, but pictures would be resized in vain.
            if expansion.tokens >= context && part.input() != Input::Audio {
                return Err(Error::PromptFarTooLong { context });
            }
            let (prompt, item) = match (part, &network.vision, &network.hearing) {
                (Part::Image(image), Some(vision), _) => Item::seen(vision.preprocessor.prepare(image, settings)?),
                (Part::Video(video), Some(vision), _) => {
                    Item::seen(vision.preprocessor.prepare_video(video, settings)?)
                }
                (Part::Audio(audio), _, Some(hearing)) => {
                    let (prompt, tokens_per_piece) = hearing.listening.prepare(audio)?;
                    if tokens_per_piece > expansion.longest_sound.1 {
                        expansion.longest_sound = (audio.seconds(), tokens_per_piece);
                    }
                    let sound = Sound { audio: audio.clone(), beside_images: count(Input::Image) > 0 };
                    (prompt, Item { pieces: vec![Media::Sound(sound)], tokens_per_piece, grid: None })
                }
                _ => return Err(Error::InputNotLoaded(part.input())),
            };
            let (before, after) = markup
                .placeholder(part.input())
                .and_then(|placeholder| rest.split_once(placeholder))
                .ok_or_else(|| Error::Template("it changed the order of the images, videos and recordings".into()))?;
            expansion.text.extend([before, &prompt]);
            rest = after;

            let tokens = item.pieces.len() * item.tokens_per_piece;
            expansion.notes.extend(slow_note(part, tokens).filter(|_| tokens > SLOW_TOKENS));
            expansion.tokens += tokens;
            // Tiles past the context's length are doomed with the prompt, and could fill the memory before that.
            if expansion.tokens < context {
                expansion.items.push(item);
            }
        }
        expansion.text += rest;
        Ok(expansion)
    }

    /// Where a shorter recording would make the prompt fit, with a sixteenth of the context for the answer, says so.
    pub fn explain(&self, error: Error) -> Error {
        let (Error::PromptTooLong { tokens, context }, (seconds, heard)) = (&error, self.longest_sound) else {
            return error;
        };
        let room = (context - context / 16).saturating_sub(tokens.saturating_sub(heard));
        match (seconds * room as f64 / heard.max(1) as f64).floor() {
            limit if limit >= 1.0 => ModelError::AudioTooLong { seconds, limit }.into(),
            _ => error,
        }
    }
}

impl Item {
    fn seen(Prepared { prompt, tiles, tokens_per_tile, grid }: Prepared) -> (String, Self) {
        (prompt, Self { pieces: tiles.into_iter().map(Media::Tile).collect(), tokens_per_piece: tokens_per_tile, grid })
    }
}

pub fn image_options(options: &Options, context: usize) -> ImageOptions {
    let mut settings = ImageOptions::default();
    (settings.max_tokens, settings.splitting) = (options.max_image_tokens, options.image_splitting);
    (settings.min_pixels, settings.max_pixels, settings.budget) =
        (options.min_pixels, options.max_pixels, options.max_soft_tokens);
    (settings.fps, settings.frames, settings.context) = (options.fps, options.num_frames, Some(context));
    settings
}

fn slow_note(part: &Part, tokens: usize) -> Option<String> {
    let (what, also) = match part {
        Part::Image(_) => ("an image", ""),
        Part::Video(_) => ("a video", ", and so do fewer frames"),
        _ => return None,
    };
    Some(format!(
        "{what} became {tokens} tokens, which will be slow; --max-image-tokens (max_image_tokens in code) lowers that{also}"
    ))
}
