//! The interface between a checkpoint and the place that stores its files.

use std::future::Future;
use std::pin::Pin;

use crate::CheckpointError;

/// A boxed future, which is `Send` wherever there are threads.
#[cfg(not(target_family = "wasm"))]
pub type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;
/// A boxed future, which is `Send` wherever there are threads.
#[cfg(target_family = "wasm")]
pub type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + 'a>>;

/// `Send + Sync` natively, and no bound in a browser, where JavaScript values are neither.
#[cfg(not(target_family = "wasm"))]
pub trait Shareable: Send + Sync {}
#[cfg(not(target_family = "wasm"))]
impl<T: Send + Sync + ?Sized> Shareable for T {}

/// `Send + Sync` natively, and no bound in a browser, where JavaScript values are neither.
#[cfg(target_family = "wasm")]
pub trait Shareable {}
#[cfg(target_family = "wasm")]
impl<T: ?Sized> Shareable for T {}

/// A checkpoint whose weights are worked out from another's as they are read, and are the same each time.
pub struct View {
    /// Its files.
    pub source: Box<dyn Source>,
    /// Differs between any two views of one checkpoint whose bytes differ. It has only letters, digits and hyphens.
    pub key: String,
    /// The file that is worked out.
    pub file: &'static str,
    /// Offsets and lengths that cover that file. Those of a batch are worked out together, if they are read in turn.
    pub batches: Vec<Vec<(u64, usize)>>,
}

/// The files of one model, read by byte range. File names are relative and use `/`.
pub trait Source: Shareable {
    /// What messages call the model: its folder, hub id or URL.
    fn name(&self) -> String;

    /// The size of `file` in bytes, or `None` if the model has no such file.
    fn size<'a>(&'a self, file: &'a str) -> BoxFuture<'a, Result<Option<u64>, CheckpointError>>;

    /// Whether the model has `file`. A source that downloads a file to learn its size must implement this.
    fn exists<'a>(&'a self, file: &'a str) -> BoxFuture<'a, Result<bool, CheckpointError>> {
        Box::pin(async move { Ok(self.size(file).await?.is_some()) })
    }

    /// Exactly `len` bytes of `file`, starting at `offset`.
    fn read<'a>(&'a self, file: &'a str, offset: u64, len: usize) -> BoxFuture<'a, Result<Vec<u8>, CheckpointError>>;

    /// Copies a range to this machine, where [`Self::read`] finds it from then on. What is read after loading depends on
    /// the prompt, so a source that would ask a server for it must implement this.
    fn keep<'a>(&'a self, _file: &'a str, _offset: u64, _len: usize) -> BoxFuture<'a, Result<(), CheckpointError>> {
        Box::pin(async { Ok(()) })
    }

    /// The source to load `view` from, which reads from this one. A source that stores what it reads may store the view's
    /// weights in place of its own.
    fn store_view(&self, view: View) -> Box<dyn Source> {
        view.source
    }

    /// Whether the model has GGUF files, for a better message when it cannot be loaded. A source that cannot list its files
    /// goes by the name, as the hub's conversions have it in theirs.
    fn has_gguf_files(&self) -> bool {
        self.name().to_lowercase().contains("gguf")
    }

    /// Whether the model has ONNX graphs, for a better message when it cannot be loaded. A source that cannot list its
    /// files looks for the names that exporters give them.
    fn has_onnx_graphs(&self) -> BoxFuture<'_, bool> {
        Box::pin(async move {
            for file in ["genai_config.json", "model.onnx", "onnx/model.onnx", "onnx/decoder_model_merged.onnx"] {
                if matches!(self.exists(file).await, Ok(true)) {
                    return true;
                }
            }
            false
        })
    }
}
