//! From messages to token ids, their positions, and the media whose embeddings go among them.

mod length;
mod media;
mod render;
mod source;

use std::sync::Arc;

use ocellus_models::{Adaptation, Input, Markup, Sound, Tile};
use ocellus_shaders::Cursor;

use crate::findings::Reading;
use crate::model::Loaded;
use crate::text::Shield;
use crate::{Error, Message, Options, Part};
use media::Expansion;
pub use media::{check_input, image_options};
pub use source::Source;

#[derive(Default)]
pub struct Prompt {
    /// What the decoder continues.
    pub token_ids: Vec<u32>,
    /// What an encoder-decoder answers. Its picture is not among the media below.
    pub source: Option<Source>,
    pub reading: Reading,
    /// The tiles of all images and videos, and the recordings, in order.
    pub media: Arc<[Placed]>,
    /// The decoder's adapter that they call for.
    pub adapter: Option<usize>,
    /// Their places have the id 0, and are reported as negative numbers.
    numbers_media: bool,
    pub notes: Vec<String>,
    /// The rotary positions of the first tokens: as far as the last grid of embeddings.
    positions: Vec<[u32; 3]>,
    /// The position of the token after those.
    next_position: u32,
}

#[derive(PartialEq)]
pub struct Placed {
    /// The places among the tokens that its embeddings take, in order.
    pub places: Vec<usize>,
    pub media: Media,
}

/// What a tower encodes at a time.
#[derive(PartialEq)]
pub enum Media {
    Tile(Tile),
    Sound(Sound),
}

impl Prompt {
    pub fn of_tokens(token_ids: Vec<u32>) -> Self {
        Self { token_ids, ..Self::default() }
    }

    pub fn build(model: &Loaded, messages: &[Message], options: &Options) -> Result<Self, Error> {
        model.limits.check_options(&options.over(&model.defaults.options))?;
        model.limits.check_messages(messages)?;
        Self::assemble(model, messages, options).map_err(|error| length::blame_limit(model, error))
    }

    fn assemble(model: &Loaded, messages: &[Message], options: &Options) -> Result<Self, Error> {
        let parts = || messages.iter().flat_map(|message| &message.parts);
        let media: Vec<&Part> = parts().filter(|part| part.as_text().is_none()).collect();
        media.iter().try_for_each(|part| check_input(model, part.input()))?;
        if messages.is_empty() || messages.iter().any(|message| message.parts.is_empty()) {
            return Err(Error::InvalidRequest(
                "the request has no messages, or an empty one; give each some text or an image".into(),
            ));
        }
        length::check_text(model, messages)?;
        if model.network.decoder.has_encoder() {
            let prompt = Self::build_source(model, messages, options)?;
            let (tokens, context) = (prompt.asked().len(), model.context());
            return if tokens > context { Err(Error::SourceTooLong { tokens, context }) } else { Ok(prompt) };
        }

        let (tokenizer, markup) = (&model.tokenizer, model.network.markup.as_ref());
        let shield = render::shield(model, messages, options)?;
        let text = render::render(model, messages, &shield, options)?;
        let Some(markup) = markup else {
            // A tokenizer trusts its template to write every control token.
            let prompt = Self::of_tokens(tokenizer.encode(&text, &shield, model.template.is_none())?);
            return prompt.check_against(model).map(|()| prompt);
        };

        let mut expansion = Expansion::of(model, markup, &text, &media, options)?;
        let (token_ids, places) = tokenize(model, markup, &expansion.text, &shield)?;
        let mut prompt = Self {
            numbers_media: markup.cuts_text,
            reading: Reading::of_media(model, &media),
            notes: std::mem::take(&mut expansion.notes),
            ..Self::of_tokens(token_ids)
        };
        prompt.check_against(model).map_err(|error| expansion.explain(length::blame_limit(model, error)))?;
        if places.len() != expansion.tokens {
            let placeholders: Vec<&str> = markup.placeholders.iter().map(|(_, text)| text.as_str()).collect();
            let cause = format!("{} is not one of its added tokens", placeholders.join(" or "));
            return Err(Error::invalid_file("tokenizer.json", cause));
        }
        prompt.place(&places, expansion);
        let has = |audio: bool| media.iter().any(|part| (part.input() == Input::Audio) == audio);
        match model.network.adaptation(has(false), has(true)) {
            Adaptation::None => {}
            Adaptation::Adapter(number) => prompt.adapter = Some(number),
            Adaptation::Missing(folder) => prompt.notes.push(format!(
                "no adapter was found in {folder}/, so this runs on the base weights, which understand such input poorly; if the hub has one, load the model once while online, with this input among its inputs"
            )),
        }
        Ok(prompt)
    }

