//! A model on the Hugging Face hub, kept in the cache that Python's `huggingface_hub` also uses.

mod background;
mod cache;
mod client;
mod config;
mod download;
mod repository;
mod retry;
mod url;

use std::fmt;
use std::sync::{Arc, OnceLock};

pub use config::HubConfig;
pub use download::Download;

use crate::folder::{check_file_name, read_range};
use crate::names::{is_relative_path, is_repository, split_revision};
use crate::{BoxFuture, CheckpointError, Source};
use cache::Cache;
use client::Client;
use repository::{Local, Repository};

const DEFAULT_REVISION: &str = "main";

/// The files of a hub model. Asking for a file's size or content downloads all of it, on another thread; dropping the
/// future stops the download, and the next one resumes it.
///
/// - The first request fixes the commit for all later ones. If the revision's cached snapshot has the config, the
///   tokenizer and all weights, that is the commit, and the hub is not asked for a newer one unless
///   [`HubConfig::refresh`] is set.
/// - The cache alone answers for a file that it holds, that it has marked absent, or that Python's listing of the
///   commit leaves out.
/// - About any other file the hub is asked, and a failure is an error. The exception is a snapshot that has the config,
///   the tokenizer and all weights, and no listing: there the hub gets [`HubConfig::probe_timeout`] to answer. If it
///   does not, such files count as absent for this source only, and the hub is not asked again.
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
            progress: Box::new(progress),
            snapshot: OnceLock::new(),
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
        let (repository, file) = (Arc::clone(&self.repository), file.to_owned());
        let outcome = background::run(move |interest| repository.fetch(&file, interest)).await;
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
