//! The model families, and the blocks that they share. This crate knows no file, HTTP or JavaScript.
//!
//! A family turns a checkpoint into a [`Network`]: a decoder and, if it sees, a [`Vision`] that turns pictures into
//! embeddings to splice among the text's.

mod block;
mod config;
mod decoder;
mod error;
mod families;
mod linear;
mod network;
mod vision;
mod weights;

pub use decoder::{Cache, CacheLimit, CacheShape, Decoder};
pub use error::ModelError;
pub use families::{Family, Parts};
pub use network::Network;
pub use vision::{ImageOptions, Markup, Prepared, Preprocessor, Tile, Tower, Vision};
pub use weights::Progress;
