//! From an image to square tiles, and to the text that stands for them.
//!
//! The reference resizes up to three times, rounding to bytes each time, and its sizes come from truncated floats. Equal
//! pixels need the same steps.

use std::borrow::Cow;

use ocellus_media::{Filter, Image};

use crate::vision::MAX_EDGE;
use crate::{Content, ImageOptions, Input, Markup, ModelError, Prepared, Preprocessor};

const PLACEHOLDER: &str = "<image>";
const FENCE: &str = "<fake_token_around_image>";
const OVERVIEW: &str = "<global-img>";

pub fn markup() -> Markup {
    Markup::new(&[(Input::Image, PLACEHOLDER)], &[FENCE, OVERVIEW, "<row_"], Content::Parts)
}

#[derive(Clone)]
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

impl Preprocessor for Tiling {
    fn tile_size(&self) -> [usize; 2] {
        [self.side; 2]
    }

    fn ignores(&self) -> &'static [&'static str] {
        &["max_soft_tokens"]
    }

    fn prepare(&self, image: &Image, options: ImageOptions) -> Result<Prepared, ModelError> {
        let own = self.longest_edge.unwrap_or(image.width().max(image.height()));
        let limited = options.edge_within_pixel_limits(image, own);
        let mut longest_edge = if limited == own { self.longest_edge } else { Some(limited) };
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
                    tiles.push(image.crop(column * self.side, row * self.side, self.side, self.side).into());
                    prompt += &format!("{FENCE}<row_{}_col_{}>{embeddings}", row + 1, column + 1);
                }
                prompt.push('\n');
            }
            prompt.push('\n');
        }
        tiles.push(image.resize(self.side, self.side, self.filter).into());
        prompt += &format!("{FENCE}{OVERVIEW}{embeddings}{FENCE}");
        Ok(Prepared { prompt, tiles, tokens_per_tile: self.tokens, grid: None })
    }
}

impl Tiling {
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
