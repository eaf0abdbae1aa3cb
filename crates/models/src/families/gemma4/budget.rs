//! From an image or a video to tiles that are scaled, up or down, to fill a budget of embeddings.

use ocellus_media::{Filter, Image, Video};

use crate::vision::FrameSampling;
use crate::{ImageOptions, ModelError, Prepared, Preprocessor, Tile};

pub const IMAGE: &str = "<|image|>";
pub const VIDEO: &str = "<|video|>";
pub const OPENING: &str = "<|image>";
pub const CLOSING: &str = "<image|>";

/// The budgets that the model was trained with.
const BUDGETS: [usize; 5] = [70, 140, 280, 560, 1120];
/// The rate of frames that come without one.
const ASSUMED_FPS: f64 = 24.0;

#[derive(Clone)]
pub struct Budget {
    /// Pixels along the square that becomes one embedding.
    pub factor: usize,
    /// The most squares along a side that the position table covers.
    pub longest: usize,
    pub filter: Filter,
    pub image_tokens: usize,
    pub frame_tokens: usize,
    pub sampling: FrameSampling,
}

impl Preprocessor for Budget {
    fn tile_size(&self) -> [usize; 2] {
        [self.image_tokens.isqrt().min(self.longest) * self.factor; 2]
    }

    fn ignores(&self) -> &'static [&'static str] {
        &["image_splitting", "min_pixels", "max_pixels"]
    }

    fn prepare(&self, image: &Image, options: ImageOptions) -> Result<Prepared, ModelError> {
        let squares = self.squares([image.width(), image.height()], self.image_tokens, options)?;
        let tokens_per_tile = squares[0] * squares[1];
        let prompt = format!("{OPENING}{}{CLOSING}", IMAGE.repeat(tokens_per_tile));
        Ok(Prepared { prompt, tiles: vec![self.tile(image, squares)], tokens_per_tile, grid: None })
    }

    fn sampled_frames(&self, total: usize, rate: Option<f64>, options: ImageOptions) -> Result<Vec<usize>, ModelError> {
        self.sampling.indices_of(total, rate, options)
    }

    /// Each frame follows its time, in minutes and seconds.
    fn prepare_video(&self, video: &Video, options: ImageOptions) -> Result<Prepared, ModelError> {
        let (indices, squares) =
            (self.sampling.indices(video, options)?, self.squares(video.size(), self.frame_tokens, options)?);
        let (tokens_per_tile, mut tiles) = (squares[0] * squares[1], Vec::new());
        options.check_fits(indices.len() as f64 * tokens_per_tile as f64, indices.len())?;
        video.for_each_frame(&indices, |frame| tiles.push(self.tile(frame, squares)))?;
        let frame = |&index: &usize| {
            let seconds = (index as f64 / video.frame_rate().unwrap_or(ASSUMED_FPS)) as u64;
            format!("{:02}:{:02} {OPENING}{}{CLOSING}", seconds / 60, seconds % 60, VIDEO.repeat(tokens_per_tile))
        };
        Ok(Prepared {
            prompt: indices.iter().map(frame).collect::<Vec<_>>().join(" "),
            tiles,
            tokens_per_tile,
            grid: None,
        })
    }
}

impl Budget {
    fn tile(&self, image: &Image, [columns, rows]: [usize; 2]) -> Tile {
        image.resize(columns * self.factor, rows * self.factor, self.filter).into()
    }

    /// The columns and rows of squares. A limit on tokens takes the largest trained budget within it, if there is one.
    fn squares(&self, size: [usize; 2], own: usize, options: ImageOptions) -> Result<[usize; 2], ModelError> {
        let mut budget = options.budget.unwrap_or(own);
        if let Some(limit) = options.max_tokens.filter(|&limit| limit < budget) {
            budget = BUDGETS.into_iter().rfind(|&trained| trained <= limit).unwrap_or(limit);
        }
        let (factor, [width, height]) = (self.factor as f64, size);
        let scale = (budget as f64 * factor * factor / (width as f64 * height as f64)).sqrt();
        let squares = match size.map(|side| (scale * side as f64 / factor) as usize) {
            [0, 0] => [1, 1],
            [_, 0] => [budget.min(width / height), 1],
            [0, _] => [1, budget.min(height / width)],
            squares => squares,
        };
        if squares[0].max(squares[1]) > self.longest {
            return Err(ModelError::Input(format!(
                "the picture is {width}x{height}, which is longer than this model has positions for; crop or pad it"
            )));
        }
        Ok(squares)
    }
}
