//! The prompt of an encoder-decoder: a source for the encoder, and one token to start the decoder.

use std::sync::Arc;

use ocellus_media::Image;
use ocellus_models::{Boxes, Input, Tile};
use ocellus_tasks::Question;

use super::media::image_options;
use super::render::placeholders;
use super::{Prompt, check_vocabulary};
use crate::findings::Reading;
use crate::model::Loaded;
use crate::{Error, Message, Options, Part, Role};

/// What the encoder reads.
#[derive(Clone, Default, PartialEq)]
pub struct Source {
    /// As transformers' `input_ids`: a placeholder for each of the picture's embeddings, and then the text's tokens.
    pub token_ids: Vec<u32>,
    /// How many placeholders there are.
    pub placeholders: usize,
    pub picture: Option<Arc<Tile>>,
}

impl Prompt {
    /// `start` is the decoder's first token.
    pub fn of_source(source: Source, start: u32) -> Self {
        Self { source: Some(source), ..Self::of_tokens(vec![start]) }
    }

    /// The messages have only kinds of input that the model takes.
    pub(super) fn build_source(model: &Loaded, messages: &[Message], options: &Options) -> Result<Self, Error> {
        let refuse = |what: &str| Error::InvalidRequest(format!("{} {what}", model.name));
        if messages.iter().any(|message| message.role == Role::System) {
            return Err(refuse("takes no system prompt; leave it out"));
        }
        let [Message { role: Role::User, parts }] = messages else {
            return Err(refuse("holds no conversation, and takes no second turn; send one user message on its own"));
        };
        let text: String = parts.iter().filter_map(Part::as_text).collect();
        let images: Vec<&Image> =
            parts.iter().filter_map(|part| if let Part::Image(image) = part { Some(image) } else { None }).collect();

        let (mut source, reading) = match (model.boxes == Some(Boxes::Tasks), &images[..]) {
            (false, _) if text.is_empty() => return Err(refuse("was given an empty text; give it some")),
            (false, _) => (Source::default(), Reading::AsText),
            (true, [image]) => {
                let question = Question::read(&text, options.region, (image.width(), image.height()))?;
                (Source::of_picture(model, image, options)?, Reading::ByTask(question))
            }
            (true, []) => return Err(refuse("answers only about a picture; give it one image")),
            (true, _) => return Err(refuse("takes one image at a time; ask about each in a request of its own")),
        };
        let (text, notes) = match &reading {
            Reading::ByTask(question) => (&question.text, question.notes.clone()),
            _ => (&text, Vec::new()),
        };

        let (tokenizer, decoder) = (&model.tokenizer, &model.network.decoder);
        let frame = |name: &str, usual: &str| token(model, tokenizer.named(name).unwrap_or(usual));
        let text = match options.allow_control_tokens {
            Some(true) => tokenizer.encode_trusted(text, placeholders(model))?,
            _ => tokenizer.encode_text(text)?,
        };
        let tokens = [vec![frame("bos_token", "<s>")?], text, vec![frame("eos_token", "</s>")?]];
        check_vocabulary(model, &tokens.concat())?;
        source.token_ids.extend(tokens.concat());
        let (tokens, context) = (source.token_ids.len(), decoder.context(&model.device));
        if tokens > context {
            return Err(Error::SourceTooLong { tokens, context });
        }

        // Planning checks that the model has this token.
        let start = options.decoder_start_token_id.or(model.defaults.options.decoder_start_token_id);
        let start =
            start.ok_or_else(|| Error::invalid_file(model.defaults.file, "it has no decoder_start_token_id"))?;
        Ok(Self { notes, reading, ..Self::of_source(source, start) })
    }
}

impl Source {
    fn of_picture(model: &Loaded, image: &Image, options: &Options) -> Result<Self, Error> {
        let placeholder = model.network.markup.as_ref().and_then(|markup| markup.placeholder(Input::Image));
        let (vision, placeholder) =
            model.network.vision.as_ref().zip(placeholder).ok_or(Error::InputNotLoaded(Input::Image))?;
        let settings = image_options(options, model.network.decoder.context(&model.device));
        let mut prepared = vision.preprocessor.prepare(image, settings)?;
        // mlx-vlm's conversions have the usual name at the id of another token.
        let placeholder = model.tokenizer.id("<florence_image>").map_or_else(|| token(model, placeholder), Ok)?;
        Ok(Self {
            token_ids: vec![placeholder; prepared.tokens_per_tile],
            placeholders: prepared.tokens_per_tile,
            picture: prepared.tiles.pop().map(Arc::new),
        })
    }

    /// The tokens after the placeholders.
    pub fn text(&self) -> &[u32] {
        &self.token_ids[self.placeholders..]
    }
}

fn token(model: &Loaded, text: &str) -> Result<u32, Error> {
    model.tokenizer.id(text).ok_or_else(|| Error::invalid_file("tokenizer.json", format!("it lacks the token {text}")))
}
