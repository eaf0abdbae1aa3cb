//! From an image to one tile of whole squares, and to its rows of placeholders.

use ocellus_media::{Filter, Image};

use crate::{Content, ImageOptions, Input, Markup, ModelError, Prepared, Preprocessor};

const IMAGE: &str = "[IMG]";
/// These two keep their text embeddings.
const BREAK: &str = "[IMG_BREAK]";
const END: &str = "[IMG_END]";

pub fn markup() -> Markup {
    Markup::new(&[(Input::Image, IMAGE)], &[BREAK, END], Content::PartsWithMedia)
}

#[derive(Clone)]
pub struct Rows {
    /// Pixels along the square that becomes one embedding.
    pub factor: usize,
    /// A longer image is scaled down to this.
    pub longest_edge: usize,
    pub filter: Filter,
}

impl Preprocessor for Rows {
    fn tile_size(&self) -> [usize; 2] {
        [16 * self.factor; 2]
    }

    fn prepare(&self, image: &Image, options: ImageOptions) -> Result<Prepared, ModelError> {
        let long = image.width().max(image.height());
        let squares = |edge: usize| {
            let shrink = long as f64 / edge as f64;
            [image.width(), image.height()].map(|side| ((side as f64 / shrink) as usize).div_ceil(self.factor).max(1))
        };
        let edge = options.edge_within_pixel_limits(image, long.min(self.longest_edge));
        let smaller = (1..=edge / self.factor).rev().map(|count| count * self.factor);
        let affordable = |[columns, rows]: &[usize; 2]| options.max_tokens.is_none_or(|most| columns * rows <= most);
        let [columns, rows] = std::iter::once(edge).chain(smaller).map(squares).find(affordable).unwrap_or([1, 1]);

        let tiles = vec![image.resize(columns * self.factor, rows * self.factor, self.filter).into()];
        Ok(Prepared {
            prompt: vec![IMAGE.repeat(columns); rows].join(BREAK) + END,
            tiles,
            tokens_per_tile: rows * columns,
            grid: None,
        })
    }
}
