//! What a family gives to the generation loop.

use burn::tensor::Tensor;
use ocellus_media::Image;
use ocellus_shaders::Device;

use crate::{Decoder, ModelError};

/// A loaded model.
pub struct Network {
    /// The language model.
    pub decoder: Decoder,
    /// Its eyes, if it has any.
    pub vision: Option<Box<dyn Vision>>,
}

/// Settings that change what an image costs.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct ImageOptions {
    /// The most embeddings that one image may become.
    pub max_tokens: Option<usize>,
    /// Whether to cut images into tiles, in place of the checkpoint's setting.
    pub splitting: Option<bool>,
    /// The least area that an image is scaled to.
    pub min_pixels: Option<usize>,
    /// The largest area that an image is scaled to.
    pub max_pixels: Option<usize>,
}

/// An image, resized and cut as the tower wants it.
pub struct PreparedImage {
    /// The text that replaces the image's placeholder. It repeats the placeholder once for each embedding.
    pub prompt: String,
    /// What the tower encodes, one at a time, in the order of the embeddings.
    pub tiles: Vec<Image>,
}

/// A family's rules and weights for images.
pub trait Vision: Send + Sync {
    /// The token that the chat template writes for an image, and whose places the embeddings take.
    fn placeholder(&self) -> &str;

    /// Every token that stands for or around an image, or the text that a series of them begins with. Users cannot type
    /// them, whether or not the tokenizer marks them as special.
    fn markers(&self) -> &[&str];

    /// The width and height of a typical tile.
    fn tile_size(&self) -> [usize; 2];

    /// Resizes and cuts an image.
    fn prepare(&self, image: &Image, options: ImageOptions) -> Result<PreparedImage, ModelError>;

    /// How many embeddings a tile becomes.
    fn tokens(&self, tile: &Image) -> usize;

    /// Queues the encoding of one tile into embeddings as wide as the decoder.
    fn encode(&self, device: &Device, tile: &Image) -> Tensor<2>;
}
