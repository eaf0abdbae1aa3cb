//! From an image to whole crops: as many as are allowed along its longer side, and white on both sides of the shorter.

use ocellus_media::{Filter, Image};

use crate::vision::CropGrid;
use crate::{ImageOptions, ModelError, Prepared, Preprocessor};

/// The reference numbers its images here, but only to cut the text, so one number does for all.
pub const IMAGE: &str = "<|image_1|>";

pub struct Canvas {
    pub grid: CropGrid,
    /// The most that an image is cut into.
    pub crops: usize,
}

impl Preprocessor for Canvas {
    fn tile_size(&self) -> [usize; 2] {
        [self.grid.side(); 2]
    }

    fn ignores(&self) -> &'static [&'static str] {
        &["max_soft_tokens", "min_pixels", "max_pixels"]
    }

    fn prepare(&self, image: &Image, options: ImageOptions) -> Result<Prepared, ModelError> {
        let (side, upright) = (self.grid.side(), image.width() < image.height());
        let ratio = image.width().max(image.height()) as f64 / image.width().min(image.height()) as f64;
        let scaled = |crops: usize| {
            let fits = |&along: &usize| along as f64 * (along as f64 / ratio).ceil() <= crops as f64;
            let long = (1..=crops).take_while(fits).count() * side;
            [long, ((long as f64 / ratio) as usize).max(1)]
        };
        let cost = |&[long, short]: &[usize; 2]| {
            let short = short.next_multiple_of(side);
            self.grid.tokens(if upright { [short, long] } else { [long, short] }, [0; 2])
        };
        let size @ [long, short] = options.affordable(self.crops, scaled, cost);
        let (tokens_per_tile, height) = (cost(&size), short.next_multiple_of(side));
        options.check_fits(tokens_per_tile as f64, 1)?;

        // The passes of a resize round in turn, so an upright image is laid on its side as the reference lays it.
        let fill = |lying: &Image| {
            lying.resize_as_pillow(long, short, Filter::Bilinear).padded(
                0,
                (height - short) / 2,
                long,
                height,
                [255; 3],
            )
        };
        let canvas = if upright { fill(&image.transposed()).transposed() } else { fill(image) };
        Ok(Prepared { prompt: IMAGE.repeat(tokens_per_tile), tiles: vec![canvas.into()], tokens_per_tile, grid: None })
    }
}
