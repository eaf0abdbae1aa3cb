//! From messages to token ids and the tiles whose embeddings go among them.

use std::sync::Arc;

use ocellus_media::Image;
use ocellus_models::{ImageOptions, Vision};
use serde_json::{Value, json};

use crate::model::Loaded;
use crate::text::Shield;
use crate::{Error, Message, Options, Part, Role};

#[derive(Default)]
pub struct Prompt {
    pub token_ids: Vec<u32>,
    /// The tiles of all images, in order.
    pub tiles: Arc<[Tile]>,
}

#[derive(PartialEq)]
pub struct Tile {
    /// The places among the tokens that its embeddings take, in order.
    pub places: Vec<usize>,
    pub image: Image,
}

impl Prompt {
    pub fn build(model: &Loaded, messages: &[Message], options: &Options) -> Result<Self, Error> {
        let parts = || messages.iter().flat_map(|message| &message.parts);
        let images: Vec<&Image> =
            parts().filter_map(|part| if let Part::Image(image) = part { Some(image) } else { None }).collect();
        let (tokenizer, vision) = (&model.tokenizer, model.network.vision.as_deref());
        if vision.is_none() && !images.is_empty() {
            return Err(Error::NoVision { model: model.name.clone() });
        }
        if messages.is_empty() || messages.iter().any(|message| message.parts.is_empty()) {
            return Err(Error::InvalidRequest(
                "the request has no messages, or an empty one; give each some text or an image".into(),
            ));
        }

        let shield = Shield::new(
            tokenizer.control_tokens().chain(vision.into_iter().flat_map(Vision::markers).copied()),
            parts().filter_map(text_of),
        )?;
        let (mut text, mut tiles) = (render(model, messages, &shield)?, Vec::new());
        if let Some(vision) = vision {
            (text, tiles) = expand_images(model, vision, &text, &images, options)?;
        }

        // A tokenizer trusts its template to write every control token. A processor adds its own unless BOS is there.
        let has_bos = tokenizer.named("bos_token").is_some_and(|bos| text.starts_with(bos));
        let token_ids = tokenizer.encode(&text, &shield, model.template.is_none() || (vision.is_some() && !has_bos))?;
        let mut prompt = Self { token_ids, ..Self::default() };
        if let Some(vision) = vision {
            let placeholder = tokenizer.id(vision.placeholder());
            let mut places = (0..prompt.token_ids.len()).filter(|&place| Some(prompt.token_ids[place]) == placeholder);
            if places.clone().count() != text.matches(vision.placeholder()).count() {
                return Err(Error::invalid_file(
                    "tokenizer.json",
                    format!("{} is not one of its added tokens", vision.placeholder()),
                ));
            }
            let place = |image| Tile { places: places.by_ref().take(vision.tokens(&image)).collect(), image };
            prompt.tiles = tiles.into_iter().map(place).collect();
        }
        prompt.check_against(model)?;
        Ok(prompt)
    }

    fn check_against(&self, model: &Loaded) -> Result<(), Error> {
        let (tokens, context, vocabulary) =
            (self.token_ids.len(), model.network.decoder.context(&model.device), model.network.decoder.vocabulary());
        if tokens == 0 {
            return Err(Error::InvalidRequest("the prompt has no tokens; give some text".into()));
        }
        if tokens >= context {
            return Err(Error::PromptTooLong { tokens, context });
        }
        match self.token_ids.iter().find(|&&id| id as usize >= vocabulary) {
            Some(id) => Err(Error::invalid_file(
                "tokenizer.json",
                format!("it gives the id {id}, and the model has {vocabulary} tokens"),
            )),
            None => Ok(()),
        }
    }
}

/// Replaces each placeholder in `text` with what its image becomes, and returns the tiles too.
fn expand_images(
    model: &Loaded,
    vision: &dyn Vision,
    text: &str,
    images: &[&Image],
    options: &Options,
) -> Result<(String, Vec<Image>), Error> {
    let between: Vec<&str> = text.split(vision.placeholder()).collect();
    if between.len() != images.len() + 1 {
        return Err(Error::Template(format!("it placed {} of {} images", between.len() - 1, images.len())));
    }
    let mut settings = ImageOptions::default();
    (settings.max_tokens, settings.splitting) = (options.max_image_tokens, options.image_splitting);
    (settings.min_pixels, settings.max_pixels) = (options.min_pixels, options.max_pixels);
    let (mut expanded, mut tiles, mut tokens) = (between[0].to_owned(), Vec::new(), 0);
    for (image, after) in images.iter().zip(&between[1..]) {
        let prepared = vision.prepare(image, settings)?;
        expanded.extend([&prepared.prompt, *after]);
        tokens += prepared.tiles.iter().map(|tile| vision.tokens(tile)).sum::<usize>();
        // Tiles past the context's length are doomed with the prompt, and could fill the memory before that.
        if tokens < model.network.decoder.context(&model.device) {
            tiles.extend(prepared.tiles);
        }
    }
    Ok((expanded, tiles))
}

fn text_of(part: &Part) -> Option<&str> {
    if let Part::Text(text) = part { Some(text) } else { None }
}

/// A vision model's template takes a message's content as a list of parts, and a text model's as one string.
fn render(model: &Loaded, messages: &[Message], shield: &Shield) -> Result<String, Error> {
    let joined = |message: &Message| shield.cover(&message.parts.iter().filter_map(text_of).collect::<String>());
    let listed = |message: &Message| -> Value {
        let part = |part| {
            text_of(part)
                .map_or_else(|| json!({"type": "image"}), |text| json!({"type": "text", "text": shield.cover(text)}))
        };
        message.parts.iter().map(part).collect()
    };
    match (&model.template, messages) {
        (Some(template), _) => {
            let content =
                |message| if model.network.vision.is_some() { listed(message) } else { joined(message).into() };
            let messages = messages.iter().map(|message| json!({"role": message.role, "content": content(message)}));
            template.render(messages.collect(), model.tokenizer.named_tokens())
        }
        (None, [only]) if only.role == Role::User && only.parts.iter().all(|part| text_of(part).is_some()) => {
            Ok(joined(only))
        }
        (None, _) => Err(Error::InvalidRequest(format!(
            "{} has no chat template, so it can only continue one piece of text; use an instruction-tuned model for a system prompt, images or several turns",
            model.name
        ))),
    }
}
