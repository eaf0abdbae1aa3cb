//! One model's part of the cache, laid out as `huggingface_hub` does it.
//!
//! ```text
//! .locks/models--owner--name/
//!     ETAG.lock                held while that blob is downloaded
//!     ocellus.use.lock         ours alone: shared while the model is in use, exclusive while it is removed
//! models--owner--name/
//!     blobs/ETAG               content; ETAG.incomplete until it has been checked
//!     refs/REVISION            the commit that a branch or tag pointed to
//!     snapshots/COMMIT/FILE    a link to the blob
//!     .no_exist/COMMIT/FILE    empty: the commit has no such file
//!     trees/COMMIT.json        all files of the commit; Python writes it, and we only read it
//! ```
//!
//! Names are checked before they get here. Whatever has content is renamed into place, so a kill leaves no half file.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::checkpoint::{INDEX, Index, WEIGHTS};
use crate::names::is_relative_path;
use crate::{CheckpointError, MAX_TEXT_BYTES};

/// The file that every model has.
pub(super) const CONFIG: &str = "config.json";
/// What an adapter has in its place.
pub(super) const ADAPTER_CONFIG: &str = "adapter_config.json";

/// How the folders of models begin. Those of datasets and spaces lie beside them.
pub(super) const MODEL_PREFIX: &str = "models--";

/// How the name of a link or a ref begins until it is renamed into place. No etag has a dot.
pub(super) const DRAFT_PREFIX: &str = "ocellus.draft.";

pub(super) struct Cache {
    model: PathBuf,
    locks: PathBuf,
}

impl Cache {
    pub(super) fn new(root: &Path, id: &str) -> Self {
        let folder = format!("{MODEL_PREFIX}{}", id.replace('/', "--"));
        Self { model: root.join(&folder), locks: root.join(".locks").join(folder) }
    }

    pub(super) fn folder(&self) -> &Path {
        &self.model
    }

    pub(super) fn lock_folder(&self) -> &Path {
        &self.locks
    }

    pub(super) fn blob(&self, etag: &str) -> PathBuf {
        self.model.join("blobs").join(etag)
    }

    pub(super) fn lock_file(&self, etag: &str) -> PathBuf {
        self.locks.join(format!("{etag}.lock"))
    }

    /// Where `file` is, or will be once it has been downloaded.
    pub(super) fn path(&self, commit: &str, file: &str) -> PathBuf {
        self.snapshot(commit).join(file)
    }

    pub(super) fn snapshot(&self, commit: &str) -> PathBuf {
        self.model.join("snapshots").join(commit)
    }

    /// The size of `file` if it is cached. A link whose blob is gone counts as not cached.
    pub(super) fn size(&self, commit: &str, file: &str) -> Option<u64> {
        file_size(&self.path(commit, file))
    }

    pub(super) fn read_ref(&self, revision: &str) -> Option<String> {
        let commit = fs::read_to_string(self.model.join("refs").join(revision)).ok()?;
        Some(commit.trim().to_owned()).filter(|commit| is_commit(commit))
    }

    pub(super) fn write_ref(&self, revision: &str, commit: &str) -> Result<(), CheckpointError> {
        if self.read_ref(revision).as_deref() == Some(commit) {
            return Ok(());
        }
        // Python takes a ref without a snapshot for a damaged cache.
        create_parent(&self.path(commit, CONFIG))?;
        self.replace(&self.model.join("refs").join(revision), |draft| fs::write(draft, commit))
    }

    pub(super) fn is_marked_absent(&self, commit: &str, file: &str) -> bool {
        self.marker(commit, file).is_file()
    }

    /// A marker only saves a request, so a cache that cannot be written is no reason to fail.
    pub(super) fn mark_absent(&self, commit: &str, file: &str) {
        let marker = self.marker(commit, file);
        if create_parent(&marker).is_ok() {
            File::create(marker).ok();
        }
    }

    fn marker(&self, commit: &str, file: &str) -> PathBuf {
        self.model.join(".no_exist").join(commit).join(file)
    }

