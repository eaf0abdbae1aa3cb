//! From an image or a video to tiles of whole squares, at about its own resolution.

use ocellus_media::{Filter, Image, Video};

use crate::vision::FrameSampling;
use crate::{Content, ImageOptions, Input, Markup, ModelError, Prepared, Preprocessor, Tile};

const IMAGE: &str = "<|image_pad|>";
const VIDEO: &str = "<|video_pad|>";
const MAX_ASPECT: f64 = 200.0;

pub fn markup() -> Markup {
    Markup::new(
        &[(Input::Image, IMAGE), (Input::Video, VIDEO)],
        &["<|vision_start|>", "<|vision_end|>"],
        Content::Parts,
    )
}

/// Bounds on the area of an image or a frame, in pixels.
#[derive(Clone, Copy)]
pub struct Limits {
    pub least: usize,
    pub most: usize,
}

#[derive(Clone)]
pub struct Resolution {
    /// Pixels along the square that becomes one embedding.
    pub factor: usize,
    pub filter: Filter,
    pub images: Limits,
    pub videos: Limits,
    pub sampling: FrameSampling,
}

impl Preprocessor for Resolution {
    fn tile_size(&self) -> [usize; 2] {
        [16 * self.factor; 2]
    }

    fn prepare(&self, image: &Image, options: ImageOptions) -> Result<Prepared, ModelError> {
        let grid = self.grid(1, [image.width(), image.height()], self.images, options)?;
        let tiles = vec![self.resize(image, grid).into()];
        Ok(Prepared {
            prompt: IMAGE.repeat(grid.iter().product()),
            tiles,
            tokens_per_tile: grid[1] * grid[2],
            grid: Some(grid),
        })
    }

    fn sampled_frames(&self, total: usize, rate: Option<f64>, options: ImageOptions) -> Result<Vec<usize>, ModelError> {
        self.sampling.indices_of(total, rate, options)
    }

    fn prepare_video(&self, video: &Video, options: ImageOptions) -> Result<Prepared, ModelError> {
        let (indices, step) = (self.sampling.indices(video, options)?, self.sampling.step);
        let grid = self.grid(indices.len().div_ceil(step), video.size(), self.videos, options)?;
        let mut tiles: Vec<Tile> = Vec::new();
        video.for_each_frame(&indices, |frame| match tiles.last_mut().filter(|tile| tile.frames.len() < step) {
            Some(tile) => tile.frames.push(self.resize(frame, grid)),
            None => tiles.push(self.resize(frame, grid).into()),
        })?;
        Ok(Prepared {
            prompt: VIDEO.repeat(grid.iter().product()),
            tiles,
            tokens_per_tile: grid[1] * grid[2],
            grid: Some(grid),
        })
    }
}

impl Resolution {
    fn resize(&self, image: &Image, [_, rows, columns]: [usize; 3]) -> Image {
        image.resize(columns * self.factor, rows * self.factor, self.filter)
    }

    /// The steps, rows and columns of squares: the nearest to the size whose area is within the limits.
    fn grid(
        &self,
        steps: usize,
        [width, height]: [usize; 2],
        own: Limits,
        options: ImageOptions,
    ) -> Result<[usize; 3], ModelError> {
        let (sides, factor) = ([height as f64, width as f64], self.factor as f64);
        if sides[0].max(sides[1]) / sides[0].min(sides[1]) > MAX_ASPECT {
            return Err(ModelError::Input(format!(
                "the picture is {width}x{height}, and this model takes an aspect ratio of at most {MAX_ASPECT}; crop or pad it"
            )));
        }
        let budget = options.max_tokens.map_or(f64::INFINITY, |tokens| tokens as f64);
        let most = (options.max_pixels.unwrap_or(own.most) as f64).min(budget * factor * factor);
        let least = (options.min_pixels.unwrap_or(own.least) as f64).min(budget * factor * factor);

        let mut squares = sides.map(|side| (side / factor).round_ties_even());
        let (own_area, area) = (sides[0] * sides[1], squares[0] * squares[1] * factor * factor);
        if area > most {
            squares = sides.map(|side| (side / (own_area / most).sqrt() / factor).floor().max(1.0));
        } else if area < least {
            squares = sides.map(|side| (side * (least / own_area).sqrt() / factor).ceil());
        }
        // Rounding a side up can pass the budget, which is a promise where the pixel limits are a guide.
        let longer = usize::from(squares[1] > squares[0]);
        squares[1 - longer] = squares[1 - longer].min(budget);
        squares[longer] = squares[longer].min((budget / squares[1 - longer]).floor());

        options.check_fits(steps as f64 * squares[0] * squares[1], steps)?;
        Ok([steps, squares[0] as usize, squares[1] as usize])
    }
}
