//! From an image to whole crops at about its own resolution, with white at the right or the bottom.

use ocellus_media::{Filter, Image};

use crate::vision::CropGrid;
use crate::{ImageOptions, ModelError, Prepared, Preprocessor, Tile};

/// The reference refuses an image that scales to fewer pixels along a side.
const SHORTEST_SIDE: usize = 10;

pub struct Canvas {
    pub grid: CropGrid,
    /// The most that an image is cut into.
    pub crops: usize,
    pub placeholder: String,
}

/// Widths and heights in pixels.
struct Fit {
    picture: [usize; 2],
    canvas: [usize; 2],
}

impl Fit {
    fn padding(&self) -> [usize; 2] {
        [0, 1].map(|axis| self.canvas[axis] - self.picture[axis])
    }
}

impl Preprocessor for Canvas {
    fn tile_size(&self) -> [usize; 2] {
        [self.grid.side(); 2]
    }

    fn ignores(&self) -> &'static [&'static str] {
        &["max_soft_tokens", "min_pixels", "max_pixels"]
    }

    fn prepare(&self, image: &Image, options: ImageOptions) -> Result<Prepared, ModelError> {
        let size @ [width, height] = [image.width(), image.height()];
        let cost = |fit: &Fit| self.grid.tokens(fit.canvas, fit.padding());
        let fit = options.affordable(self.crops, |crops| self.fit(size, crops), cost);
        if fit.picture.iter().any(|&side| side < SHORTEST_SIDE) {
            return Err(ModelError::Input(format!(
                "the picture is {width}x{height}, an aspect ratio that leaves this model less than {SHORTEST_SIDE} pixels of its shorter side; crop or pad it"
            )));
        }
        let tokens_per_tile = cost(&fit);
        options.check_fits(tokens_per_tile as f64, 1)?;
        let scaled = image.resize(fit.picture[0], fit.picture[1], Filter::Bilinear);
        let tile =
            Tile { frames: vec![scaled.padded(0, 0, fit.canvas[0], fit.canvas[1], [255; 3])], padding: fit.padding() };
        Ok(Prepared {
            prompt: self.placeholder.repeat(tokens_per_tile),
            tiles: vec![tile],
            tokens_per_tile,
            grid: None,
        })
    }
}

impl Canvas {
    fn fit(&self, size: [usize; 2], most: usize) -> Fit {
        let side = self.grid.side();
        let mut crops = size.map(|pixels| pixels.div_ceil(side));
        if crops[0].saturating_mul(crops[1]) > most {
            crops = self.nearest_shape(size, most);
        }
        let canvas = crops.map(|count| count * side);
        let scales = [0, 1].map(|axis| canvas[axis] as f64 / size[axis] as f64);
        let (tight, loose) = if scales[0] < scales[1] { (0, 1) } else { (1, 0) };
        let mut picture = canvas;
        picture[loose] = ((size[loose] as f64 * scales[tight]) as usize).min(canvas[loose]);
        Fit { picture, canvas }
    }

    /// The columns and rows of crops whose ratio is nearest the image's. Of equals, the largest that it half fills.
    fn nearest_shape(&self, [width, height]: [usize; 2], most: usize) -> [usize; 2] {
        let mut shapes: Vec<_> =
            (1..=most).flat_map(|columns| (1..=most / columns).map(move |rows| [columns, rows])).collect();
        shapes.sort_by_key(|[columns, rows]| columns * rows);
        let (width, height, crop) = (width as f64, height as f64, (self.grid.side() as f64).powi(2));
        let distance = |[columns, rows]: [usize; 2]| (width / height - columns as f64 / rows as f64).abs();
        shapes.into_iter().fold([1, 1], |best, shape| {
            let half_filled = width * height > 0.5 * crop * (shape[0] * shape[1]) as f64;
            if distance(shape) < distance(best) || (distance(shape) == distance(best) && half_filled) {
                shape
            } else {
                best
            }
        })
    }
}
