//! A model on the Hugging Face hub, kept in the cache that Python's `huggingface_hub` also uses.

mod agent;
mod background;
mod cache;
mod client;
mod config;
mod download;
mod fetch;
mod headers;
mod inventory;
mod locks;
mod peek;
mod pull;
mod remove;
mod repository;
mod retry;
mod shared_store;
mod url;

use std::fmt;
use std::sync::{Arc, OnceLock};

pub use config::HubConfig;
pub use download::Download;
pub use fetch::{fetch, shown_url};
pub use inventory::{CachedModel, CachedRevision, cached_models};
pub use pull::{Pull, Pulled};
pub use remove::{Removed, remove_cached};

use crate::folder::{check_file_name, read_range};
use crate::names::{is_relative_path, is_repository, split_revision};
use crate::{BoxFuture, CheckpointError, Source};
use background::Interest;
use cache::Cache;
use client::Client;
use repository::{Local, Purpose, Repository};

const DEFAULT_REVISION: &str = "main";

/// The files of a hub model. Asking for a file's size or content downloads all of it, on another thread; dropping the
/// future stops the download, and the next one resumes it.
///
/// - The first request fixes the commit for all later ones. If the revision's cached snapshot has the config, the
///   tokenizer and all weights, that is the commit, and the hub is not asked for a newer one. A [`Pull`] asks.
///   A snapshot with only some of its shards is kept to as well, unless the hub has dropped its commit.
/// - The cache alone answers for a file that it holds, that it has marked absent, or that Python's listing of the
///   commit leaves out.
/// - About any other file the hub is asked, and a failure is an error. The exception is a snapshot that has the config,
///   the tokenizer and all weights, and no listing: there the hub gets [`HubConfig::probe_timeout`] to answer. If it
///   does not, such files count as absent for this source only, and the hub is not asked again.
/// - From the first request until the source is dropped, [`remove_cached`] refuses the model, in every process.
pub struct HubSource {
    repository: Arc<Repository>,
}

impl HubSource {
    /// The model `owner/name` or `owner/name@revision`. A revision is a branch, a tag, a ref such as `refs/pr/1` or a
    /// commit, and defaults to `main`. Neither the network nor the cache is touched yet.
    pub fn new(
        model: &str,
        revision: Option<&str>,
        config: HubConfig,
        progress: impl Fn(Download<'_>) + Send + Sync + 'static,
    ) -> Result<Self, CheckpointError> {
        Self::with_purpose(Purpose::Load, model, revision, config, Box::new(progress))
    }

    fn with_purpose(
        purpose: Purpose,
        model: &str,
        revision: Option<&str>,
        config: HubConfig,
        progress: Box<dyn Fn(Download<'_>) + Send + Sync>,
    ) -> Result<Self, CheckpointError> {
        let invalid =
            |what, value: &str, remedy| CheckpointError::InvalidName { what, value: value.to_owned(), remedy };
        let (id, suffix) = split_revision(model);
        if !is_repository(id) {
            return Err(invalid("hub id", id, "write it as owner/name"));
        }
        let revision = revision.or(suffix).unwrap_or(DEFAULT_REVISION);
        if suffix.is_some_and(|suffix| suffix != revision) {
            return Err(invalid(
                "revision",
                revision,
                "the model's name gives another after its @, so drop one of them",
            ));
        }
        if !is_relative_path(revision) {
            return Err(invalid("revision", revision, "name a branch, a tag or a commit"));
        }
        let repository = Repository {
            id: id.to_owned(),
            revision: revision.to_owned(),
            cache: Cache::new(&config.cache, id),
            client: Client::new(id, &config)?,
            config,
            progress,
            purpose,
            snapshot: OnceLock::new(),
            claim: OnceLock::new(),
            has_added: false.into(),
        };
        Ok(Self { repository: Arc::new(repository) })
    }

    /// The commit that the files come from, once the first has been asked for.
    pub fn commit(&self) -> Option<&str> {
        self.repository.snapshot.get().map(|snapshot| snapshot.commit.as_str())
    }

    async fn local(&self, file: &str) -> Result<Option<Local>, CheckpointError> {
        check_file_name(file)?;
        if let Some(answer) = self.repository.known(file) {
            return Ok(answer);
        }
        self.in_background(file, Repository::fetch).await
    }

    async fn in_background<T: Send + 'static>(
        &self,
        file: &str,
        work: fn(&Repository, &str, &Interest) -> Result<T, CheckpointError>,
    ) -> Result<T, CheckpointError> {
        let (repository, file) = (Arc::clone(&self.repository), file.to_owned());
        let outcome = background::run(move |interest| work(&repository, &file, interest)).await;
        outcome.map_err(CheckpointError::io("start a thread to download into", &self.repository.config.cache))?
    }
}

impl Source for HubSource {
    fn name(&self) -> String {
        self.repository.name()
    }

    fn size<'a>(&'a self, file: &'a str) -> BoxFuture<'a, Result<Option<u64>, CheckpointError>> {
        Box::pin(async move { Ok(self.local(file).await?.map(|(_, size)| size)) })
    }

    fn exists<'a>(&'a self, file: &'a str) -> BoxFuture<'a, Result<bool, CheckpointError>> {
        Box::pin(async move {
            check_file_name(file)?;
            self.in_background(file, Repository::exists).await
        })
    }

    fn read<'a>(&'a self, file: &'a str, offset: u64, len: usize) -> BoxFuture<'a, Result<Vec<u8>, CheckpointError>> {
        Box::pin(async move {
            match self.local(file).await? {
                Some((path, size)) => read_range(&path, size, offset, len),
                None => Err(CheckpointError::MissingFile { model: self.name(), file: file.to_owned() }),
            }
        })
    }
}

impl fmt::Debug for HubSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HubSource").field(&self.name()).finish()
    }
}
