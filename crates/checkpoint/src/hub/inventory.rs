//! What the cache holds, from its folders alone. What cannot be read, or vanishes meanwhile, is left out.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::cache::{Cache, DRAFT_PREFIX, MODEL_PREFIX, is_commit};
use super::shared_store;
use crate::CheckpointError;
use crate::names::{is_id_part, is_repository};

/// A model in the hub cache, whichever program put it there.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CachedModel {
    /// Its hub id.
    pub id: String,
    /// Its size on disk, with unfinished files. A file that several revisions share counts once.
    pub bytes: u64,
    /// Whether a file is partly downloaded.
    pub unfinished: bool,
    /// Those with names come first.
    pub revisions: Vec<CachedRevision>,
}

/// One commit of a [`CachedModel`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CachedRevision {
    /// The whole hash.
    pub commit: String,
    /// The branches and tags that named it when the hub was last asked.
    pub refs: Vec<String>,
    /// The size of its cached files.
    pub bytes: u64,
    /// Whether it has the config, the tokenizer and every safetensors shard.
    pub whole: bool,
}

/// The models in the folder `cache`, which is [`HubConfig::cache`](super::HubConfig::cache), by id. Datasets and spaces
/// are left out. Nothing is written, and the network is not used.
pub fn cached_models(cache: &Path) -> Result<Vec<CachedModel>, CheckpointError> {
    let entries = match fs::read_dir(cache) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.map_err(CheckpointError::io("read", cache))?,
    };
    let describe = |entry: fs::DirEntry| {
        let id = entry.file_name().to_str()?.strip_prefix(MODEL_PREFIX)?.replace("--", "/");
        let folder = (is_cached_id(&id) && entry.path().is_dir()).then(|| Folder::new(cache, &id))?;
        let shared = folder.shared_blobs().into_iter().filter_map(|blob| fs::metadata(blob).ok());
        let bytes = folder.own_bytes() + shared.map(|metadata| metadata.len()).sum::<u64>();
        Some(CachedModel { id, bytes, unfinished: folder.is_unfinished(), revisions: folder.revisions() })
    };
    let mut models: Vec<_> = entries.flatten().filter_map(describe).collect();
    models.sort_by_cached_key(|model| (model.id.to_lowercase(), model.id.clone()));
    Ok(models)
}

/// Python also caches the oldest models, such as `gpt2`, under ids without an owner.
pub(super) fn is_cached_id(id: &str) -> bool {
    is_repository(id) || is_id_part(id)
}

/// One model's folder.
pub(super) struct Folder<'a> {
    root: &'a Path,
    pub(super) cache: Cache,
}

impl<'a> Folder<'a> {
    pub(super) fn new(root: &'a Path, id: &str) -> Self {
        Self { root, cache: Cache::new(root, id) }
    }

    pub(super) fn part(&self, name: &str) -> PathBuf {
        self.cache.folder().join(name)
    }

    pub(super) fn revisions(&self) -> Vec<CachedRevision> {
        let refs = self.refs();
        let snapshots = fs::read_dir(self.part("snapshots")).into_iter().flatten().flatten();
        let snapshots = snapshots.filter_map(|entry| entry.file_name().into_string().ok());
        let commits: BTreeSet<_> =
            snapshots.filter(|name| is_commit(name)).chain(refs.iter().map(|(_, commit)| commit.clone())).collect();
        let describe = |commit: String| CachedRevision {
            refs: refs.iter().filter(|(_, target)| *target == commit).map(|(name, _)| name.clone()).collect(),
            bytes: self.contents(&commit).values().sum(),
            whole: self.cache.has_essentials(&commit),
            commit,
        };
        let mut revisions: Vec<_> = commits.into_iter().map(describe).collect();
        revisions.sort_by_key(|revision| revision.refs.is_empty());
        revisions
    }

    /// Each name with its commit.
    fn refs(&self) -> BTreeSet<(String, String)> {
        let folder = self.part("refs");
        let read = |path: PathBuf| {
            let parts: Option<Vec<_>> = path.strip_prefix(&folder).ok()?.iter().map(|part| part.to_str()).collect();
            let name = parts.filter(|_| path.is_file())?.join("/");
            self.cache.read_ref(&name).map(|commit| (name, commit))
        };
        files_under(&folder).into_iter().filter_map(read).collect()
    }

    /// The size of each distinct file that a snapshot holds or links to.
    pub(super) fn contents(&self, commit: &str) -> HashMap<Identity, u64> {
        sizes(files_under(&self.cache.snapshot(commit)).into_iter().flat_map(fs::metadata))
    }

    /// The size of what lies in the folder itself.
    pub(super) fn own_bytes(&self) -> u64 {
        sizes(files_under(self.cache.folder()).into_iter().flat_map(fs::symlink_metadata)).values().sum()
    }

    pub(super) fn blobs(&self) -> Vec<PathBuf> {
        files_under(&self.part("blobs"))
    }

    /// What its blobs link to in the store that all models share.
    pub(super) fn shared_blobs(&self) -> BTreeSet<PathBuf> {
        self.blobs().iter().filter_map(|blob| shared_store::target(self.root, blob)).collect()
    }

    /// A leftover does not count once another program has fetched the same blob, nor does a draft that a kill left.
    fn is_unfinished(&self) -> bool {
        let is_draft = |blob: &Path| blob.file_name().is_some_and(|it| it.to_string_lossy().starts_with(DRAFT_PREFIX));
        self.blobs().iter().filter(|blob| is_partial(blob) && !is_draft(blob)).any(|partial| {
            let etag = partial.file_prefix().unwrap_or_default();
            !partial.with_file_name(etag).exists()
        })
    }
}

pub(super) fn is_partial(blob: &Path) -> bool {
    blob.extension().is_some_and(|extension| extension == "incomplete")
}

/// Everything below `folder` that is not a folder. Links are listed, and not followed.
fn files_under(folder: &Path) -> Vec<PathBuf> {
    let (mut files, mut folders) = (Vec::new(), vec![folder.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let list = if entry.file_type().is_ok_and(|kind| kind.is_dir()) { &mut folders } else { &mut files };
            list.push(entry.path());
        }
    }
    files
}

fn sizes(files: impl Iterator<Item = Metadata>) -> HashMap<Identity, u64> {
    files.filter(Metadata::is_file).map(|metadata| (identity(&metadata), metadata.len())).collect()
}

/// What all names of one file have in common, be they symbolic or hard links.
pub(super) type Identity = (u64, u128);

#[cfg(unix)]
pub(super) fn identity(metadata: &Metadata) -> Identity {
    use std::os::unix::fs::MetadataExt;
    (metadata.dev(), metadata.ino().into())
}

/// Stable Rust gives no file index here. Taking two files for one at worst keeps a blob that could have gone.
#[cfg(not(unix))]
pub(super) fn identity(metadata: &Metadata) -> Identity {
    let written = metadata.modified().ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
    (metadata.len(), written.unwrap_or_default().as_nanos())
}
