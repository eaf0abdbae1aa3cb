//! From an image to square tiles, and to the text that stands for them.
//!
//! The reference resizes up to three times, rounding to bytes each time, and its sizes come from truncated floats. Equal
//! pixels need the same steps.

use std::borrow::Cow;

use ocellus_media::{Filter, Image};

use crate::{ImageOptions, ModelError, PreparedImage};

pub const PLACEHOLDER: &str = "<image>";
const FENCE: &str = "<fake_token_around_image>";
const OVERVIEW: &str = "<global-img>";
pub const MARKERS: [&str; 4] = [PLACEHOLDER, FENCE, OVERVIEW, "<row_"];
const MAX_EDGE: usize = 4096;

pub struct Tiling {
    /// Pixels along a tile.
    pub side: usize,
    /// What an image's longer edge is first scaled to, up or down.
    pub longest_edge: Option<usize>,
    pub splitting: bool,
    /// Embeddings of one tile.
    pub tokens: usize,
    pub filter: Filter,
}

impl Tiling {
    pub fn prepare(&self, image: &Image, options: ImageOptions) -> Result<PreparedImage, ModelError> {
        let mut longest_edge = self.edge_within_pixel_limits(image, options);
        let mut splitting = options.splitting.unwrap_or(self.splitting);
        if let Some(given) = options.max_tokens {
            // The largest square grid that fits with the overview; only the longer edge can be set.
            let tiles =
                (given / self.tokens).checked_sub(1).ok_or(ModelError::ImageBudget { given, least: self.tokens })?;
            let (grid, own_edge) = (tiles.isqrt(), longest_edge.unwrap_or(image.width().max(image.height())));
            splitting &= grid >= 2;
            if splitting && grid < own_edge.div_ceil(self.side) {
                longest_edge = Some(grid * self.side);
            }
        }

        let mut image = Cow::Borrowed(image);
        if let Some(edge) = longest_edge {
            image = Cow::Owned(self.scale(&image, edge, |short| short.next_multiple_of(2), MAX_EDGE));
        }
        let mut prompt = String::new();
        let mut tiles = Vec::new();
        let embeddings = PLACEHOLDER.repeat(self.tokens);
        if splitting {
            let edge = image.width().max(image.height()).next_multiple_of(self.side);
            image = Cow::Owned(self.scale(&image, edge, |short| short.max(1).next_multiple_of(self.side), edge));
        }
        if splitting && image.width().max(image.height()) > self.side {
            for row in 0..image.height() / self.side {
                for column in 0..image.width() / self.side {
                    tiles.push(image.crop(column * self.side, row * self.side, self.side, self.side));
                    prompt += &format!("{FENCE}<row_{}_col_{}>{embeddings}", row + 1, column + 1);
                }
                prompt.push('\n');
            }
            prompt.push('\n');
        }
        tiles.push(image.resize(self.side, self.side, self.filter));
        prompt += &format!("{FENCE}{OVERVIEW}{embeddings}{FENCE}");
        Ok(PreparedImage { prompt, tiles })
    }

    /// The checkpoint's longer edge, moved as far as the limits on the area need.
    fn edge_within_pixel_limits(&self, image: &Image, options: ImageOptions) -> Option<usize> {
        let (long, short) = (image.width().max(image.height()), image.width().min(image.height()));
        let edge_for = |pixels: usize| (pixels as f64 * long as f64 / short as f64).sqrt().clamp(1.0, MAX_EDGE as f64);
        let least = options.min_pixels.map_or(0, |pixels| edge_for(pixels).ceil() as usize);
        let most = options.max_pixels.map_or(usize::MAX, |pixels| edge_for(pixels) as usize);
        let own = self.longest_edge.unwrap_or(long);
        Some(own.max(least).min(most)).filter(|&edge| edge != own).or(self.longest_edge)
    }

    /// Resizes so that the longer edge is `edge` and the shorter is in proportion and then `round`ed, within `limit`.
    fn scale(&self, image: &Image, edge: usize, round: impl Fn(usize) -> usize, limit: usize) -> Image {
        let [mut width, mut height] = with_longer_edge([image.width(), image.height()], edge, round);
        if width.max(height) > limit {
            [width, height] = with_longer_edge([width, height], limit, |short| short);
        }
        image.resize(width, height, self.filter)
    }
}

fn with_longer_edge([width, height]: [usize; 2], edge: usize, round: impl Fn(usize) -> usize) -> [usize; 2] {
    let aspect = width as f64 / height as f64;
    if width >= height {
        [edge, round((edge as f64 / aspect) as usize).max(1)]
    } else {
        [round((edge as f64 * aspect) as usize).max(1), edge]
    }
}
