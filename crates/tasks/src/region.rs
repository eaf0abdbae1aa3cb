//! Reads the region that a task is asked about.

use crate::bins::{to_bin, to_pixels};
use crate::error::commas;
use crate::scan::is_space;
use crate::vocabulary::{bin_of, location};
use crate::{Shape, Task, TaskError, mark};

/// A region, for the model and for the eye.
pub(crate) struct Region {
    pub(crate) locations: String,
    pub(crate) shape: Shape,
    pub(crate) note: Option<String>,
}

impl Region {
    /// Takes the region from the prompt's `input` or from `pixels`. Exactly one must give it.
    pub(crate) fn read(
        task: Task,
        input: &str,
        pixels: Option<[f64; 4]>,
        size: (usize, usize),
    ) -> Result<Region, TaskError> {
        match pixels {
            None if input.is_empty() => Err(TaskError::MissingRegion { task }),
            None => Region::of_locations(input, size).ok_or(TaskError::BadLocations { task }),
            Some(pixels) if input.is_empty() => Region::of_pixels(pixels, size),
            Some(_) if input.contains("<loc_") => Err(TaskError::TwoRegions { task }),
            Some(_) => Err(TaskError::BadLocations { task }),
        }
    }

    fn of_locations(input: &str, size: (usize, usize)) -> Option<Region> {
        let tokens = input.split_inclusive('>').map(|token| token.trim_start_matches(is_space));
        let bins: Vec<_> = tokens.map(bin_of).collect::<Option<_>>()?;
        if bins.len() < 4 || !bins.len().is_multiple_of(2) {
            return None;
        }
        let is_inverted = matches!(bins[..], [left, top, right, bottom] if left > right || top > bottom);
        let note =
            is_inverted.then(|| "the region's corners are swapped; the order is left, top, right, bottom".into());
        Some(Region { locations: input.into(), shape: Shape::through(mark::points(&to_pixels(&bins, size))), note })
    }

    fn of_pixels(region: [f64; 4], size: (usize, usize)) -> Result<Region, TaskError> {
        let ([left, top, right, bottom], (width, height)) = (region, size);
        if !region.iter().all(|side| side.is_finite()) || left >= right || top >= bottom {
            return Err(TaskError::BadRegion { region });
        }
        let inside = [left.max(0.0), top.max(0.0), right.min(width as f64), bottom.min(height as f64)];
        if inside[0] >= inside[2] || inside[1] >= inside[3] {
            return Err(TaskError::RegionOutside { region, width, height });
        }
        let note = (inside != region).then(|| {
            let (given, used) = (commas(&region), commas(&inside));
            format!("the region {given} passes the edge of the {width}x{height} image, and was cut to {used}")
        });
        let locations = inside.iter().enumerate().map(|(index, &side)| location(to_bin(side, index, size))).collect();
        Ok(Region { locations, shape: Shape::Box(inside.map(|side| side as f32)), note })
    }
}
