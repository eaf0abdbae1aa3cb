//! What families that see have in common: the seam to the generation loop, the tower and the image settings.

mod processor;
mod tower;
mod vit;

use ocellus_media::{Image, Video};

use crate::ModelError;
pub(crate) use processor::{PixelSettings, read_processor};
pub use tower::Tower;
pub(crate) use tower::{Patching, Projection, TowerParts};

/// The longest side that a limit on pixels may ask for.
pub(crate) const MAX_EDGE: usize = 4096;

/// Settings that change what an image or a video costs.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct ImageOptions {
    /// The most embeddings that one image, or one step of a video, may become.
    pub max_tokens: Option<usize>,
    /// Whether to cut images into tiles, in place of the checkpoint's setting.
    pub splitting: Option<bool>,
    /// The least area that an image is scaled to.
    pub min_pixels: Option<usize>,
    /// The largest area that an image is scaled to.
    pub max_pixels: Option<usize>,
    /// How many frames to take from each second of a video.
    pub fps: Option<f64>,
    /// How many frames to take from a video, in place of `fps`.
    pub frames: Option<usize>,
    /// The model's context. What cannot fit in it is refused before it is decoded or enlarged.
    pub context: Option<usize>,
}

impl ImageOptions {
    /// Moves the length that an image's longer edge is scaled to, as far as the limits on its area need.
    pub(crate) fn edge_within_pixel_limits(&self, image: &Image, edge: usize) -> usize {
        let (long, short) = (image.width().max(image.height()), image.width().min(image.height()));
        let edge_for = |pixels: usize| (pixels as f64 * long as f64 / short as f64).sqrt().max(1.0);
        let least = self.min_pixels.map_or(0, |pixels| MAX_EDGE.min(edge_for(pixels).ceil() as usize));
        edge.max(least).min(self.max_pixels.map_or(usize::MAX, |pixels| edge_for(pixels) as usize))
    }
}

/// What a tower encodes at a time: one picture, or the frames of one step of a video. All have one size.
#[derive(Clone, Debug, PartialEq)]
pub struct Tile(pub Vec<Image>);

impl From<Image> for Tile {
    fn from(image: Image) -> Self {
        Self(vec![image])
    }
}

/// An image or a video, resized and cut as the tower wants it.
pub struct Prepared {
    /// The text that replaces its placeholder. It repeats the placeholder once for each embedding.
    pub prompt: String,
    /// In the order of the embeddings.
    pub tiles: Vec<Tile>,
    /// The steps, rows and columns of embeddings, in a family that gives them positions on three axes.
    pub grid: Option<[usize; 3]>,
}

/// The text that a family has for media in a prompt.
#[derive(Clone, Copy)]
pub struct Markup {
    /// The token that the chat template writes for an image, and whose places the embeddings take.
    pub image: &'static str,
    /// The same for a video, if the family takes any.
    pub video: Option<&'static str>,
    /// Every token that stands for or around media, or the text that a series of them begins with. Users cannot type
    /// them, whether or not the tokenizer marks them as special.
    pub markers: &'static [&'static str],
    /// The template takes a message without media as one string, where otherwise it wants a list of parts.
    pub takes_strings: bool,
}

/// A family's rules for images and videos.
pub trait Preprocessor: Send + Sync {
    /// How they are written in a prompt.
    fn markup(&self) -> Markup;

    /// The width and height of a typical tile.
    fn tile_size(&self) -> [usize; 2];

    /// Whether it can cut an image into several tiles.
    fn splits(&self) -> bool {
        false
    }

    /// Resizes and cuts an image.
    fn prepare(&self, image: &Image, options: ImageOptions) -> Result<Prepared, ModelError>;

    /// Samples and resizes a video's frames.
    fn prepare_video(&self, _: &Video, _: ImageOptions) -> Result<Prepared, ModelError> {
        Err(ModelError::NoVideo)
    }
}

/// A model's eyes.
pub struct Vision {
    /// From media to tiles and text.
    pub preprocessor: Box<dyn Preprocessor>,
    /// From a tile to the decoder's embeddings.
    pub tower: Tower,
}
