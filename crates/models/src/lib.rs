//! The model families, and the blocks that they share. This crate knows no file, HTTP or JavaScript.
//!
//! A family turns a checkpoint into a [`Network`]: a decoder and, if it sees or hears, a [`Vision`] or a [`Hearing`]
//! that turns media into embeddings to splice among the text's.

mod block;
mod config;
mod decoder;
mod error;
mod families;
mod hearing;
mod linear;
mod markup;
mod network;
mod peft;
mod pieces;
mod quantization;
mod vision;
mod weights;

pub use decoder::{Adapter, Cache, CacheLimit, CacheShape, Decoder, Party};
pub use error::ModelError;
pub use families::{Boxes, Family, Parts};
pub use hearing::{Hearing, Listening, Sound};
pub use markup::{Content, Input, Markup};
pub use network::{Adaptation, Encoder, Network, Tower};
pub use peft::Tuning;
pub use quantization::{Precision, Quantization};
pub use vision::{ImageOptions, Prepared, Preprocessor, Tile, Vision};
pub use weights::{Deferred, Inventory, Progress, Quantized};
