//! Turns a picture, a video or a sound into the numbers that a vision or audio tower reads.
//!
//! This crate knows no model and no GPU. A family decides the sizes, the filter and the statistics; the operations
//! here give the same numbers as the Python libraries that the family was trained with.
//!
//! ```
//! use ocellus_media::{Filter, Image, Normalization};
//!
//! let white = Image::from_rgb(3, 2, vec![255; 3 * 2 * 3])?;
//! let normalization = Normalization { rescale: 1.0 / 255.0, mean: [0.5; 3], std: [0.5; 3] };
//! let patches = white.resize(32, 32, Filter::Lanczos).patches(16, &normalization);
//! assert_eq!(patches, vec![1.0; 4 * 3 * 16 * 16]);
//! # Ok::<(), ocellus_media::MediaError>(())
//! ```

mod audio;
mod bicubic;
mod boxes;
mod decode;
mod encode;
mod error;
#[cfg(not(target_family = "wasm"))]
mod ffmpeg;
mod filter;
mod flatten;
mod framing;
#[cfg(not(target_family = "wasm"))]
mod heif;
mod limits;
mod patches;
mod pixels;
mod resize;
mod sniff;
#[cfg(not(target_family = "wasm"))]
mod spool;
mod truncation;
mod video;

pub use audio::{Audio, AudioWindow, MelRecipe, MelSettings};
pub use error::MediaError;
pub use filter::Filter;
pub use limits::MediaLimits;
pub use patches::Normalization;
pub use pixels::Image;
pub use video::Video;
