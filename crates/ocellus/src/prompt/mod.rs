//! From messages to token ids, their positions, and the tiles whose embeddings go among them.

mod media;
mod render;

use std::sync::Arc;

use ocellus_models::{Tile, Vision};
use ocellus_shaders::Cursor;

use crate::model::Loaded;
use crate::text::Shield;
use crate::{Error, Message, Options, Part};
use media::Expansion;

#[derive(Default)]
pub struct Prompt {
    pub token_ids: Vec<u32>,
    /// The tiles of all images and videos, in order.
    pub tiles: Arc<[PlacedTile]>,
    pub notes: Vec<String>,
    /// The rotary positions of the first tokens: as far as the last grid of embeddings.
    positions: Vec<[u32; 3]>,
    /// The position of the token after those.
    next_position: u32,
}

#[derive(PartialEq)]
pub struct PlacedTile {
    /// The places among the tokens that its embeddings take, in order.
    pub places: Vec<usize>,
    pub tile: Tile,
}

impl Prompt {
    pub fn of_tokens(token_ids: Vec<u32>) -> Self {
        Self { token_ids, ..Self::default() }
    }

    pub fn build(model: &Loaded, messages: &[Message], options: &Options) -> Result<Self, Error> {
        let parts = || messages.iter().flat_map(|message| &message.parts);
        let media: Vec<&Part> = parts().filter(|part| part.as_text().is_none()).collect();
        let (tokenizer, vision) = (&model.tokenizer, model.network.vision.as_ref());
        if vision.is_none() && !media.is_empty() {
            return Err(Error::NoVision { model: model.name.clone() });
        }
        if messages.is_empty() || messages.iter().any(|message| message.parts.is_empty()) {
            return Err(Error::InvalidRequest(
                "the request has no messages, or an empty one; give each some text or an image".into(),
            ));
        }

        let markers = vision.into_iter().flat_map(|vision| vision.preprocessor.markup().markers).copied();
        let shield = Shield::new(tokenizer.control_tokens().chain(markers), parts().filter_map(Part::as_text))?;
        let mut expansion = Expansion::of(model, || render::render(model, messages, &shield), &media, options)?;

        // A tokenizer trusts its template to write every control token. A processor adds its own unless BOS is there.
        let has_bos = tokenizer.named("bos_token").is_some_and(|bos| expansion.text.starts_with(bos));
        let framed = model.template.is_none() || (vision.is_some() && !has_bos);
        let mut prompt = Self::of_tokens(tokenizer.encode(&expansion.text, &shield, framed)?);
        prompt.check_against(model)?;
        prompt.notes = std::mem::take(&mut expansion.notes);
        if let Some(vision) = vision {
            prompt.place(model, vision, expansion)?;
        }
        Ok(prompt)
    }

    /// The cursor of a token of the prompt or of an answer to it.
    pub fn cursor(&self, sequence: usize, index: usize, token: u32) -> Cursor {
        let counted = || [self.next_position + (index - self.positions.len()) as u32; 3];
        let position = self.positions.get(index).copied().unwrap_or_else(counted);
        Cursor { token, position, sequence: sequence as u32, index: index as u32 }
    }

    /// Gives each tile its placeholders' places, and each grid its positions.
    fn place(&mut self, model: &Loaded, vision: &Vision, expansion: Expansion) -> Result<(), Error> {
        let markup = vision.preprocessor.markup();
        let placeholders: Vec<&str> = [markup.image].into_iter().chain(markup.video).collect();
        let ids: Vec<u32> = placeholders.iter().filter_map(|text| model.tokenizer.id(text)).collect();
        let places: Vec<usize> = (0..self.token_ids.len()).filter(|&at| ids.contains(&self.token_ids[at])).collect();
        if places.len() != expansion.tokens {
            let cause = format!("{} is not one of its added tokens", placeholders.join(" or "));
            return Err(Error::invalid_file("tokenizer.json", cause));
        }
        let (mut rest, mut tiles) = (&places[..], Vec::new());
        for item in expansion.items {
            if let Some(grid) = item.grid {
                self.position_grid(rest[0], grid);
            }
            for tile in item.tiles {
                let (own, later) = rest.split_at(vision.tower.tokens(&tile));
                tiles.push(PlacedTile { places: own.to_vec(), tile });
                rest = later;
            }
        }
        self.tiles = tiles.into();
        Ok(())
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