    /// The names of all files in the commit, if Python has recorded them.
    pub(super) fn listing(&self, commit: &str) -> Option<HashSet<String>> {
        #[derive(Deserialize)]
        struct Tree {
            format_version: u32,
            files: HashMap<String, IgnoredAny>,
        }
        let tree: Tree = read_json(&self.model.join("trees").join(format!("{commit}.json")))?;
        (tree.format_version == 1).then(|| tree.files.into_keys().collect())
    }

    /// Whether the snapshot has what no model runs without: the config, the tokenizer and every weight.
    pub(super) fn has_essentials(&self, commit: &str) -> bool {
        let has = |file: &str| is_relative_path(file) && self.size(commit, file).is_some();
        let has_shards = |index: Index| index.weight_map.into_values().collect::<HashSet<_>>().iter().all(|it| has(it));
        let has_weights = || has(WEIGHTS) || read_json(&self.path(commit, INDEX)).is_some_and(has_shards);
        let is_adapter = || !has(WEIGHTS) && !has(INDEX) && has(ADAPTER_CONFIG) && has("adapter_model.safetensors");
        (has(CONFIG) && has("tokenizer.json") && has_weights()) || is_adapter()
    }

    /// Whether the snapshot has an index and any of the files that it lists.
    pub(super) fn has_a_shard(&self, commit: &str) -> bool {
        let has = |file: &String| is_relative_path(file) && self.size(commit, file).is_some();
        read_json::<Index>(&self.path(commit, INDEX)).is_some_and(|index| index.weight_map.values().any(has))
    }

    /// Makes a blob appear in a snapshot: by a symbolic link, a hard link, a move or a copy, whichever works first.
    /// Only a blob that `is_new` is moved, since other snapshots may link to an older one.
    pub(super) fn link(&self, commit: &str, file: &str, etag: &str, is_new: bool) -> Result<(), CheckpointError> {
        let blob = self.blob(etag);
        let up = std::iter::repeat_n("..", file.split('/').count() + 1);
        let target: PathBuf = up.chain(["blobs", etag]).collect();
        self.replace(&self.path(commit, file), |draft| {
            symlink(&target, draft).or_else(|_| fs::hard_link(&blob, draft)).or_else(|_| match is_new {
                true => fs::rename(&blob, draft),
                false => fs::copy(&blob, draft).map(drop),
            })
        })
    }

    /// Creates or replaces `path` in one step. The draft lies where Python takes it for neither a ref nor a file.
    fn replace(&self, path: &Path, write: impl FnOnce(&Path) -> io::Result<()>) -> Result<(), CheckpointError> {
        let draft = self.blob(&format!("{DRAFT_PREFIX}{}.incomplete", unique_name()));
        create_parent(&draft)?;
        create_parent(path)?;
        let outcome = write(&draft).and_then(|()| fs::rename(&draft, path));
        if outcome.is_err() {
            fs::remove_file(&draft).ok();
        }
        outcome.map_err(CheckpointError::io("write", path))
    }
}

/// Whether `revision` is a whole commit hash.
pub(super) fn is_commit(revision: &str) -> bool {
    is_hex(revision, 40)
}

pub(super) fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

pub(super) fn file_size(path: &Path) -> Option<u64> {
    fs::metadata(path).ok().filter(fs::Metadata::is_file).map(|metadata| metadata.len())
}

pub(super) fn create_parent(path: &Path) -> Result<(), CheckpointError> {
    path.parent().map_or(Ok(()), |parent| fs::create_dir_all(parent).map_err(CheckpointError::io("create", parent)))
}

/// A name that no other thread, process or container is using.
pub(super) fn unique_name() -> String {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    let time = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos();
    format!("{:x}-{time:x}-{:x}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed))
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Option<T> {
    file_size(path).filter(|&size| size <= MAX_TEXT_BYTES)?;
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

#[cfg(unix)]
use std::os::unix::fs::symlink;
#[cfg(windows)]
use std::os::windows::fs::symlink_file as symlink;
