//! From what a user typed to a source.

use std::path::Path;

use crate::folder::is_gguf;
use crate::{CheckpointError, Download, FolderSource, HubConfig, HubSource, Source, is_hub_id};

/// Opens `model` as [`open_source`] does, to read only small parts of its files. Nothing is added to the cache.
pub fn open_headers(model: &str, revision: Option<&str>) -> Result<Box<dyn Source>, CheckpointError> {
    if Path::new(model).exists() || !is_hub_id(model) {
        return open_source(model, revision, |_| {});
    }
    Ok(HubSource::new(model, revision, HubConfig::from_env(), |_| {})?.for_headers())
}

/// Opens `model`: a folder if one exists under that name, else a hub id, `owner/name` or `owner/name@revision`.
///
/// A folder has no revisions, so `revision` needs a hub id. The hub is set up by [`HubConfig::from_env`] and
/// is not contacted until a file is needed. `progress` is called from the thread that downloads.
pub fn open_source(
    model: &str,
    revision: Option<&str>,
    progress: impl Fn(Download<'_>) + Send + Sync + 'static,
) -> Result<Box<dyn Source>, CheckpointError> {
    let path = Path::new(model);
    if path.is_dir() {
        if let Some(revision) = revision {
            let remedy = "a folder has no revisions, so leave it out";
            return Err(CheckpointError::InvalidName { what: "revision", value: revision.to_owned(), remedy });
        }
        Ok(Box::new(FolderSource::new(path)))
    } else if path.exists() && is_gguf(path) {
        Err(CheckpointError::Gguf { model: model.to_owned() })
    } else if path.exists() {
        Err(CheckpointError::NotAFolder { path: path.to_owned() })
    } else if is_hub_id(model) {
        Ok(Box::new(HubSource::new(model, revision, HubConfig::from_env(), progress)?))
    } else if model.contains("://") {
        let remedy = "pass owner/name in place of a URL, and set HF_ENDPOINT to use another hub";
        Err(CheckpointError::InvalidName { what: "model", value: model.to_owned(), remedy })
    } else {
        Err(CheckpointError::NoSuchFolder { path: path.to_owned() })
    }
}
