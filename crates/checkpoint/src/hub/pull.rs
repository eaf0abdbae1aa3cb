//! Bringing a revision up to date without harming the snapshot that it names now.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::cache::{ADAPTER_CONFIG, CONFIG, is_commit};
use super::inventory::Folder;
use super::repository::Purpose;
use super::{Download, HubConfig, HubSource};
use crate::{CheckpointError, Source};

/// A download of the commit that a revision names on the hub now. The caller asks [`Self::source`] for every file that
/// it will need, and then calls [`Self::finish`]. Until then, loads keep to the commit that was cached before.
#[derive(Debug)]
pub struct Pull {
    source: HubSource,
}

/// What a [`Pull`] did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Pulled {
    /// The hub id, without a revision.
    pub id: String,
    /// The commit that is now cached.
    pub commit: String,
    /// The commit that the revision named before, if that was another. It stays in the cache.
    pub replaced: Option<String>,
    /// Whether the cache had the commit and all of its files already.
    pub was_current: bool,
    /// The size of the commit's cached files.
    pub bytes: u64,
}

impl Pull {
    /// Takes what [`HubSource::new`] takes, and likewise touches nothing yet.
    pub fn new(
        model: &str,
        revision: Option<&str>,
        config: HubConfig,
        progress: impl Fn(Download<'_>) + Send + Sync + 'static,
    ) -> Result<Self, CheckpointError> {
        let source = HubSource::with_purpose(Purpose::Pull, model, revision, config, Box::new(progress))?;
        if source.repository.config.offline {
            return Err(CheckpointError::Offline { model: source.name() });
        }
        Ok(Self { source })
    }

    /// The files. Unlike a load's, it never takes a file for absent because the hub is silent.
    pub fn source(&self) -> HubSource {
        HubSource { repository: Arc::clone(&self.source.repository) }
    }

    /// Points the revision at the commit.
    pub async fn finish(self) -> Result<Pulled, CheckpointError> {
        let has_config = self.source.size(CONFIG).await?.is_some() || self.source.exists(ADAPTER_CONFIG).await?;
        let Some(commit) = self.source.commit().filter(|_| has_config) else {
            return Err(CheckpointError::MissingFile { model: self.source.name(), file: CONFIG.to_owned() });
        };
        let repository = &*self.source.repository;
        let mut before = Some(commit.to_owned());
        if !is_commit(&repository.revision) {
            before = repository.cache.read_ref(&repository.revision);
            repository.cache.write_ref(&repository.revision, commit)?;
        }
        Ok(Pulled {
            id: repository.id.clone(),
            commit: commit.to_owned(),
            was_current: before.as_deref() == Some(commit) && !repository.has_added.load(Relaxed),
            replaced: before.filter(|before| before != commit),
            bytes: Folder::new(&repository.config.cache, &repository.id).contents(commit).values().sum(),
        })
    }
}
