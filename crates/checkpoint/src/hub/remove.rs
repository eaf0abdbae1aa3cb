//! Taking a model or one of its revisions out of the cache.
//!
//! Refs go first and blobs last, so that a kill leaves no name on a snapshot that has lost files.

use std::collections::HashSet;
use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use super::inventory::{CachedRevision, Folder, identity, is_cached_id, is_partial};
use super::{locks, shared_store};
use crate::CheckpointError;
use crate::names::{is_relative_path, split_revision};

/// The fewest digits that name a commit, as in Git.
const SHORT_COMMIT: usize = 7;

/// What [`remove_cached`] did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Removed {
    /// The size of the files that are gone. Those that other revisions or models share are not among them.
    pub freed_bytes: u64,
    /// Other branches and tags that name the same commit. If there are any, only the name was removed.
    pub kept_for: Vec<String>,
}

/// Removes `owner/name`, or only `owner/name@revision`, from the folder `cache`.
///
/// A revision is a branch, a tag, or a commit of seven digits or more; a commit takes its names with it, and the last
/// revision takes the model. Links are removed and never followed. A model that any process is downloading, or that
/// Ocellus has loaded, is refused.
pub fn remove_cached(cache: &Path, model: &str) -> Result<Removed, CheckpointError> {
    let (id, revision) = split_revision(model);
    if !is_cached_id(id) || !revision.is_none_or(is_relative_path) {
        let remedy = "write it as owner/name or owner/name@revision";
        return Err(CheckpointError::InvalidName { what: "hub id", value: model.to_owned(), remedy });
    }
    let absent = || CheckpointError::NothingToRemove { model: model.to_owned(), cache: cache.to_owned() };
    let folder = Folder::new(cache, id);
    refuse_link(folder.cache.folder())?;
    if !folder.cache.folder().is_dir() {
        return Err(absent());
    }
    let _lock = locks::exclude(&folder.cache, id)?;
    let (bytes, shared) = (folder.own_bytes(), folder.shared_blobs());
    let kept_for = match revision {
        None => remove_model(&folder).map(|()| Vec::new())?,
        Some(revision) => {
            let mut others = folder.revisions();
            let chosen = others.remove(position(&others, revision)?.ok_or_else(absent)?);
            remove_revision(&folder, revision, chosen, &others)?
        }
    };
    let released: u64 = shared.iter().filter_map(|target| shared_store::release(cache, target)).sum();
    Ok(Removed { freed_bytes: bytes.saturating_sub(folder.own_bytes()) + released, kept_for })
}

fn position(revisions: &[CachedRevision], name: &str) -> Result<Option<usize>, CheckpointError> {
    if let Some(index) = revisions.iter().position(|revision| revision.refs.iter().any(|it| it == name)) {
        return Ok(Some(index));
    }
    let begins_so = |revision: &CachedRevision| name.len() >= SHORT_COMMIT && revision.commit.starts_with(name);
    if revisions.iter().filter(|revision| begins_so(revision)).count() > 1 {
        let remedy = "several cached commits begin so, so give more digits";
        return Err(CheckpointError::InvalidName { what: "revision", value: name.to_owned(), remedy });
    }
    Ok(revisions.iter().position(begins_so))
}

fn remove_model(folder: &Folder<'_>) -> Result<(), CheckpointError> {
    remove(&folder.part("refs"))?;
    remove(&folder.part("snapshots"))?;
    remove(folder.cache.folder())
}

/// Returns the names that keep the commit.
fn remove_revision(
    folder: &Folder<'_>,
    name: &str,
    chosen: CachedRevision,
    others: &[CachedRevision],
) -> Result<Vec<String>, CheckpointError> {
    let CachedRevision { commit, refs, .. } = chosen;
    let is_ref = refs.iter().any(|it| it == name);
    let (dropped, kept): (Vec<_>, Vec<_>) = refs.into_iter().partition(|it| !is_ref || it == name);
    if others.is_empty() && kept.is_empty() {
        return remove_model(folder).map(|()| kept);
    }
    for part in ["refs", "snapshots", "blobs", ".no_exist", "trees"] {
        refuse_link(&folder.part(part))?;
    }
    dropped.iter().try_for_each(|name| remove(&folder.part("refs").join(name)))?;
    if !kept.is_empty() {
        return Ok(kept);
    }

    let own = folder.contents(&commit);
    let needed: HashSet<_> = others.iter().flat_map(|other| folder.contents(&other.commit).into_keys()).collect();
    remove(&folder.cache.snapshot(&commit))?;
    remove(&folder.part(".no_exist").join(&commit))?;
    remove(&folder.part("trees").join(format!("{commit}.json")))?;
    // Nothing says which commit a partial file is for, so it stays while another could need it.
    let keeps_partials = others.iter().any(|other| !other.whole);
    for blob in folder.blobs() {
        let file = fs::metadata(&blob).map(|metadata| identity(&metadata));
        let is_spare = file.is_ok_and(|file| own.contains_key(&file) && !needed.contains(&file));
        if is_spare || (is_partial(&blob) && !keeps_partials) {
            remove(&blob)?;
        }
    }
    Ok(kept)
}

fn refuse_link(path: &Path) -> Result<(), CheckpointError> {
    if path.is_symlink() { Err(CheckpointError::LinkedFolder { path: path.to_owned() }) } else { Ok(()) }
}

/// Removes whatever is at `path`. Neither call follows a link.
fn remove(path: &Path) -> Result<(), CheckpointError> {
    match if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) } {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        outcome => outcome.map_err(CheckpointError::io("remove", path)),
    }
}
