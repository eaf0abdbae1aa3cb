//! The settings that every image processor of transformers has.

use ocellus_checkpoint::Checkpoint;
use ocellus_media::{Filter, Normalization};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::ModelError;
use crate::config::{Real, overlay, parse, require};

pub const PROCESSOR: &str = "processor_config.json";
const PREPROCESSOR: &str = "preprocessor_config.json";

/// Finds the settings of the `image_processor`, the `video_processor` or that of audio, and says in which file. Current transformers
/// saves them inside the processor's, where older versions gave them a file, which for videos may be the images' own.
pub async fn read_processor(checkpoint: &Checkpoint, kind: &str) -> Result<(&'static str, Value), ModelError> {
    const VIDEO: &str = "video_preprocessor_config.json";
    let processor = checkpoint.json(PROCESSOR).await?.unwrap_or_default();
    if processor[kind].is_object() {
        return Ok((PROCESSOR, processor[kind].clone()));
    }
    if kind == "video_processor" {
        if let Some(settings) = checkpoint.json(VIDEO).await? {
            return Ok((VIDEO, settings));
        }
        if processor["image_processor"].is_object() {
            return Ok((PROCESSOR, processor["image_processor"].clone()));
        }
    }
    Ok((PREPROCESSOR, checkpoint.required_json(PREPROCESSOR).await?))
}

#[derive(Clone, Copy)]
pub struct PixelSettings {
    pub resizes: bool,
    pub filter: Filter,
    pub normalization: Normalization,
}

#[derive(Deserialize)]
struct Stored {
    do_resize: bool,
    do_rescale: bool,
    do_normalize: bool,
    resample: u32,
    rescale_factor: f32,
    image_mean: [Real<{ -1000 }, 1000>; 3],
    image_std: [f32; 3],
}

impl PixelSettings {
    /// What `settings` leave out is the family's `defaults`, or else bicubic resizing and CLIP's statistics.
    pub fn read(file: &'static str, settings: &Value, defaults: &Value) -> Result<Self, ModelError> {
        let clip = json!({
            "do_resize": true, "do_rescale": true, "do_normalize": true, "resample": 3, "rescale_factor": 1.0 / 255.0,
            "image_mean": [0.481_454_66, 0.457_827_5, 0.408_210_73], "image_std": [0.268_629_54, 0.261_302_58, 0.275_777_11],
        });
        require(file, settings.is_object(), "it is not a JSON object")?;
        let stored: Stored = parse(file, &overlay([&clip, defaults, settings]))?;
        let fits = stored.image_std.iter().chain([&stored.rescale_factor]).all(|value| (1e-6..=1e3).contains(value));
        require(file, fits, "image_std or rescale_factor is not between 1e-6 and 1000")?;
        let filter = Filter::from_pillow_code(stored.resample)
            .ok_or_else(|| ModelError::Unsupported(format!("the resampling filter {} in {file}", stored.resample)))?;
        let (mean, std) = if stored.do_normalize {
            (stored.image_mean.map(|mean| mean.0), stored.image_std)
        } else {
            ([0.0; 3], [1.0; 3])
        };
        let rescale = if stored.do_rescale { stored.rescale_factor } else { 1.0 };
        Ok(Self { resizes: stored.do_resize, filter, normalization: Normalization { rescale, mean, std } })
    }
}
