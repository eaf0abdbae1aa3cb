//! Replacing each placeholder in a rendered prompt with what its image or video becomes.

use ocellus_models::{ImageOptions, ModelError, Prepared};

use crate::model::Loaded;
use crate::{Error, Options, Part};

/// An image of more tokens takes tens of seconds on a laptop.
const SLOW_TOKENS: usize = 1024;

#[derive(Default)]
pub struct Expansion {
    pub text: String,
    /// Each image and video, if they fit in the context.
    pub items: Vec<Prepared>,
    /// How many embeddings they become.
    pub tokens: usize,
    pub notes: Vec<String>,
}

impl Expansion {
    pub fn of(
        model: &Loaded,
        render: impl FnOnce() -> Result<String, Error>,
        media: &[&Part],
        options: &Options,
    ) -> Result<Self, Error> {
        let Some(vision) = &model.network.vision else { return Ok(Self { text: render()?, ..Self::default() }) };
        let (markup, context) = (vision.preprocessor.markup(), model.network.decoder.context(&model.device));
        let videos = media.iter().filter(|part| matches!(part, Part::Video(_))).count();
        if videos > 0 && markup.video.is_none() {
            return Err(ModelError::NoVideo.into());
        }
        let text = render()?;
        for (kind, placeholder, count) in
            [("images", Some(markup.image), media.len() - videos), ("videos", markup.video, videos)]
        {
            let placed = placeholder.map_or(0, |placeholder| text.matches(placeholder).count());
            if placed != count {
                return Err(Error::Template(format!("it placed {placed} of {count} {kind}")));
            }
        }

        let (mut expansion, mut rest, settings) = (Self::default(), &text[..], image_options(options, context));
        for part in media {
            let (placeholder, prepared) = match part {
                Part::Video(video) => (markup.video, vision.preprocessor.prepare_video(video, settings)?),
                Part::Image(image) => (Some(markup.image), vision.preprocessor.prepare(image, settings)?),
                Part::Text(_) => continue,
            };
            let (before, after) = placeholder
                .and_then(|placeholder| rest.split_once(placeholder))
                .ok_or_else(|| Error::Template("it changed the order of the images and videos".into()))?;
            expansion.text.extend([before, &prepared.prompt]);
            rest = after;

            let tokens = prepared.tiles.iter().map(|tile| vision.tower.tokens(tile)).sum();
            expansion.notes.extend((tokens > SLOW_TOKENS).then(|| slow_note(part, tokens)));
            expansion.tokens += tokens;
            // Tiles past the context's length are doomed with the prompt, and could fill the memory before that.
            if expansion.tokens < context {
                expansion.items.push(prepared);
            }
        }
        expansion.text += rest;
        Ok(expansion)
    }
}

fn image_options(options: &Options, context: usize) -> ImageOptions {
    let mut settings = ImageOptions::default();
    (settings.max_tokens, settings.splitting) = (options.max_image_tokens, options.image_splitting);
    (settings.min_pixels, settings.max_pixels) = (options.min_pixels, options.max_pixels);
    (settings.fps, settings.frames, settings.context) = (options.fps, options.num_frames, Some(context));
    settings
}

fn slow_note(part: &Part, tokens: usize) -> String {
    let (what, also) =
        if matches!(part, Part::Video(_)) { ("a video", ", and so do fewer frames") } else { ("an image", "") };
    format!(
        "{what} became {tokens} tokens, which will be slow; --max-image-tokens (max_image_tokens in code) lowers that{also}"
    )
}
