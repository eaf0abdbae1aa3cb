//! Reads model checkpoints as transformers saves them: text, JSON and safetensors, by byte range.
//!
//! A [`Source`] says where the files are, and a [`Checkpoint`] says what is in them. Natively, `open_source` turns a
//! folder or a hub id into a source; a browser brings its own. This crate knows no model family.

mod checkpoint;
mod error;
mod names;
mod safetensors;
mod source;

pub use checkpoint::{Checkpoint, MAX_TEXT_BYTES};
pub use error::CheckpointError;
pub use names::{is_hub_id, split_revision};
pub use safetensors::{Dtype, TensorInfo};
pub use source::{BoxFuture, Shareable, Source, View};

#[cfg(not(target_family = "wasm"))]
mod folder;
#[cfg(not(target_family = "wasm"))]
mod hub;
#[cfg(not(target_family = "wasm"))]
mod open;

#[cfg(not(target_family = "wasm"))]
pub use {
    folder::FolderSource,
    hub::{
        CachedModel, CachedRevision, Download, HubConfig, HubSource, Pull, Pulled, Removed, cached_models, fetch,
        remove_cached, shown_url,
    },
    open::{open_headers, open_source},
};
