//! Which frames of a video the model sees.

use ocellus_media::Video;

use crate::{ImageOptions, ModelError};

/// How many frames are taken unless a request says.
#[derive(Clone, Copy)]
pub enum FrameRate {
    PerSecond(f64),
    InAll(usize),
}

#[derive(Clone, Copy)]
pub struct FrameSampling {
    /// The frames that become one step of embeddings.
    pub step: usize,
    pub default: FrameRate,
    /// Bounds on how many frames a rate gives.
    pub least: usize,
    pub most: usize,
}

impl FrameSampling {
    pub fn indices(&self, video: &Video, options: ImageOptions) -> Result<Vec<usize>, ModelError> {
        self.indices_of(video.frame_count(), video.frame_rate(), options)
    }

    /// Evenly spaced from the first, in whole steps. Frames with no rate are all taken, unless a count is given.
    pub fn indices_of(&self, total: usize, rate: Option<f64>, options: ImageOptions) -> Result<Vec<usize>, ModelError> {
        let count = match (options.frames, options.fps.map_or(self.default, FrameRate::PerSecond), rate) {
            (Some(wanted), ..) if wanted > total => {
                return Err(ModelError::Input(format!(
                    "num_frames is {wanted}, but the video has {total} frames; ask for no more"
                )));
            }
            (Some(wanted), ..) => ((wanted as f64 / self.step as f64).round_ties_even() as usize).max(1) * self.step,
            (None, FrameRate::InAll(count), _) => count,
            (None, FrameRate::PerSecond(fps), Some(rate)) => {
                let wanted = total as f64 / rate * fps;
                ((wanted as usize).max(self.least).min(self.most).min(total) / self.step).max(1) * self.step
            }
            (None, _, None) if options.fps.is_some() => {
                return Err(ModelError::Input(
                    "fps needs the rate of the frames; give that with them, or use num_frames".into(),
                ));
            }
            (None, _, None) => total,
        };
        let count = count.min(total) as u64;
        Ok((0..count).map(|index| (index * total as u64 / count) as usize).collect())
    }
}