    /// The tokens of what was asked: the source, if there is one.
    pub fn asked(&self) -> &[u32] {
        self.source.as_ref().map_or(&self.token_ids, |source| &source.token_ids)
    }

    /// The ids as the reference's processor gives them.
    pub fn reported_ids(&self) -> Vec<i64> {
        let mut ids: Vec<i64> = self.asked().iter().copied().map(i64::from).collect();
        for (number, placed) in (1..).zip(self.media.iter()).filter(|_| self.numbers_media) {
            placed.places.iter().for_each(|&place| ids[place] = -number);
        }
        ids
    }

    /// The cursor of a token of the prompt or of an answer to it.
    pub fn cursor(&self, sequence: usize, index: usize, token: u32) -> Cursor {
        let counted = || [self.next_position + (index - self.positions.len()) as u32; 3];
        let position = self.positions.get(index).copied().unwrap_or_else(counted);
        Cursor { token, position, sequence: sequence as u32, index: index as u32 }
    }

    /// Gives each piece of media its placeholders' places, and each grid its positions.
    fn place(&mut self, mut places: &[usize], expansion: Expansion) {
        let mut placed = Vec::new();
        for item in expansion.items {
            if let Some(grid) = item.grid {
                self.position_grid(places[0], grid);
            }
            for media in item.pieces {
                let (own, later) = places.split_at(item.tokens_per_piece);
                placed.push(Placed { places: own.to_vec(), media });
                places = later;
            }
        }
        self.media = placed.into();
    }

    /// A grid's three axes all count from where the text has come to, and the text resumes after the largest.
    fn position_grid(&mut self, first: usize, grid: [usize; 3]) {
        let start = self.next_position + (first - self.positions.len()) as u32;
        self.positions.extend((self.next_position..start).map(|position| [position; 3]));
        let [steps, rows, columns] = grid.map(|length| length as u32);
        let offsets = (0..steps * rows * columns).map(|at| [at / (rows * columns), at / columns % rows, at % columns]);
        self.positions.extend(offsets.map(|offsets| offsets.map(|offset| start + offset)));
        self.next_position = start + steps.max(rows).max(columns);
    }

    fn check_against(&self, model: &Loaded) -> Result<(), Error> {
        let (tokens, context) = (self.token_ids.len(), model.context());
        if tokens == 0 {
            return Err(Error::InvalidRequest("the prompt has no tokens; give some text".into()));
        }
        if tokens >= context {
            return Err(Error::PromptTooLong { tokens, context });
        }
        check_vocabulary(model, &self.token_ids)
    }
}

fn check_vocabulary(model: &Loaded, token_ids: &[u32]) -> Result<(), Error> {
    let vocabulary = model.network.decoder.vocabulary();
    let Some(id) = token_ids.iter().find(|&&id| id as usize >= vocabulary) else { return Ok(()) };
    Err(Error::invalid_file("tokenizer.json", format!("it gives the id {id}, and the model has {vocabulary} tokens")))
}

/// The ids of a prompt with media, and the places of its placeholders.
fn tokenize(model: &Loaded, markup: &Markup, text: &str, shield: &Shield) -> Result<(Vec<u32>, Vec<usize>), Error> {
    let tokenizer = &model.tokenizer;
    if let Some(placeholder) = markup.placeholder(Input::Image).filter(|_| markup.cuts_text) {
        let (mut ids, mut places) = (Vec::new(), Vec::new());
        for (index, piece) in text.split(placeholder).enumerate() {
            if index > 0 {
                places.push(ids.len());
                ids.push(0);
            }
            if index == 0 || !piece.is_empty() {
                ids.extend(tokenizer.encode(piece, shield, true)?);
            }
        }
        return Ok((ids, places));
    }
    // A processor adds its tokenizer's own control tokens unless BOS is there.
    let has_bos = tokenizer.named("bos_token").is_some_and(|bos| text.starts_with(bos));
    let ids = tokenizer.encode(text, shield, model.template.is_none() || !has_bos)?;
    let placeholders: Vec<u32> = markup.placeholders.iter().filter_map(|(_, text)| tokenizer.id(text)).collect();
    let places = (0..ids.len()).filter(|&at| placeholders.contains(&ids[at])).collect();
    Ok((ids, places))
}
