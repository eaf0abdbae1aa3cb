//! Reading small parts of a hub model's files, with nothing downloaded whole and nothing written to the cache.

use std::io::{self, Read};
use std::sync::{Arc, OnceLock};

use super::client::{Address, Client};
use super::repository::Repository;
use super::retry::{Failure, Retry};
use super::{HubSource, background};
use crate::folder::check_file_name;
use crate::{BoxFuture, CheckpointError, Source};

struct Peek {
    repository: Arc<Repository>,
    /// That of the first file that was found.
    commit: OnceLock<String>,
    /// If the model is cached, this says which files it has, and gives those that are local.
    cached: Option<HubSource>,
}

impl HubSource {
    /// A source for looking at headers. What is cached of a whole model is read from the cache.
    pub fn for_headers(self) -> Box<dyn Source> {
        let Repository { cache, revision, config, .. } = &*self.repository;
        if config.offline {
            return Box::new(self);
        }
        let is_cached = cache.has_essentials(&cache.read_ref(revision).unwrap_or_else(|| revision.replace('/', "")));
        Box::new(Peek {
            repository: self.repository.clone(),
            commit: OnceLock::new(),
            cached: is_cached.then_some(self),
        })
    }
}

impl Peek {
    fn local(&self, file: &str) -> Option<&HubSource> {
        self.cached.as_ref().filter(|_| self.repository.known(file).is_some())
    }

    async fn ask<T: Send + 'static>(
        &self,
        file: &str,
        request: impl Fn(&Client, Address<'_>) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, CheckpointError> {
        check_file_name(file)?;
        let (repository, file) = (self.repository.clone(), file.to_owned());
        let revision = self.commit.get().unwrap_or(&repository.revision).clone();
        let outcome = background::run(move |interest| {
            let mut retry = Retry::new(&repository.config, interest);
            loop {
                match request(&repository.client, Address { revision: &revision, file: &file }) {
                    Ok(answer) => return Ok(answer),
                    Err(failure) => retry.after(failure)?,
                }
            }
        });
        outcome.await.map_err(CheckpointError::io("start a thread to read for", &self.repository.config.cache))?
    }
}

impl Source for Peek {
    fn name(&self) -> String {
        self.repository.name()
    }

    fn size<'a>(&'a self, file: &'a str) -> BoxFuture<'a, Result<Option<u64>, CheckpointError>> {
        Box::pin(async move {
            if let Some(cached) = &self.cached {
                cached.exists(file).await?;
                cached.commit().into_iter().for_each(|commit| drop(self.commit.set(commit.into())));
            }
            if let Some(cached) = self.local(file) {
                return cached.size(file).await;
            }
            let timeout = self.repository.config.metadata_timeout;
            let found = self.ask(file, move |client, address| client.describe(address, timeout)).await?;
            if let Some(commit) = found.commit {
                self.commit.get_or_init(|| commit);
            }
            match found.blob {
                None if self.commit.get().is_none() => Err(CheckpointError::ModelNotFound { model: self.name() }),
                blob => Ok(blob.map(|blob| blob.size)),
            }
        })
    }

    fn read<'a>(&'a self, file: &'a str, offset: u64, len: usize) -> BoxFuture<'a, Result<Vec<u8>, CheckpointError>> {
        if let Some(cached) = self.local(file) {
            return cached.read(file, offset, len);
        }
        Box::pin(self.ask(file, move |client, address| {
            let ((start, mut body), mut bytes) = (client.fetch(address, offset, None)?, vec![0; len]);
            io::copy(&mut body.by_ref().take(offset - start), &mut io::sink())
                .and_then(|_| body.read_exact(&mut bytes))
                .map_err(|error| Failure::passing(client.network_error(address, error)))?;
            Ok(bytes)
        }))
    }
}
