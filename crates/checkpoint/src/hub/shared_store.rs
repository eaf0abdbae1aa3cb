//! The store in which `huggingface_hub` keeps one copy of a large file for all models. We never add to it.
//!
//! ```text
//! blobs/.huggingface-shared-blobs   the layout's version
//! blobs/HA/HASH                     content, to which a model's blobs/ETAG is a link
//! blobs/HA/HASH.refs                the links that were ever made to it, one a line
//! blobs/HA/HASH.lock                held while a link is made or the content is removed
//! ```

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::cache::is_hex;
use super::locks;

/// The file in the store that a model's `blob` links to. A link to anywhere else gives `None`.
pub(super) fn target(root: &Path, blob: &Path) -> Option<PathBuf> {
    let link = fs::read_link(blob).ok()?;
    let hash = link.file_name()?.to_str().filter(|hash| is_hex(hash, 64))?;
    let relative: PathBuf = ["blobs", &hash[..2], hash].iter().collect();
    let target = root.join(&relative);
    let is_in_store = link == Path::new("../..").join(relative)
        && !target.ancestors().take(3).any(Path::is_symlink)
        && fs::read_to_string(root.join("blobs/.huggingface-shared-blobs")).ok()?.trim() == "1";
    is_in_store.then_some(target)
}

/// Removes a [`target`] if no model, dataset or space links to it any more, and returns its size. In doubt it stays,
/// for `hf cache prune`.
pub(super) fn release(root: &Path, target: &Path) -> Option<u64> {
    let lock = target.with_extension("lock");
    let _lock = (!lock.is_symlink()).then(|| locks::open(&lock))?.ok().filter(locks::acquire)?;
    let may_link = |line: &str| match fs::symlink_metadata(root.join(line)) {
        Ok(metadata) => metadata.is_symlink(),
        Err(error) => error.kind() != ErrorKind::NotFound,
    };
    let manifest = target.with_extension("refs");
    if fs::read_to_string(&manifest).ok()?.lines().any(may_link) {
        return None;
    }
    let bytes = fs::metadata(target).ok()?.len();
    fs::remove_file(target).ok()?;
    fs::remove_file(manifest).ok();
    Some(bytes)
}
