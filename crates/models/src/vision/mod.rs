//! What families that see have in common: the seam to the generation loop, the tower and the image settings.

mod backbone;
mod crop_grid;
mod crops;
mod frames;
mod positions;
mod processor;
mod tower;
mod vit;

use ocellus_media::{Image, Video};

use crate::{Adaptation, ModelError, Tower};
pub(crate) use backbone::{BackboneConfig, layers_before};
pub(crate) use crop_grid::{CropGrid, check_order};
pub(crate) use crops::{Backbone, CropSettings, CropTower};
pub(crate) use frames::{FrameRate, FrameSampling};
pub(crate) use positions::positions_by_patch;
pub(crate) use processor::{PROCESSOR, PixelSettings, read_processor};
pub(crate) use tower::{LARGEST_PIECE, PatchTower, Patching, Positions, Projection, TowerParts, averaging, project};
pub(crate) use vit::TileAttention;

/// The longest side that a limit on pixels may ask for.
pub(crate) const MAX_EDGE: usize = 4096;

/// Settings that change what an image or a video costs.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct ImageOptions {
    /// The most embeddings that one image, or one step of a video, may become.
    pub max_tokens: Option<usize>,
    /// The embeddings that an image or a frame is scaled to fill, in place of the checkpoint's setting.
    pub budget: Option<usize>,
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
    /// Refuses so many `steps` of embeddings, `tokens` in all, if they would fill the context.
    pub(crate) fn check_fits(&self, tokens: f64, steps: usize) -> Result<(), ModelError> {
        match self.context.filter(|&context| tokens >= context as f64) {
            Some(context) => Err(ModelError::MediaTooLong { tokens: tokens as u64, context, steps }),
            None => Ok(()),
        }
    }

    /// The `layout` with the most crops, of up to `own`, whose `cost` is within the limit, or else that with one.
    pub(crate) fn affordable<T>(&self, own: usize, layout: impl Fn(usize) -> T, cost: impl Fn(&T) -> usize) -> T {
        let most = if self.splitting == Some(false) { 1 } else { own };
        let within = |found: &T| self.max_tokens.is_none_or(|limit| cost(found) <= limit);
        (2..=most).rev().map(&layout).find(within).unwrap_or_else(|| layout(1))
    }

    /// Moves the length that an image's longer edge is scaled to, as far as the limits on its area need.
    pub(crate) fn edge_within_pixel_limits(&self, image: &Image, edge: usize) -> usize {
        let (long, short) = (image.width().max(image.height()), image.width().min(image.height()));
        let edge_for = |pixels: usize| (pixels as f64 * long as f64 / short as f64).sqrt().max(1.0);
        let least = self.min_pixels.map_or(0, |pixels| MAX_EDGE.min(edge_for(pixels).ceil() as usize));
        edge.max(least).min(self.max_pixels.map_or(usize::MAX, |pixels| edge_for(pixels) as usize))
    }
}

/// What a tower encodes at a time: one picture, or the frames of one step of a video.
#[derive(Clone, Debug, PartialEq)]
pub struct Tile {
    /// All have one size.
    pub frames: Vec<Image>,
    /// The pixels at the right and at the bottom that the tower is to mask.
    pub padding: [usize; 2],
}

impl From<Image> for Tile {
    fn from(image: Image) -> Self {
        Self { frames: vec![image], padding: [0; 2] }
    }
}

/// An image or a video, resized and cut as the tower wants it.
pub struct Prepared {
    /// The text that replaces its placeholder. It repeats the placeholder once for each embedding.
    pub prompt: String,
    /// In the order of the embeddings.
    pub tiles: Vec<Tile>,
    /// How many embeddings each of them becomes.
    pub tokens_per_tile: usize,
    /// The steps, rows and columns of embeddings, in a family that gives them positions on three axes.
    pub grid: Option<[usize; 3]>,
}

/// A family's rules for images and videos.
pub trait Preprocessor: Send + Sync {
    /// The width and height of a typical tile.
    fn tile_size(&self) -> [usize; 2];

    /// The names of the options for images that mean nothing to it.
    fn ignores(&self) -> &'static [&'static str] {
        &["image_splitting", "max_soft_tokens"]
    }

    /// An estimate of the memory that the tower's activations take, in a family where every image costs the same.
    fn working_bytes(&self) -> u64 {
        0
    }

    /// Resizes and cuts an image.
    fn prepare(&self, image: &Image, options: ImageOptions) -> Result<Prepared, ModelError>;

    /// The frames that [`Self::prepare_video`] takes of a video with so many, at this rate.
    fn sampled_frames(&self, _: usize, _: Option<f64>, _: ImageOptions) -> Result<Vec<usize>, ModelError> {
        Err(ModelError::Unsupported("video in this family".into()))
    }

    /// Samples and resizes a video's frames, in a family whose markup has videos.
    fn prepare_video(&self, _: &Video, _: ImageOptions) -> Result<Prepared, ModelError> {
        Err(ModelError::Unsupported("video in this family".into()))
    }
}

/// A model's eyes.
pub struct Vision {
    /// From media to tiles and text.
    pub preprocessor: Box<dyn Preprocessor>,
    /// From a tile to the decoder's embeddings.
    pub tower: Tower<Tile>,
    /// What the decoder needs for them.
    pub adaptation: Adaptation,
}

impl Vision {
    pub(crate) fn new(preprocessor: impl Preprocessor + 'static, tower: Tower<Tile>) -> Self {
        Self { preprocessor: Box::new(preprocessor), tower, adaptation: Adaptation::None }
    }
}
