//! When the cache answers and when the hub is asked. The rules are stated on [`HubSource`](super::HubSource).

use std::collections::HashSet;
use std::fs::File;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use super::background::{Interest, lock};
use super::cache::{ADAPTER_CONFIG, CONFIG, Cache, is_commit};
use super::client::{Address, Blob, Client, Description};
use super::download::Transfer;
use super::retry::{Failure, Retry};
use super::{Download, HubConfig, locks};
use crate::CheckpointError;
use crate::checkpoint::{INDEX, WEIGHTS};

/// A cached file's path and size.
pub(super) type Local = (PathBuf, u64);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// Prefer what is cached.
    Load,
    /// Take the hub's word on the commit and on every file, and leave the ref to [`Pull::finish`](super::Pull::finish).
    Pull,
}

/// One revision of one model, on the hub and in the cache.
pub(super) struct Repository {
    pub(super) id: String,
    pub(super) revision: String,
    pub(super) config: HubConfig,
    pub(super) cache: Cache,
    pub(super) client: Client,
    pub(super) progress: Box<dyn Fn(Download<'_>) + Send + Sync>,
    pub(super) purpose: Purpose,
    pub(super) snapshot: OnceLock<Snapshot>,
    /// Keeps the model from being removed.
    pub(super) claim: OnceLock<Option<File>>,
    /// A file has been added to the snapshot.
    pub(super) has_added: AtomicBool,
}

/// The commit that every file comes from, and what is known about it.
pub(super) struct Snapshot {
    pub(super) commit: String,
    listing: Option<HashSet<String>>,
    /// Files found or taken to be absent, so that the answer never changes within a load.
    absent: Mutex<HashSet<String>>,
    /// The essentials were cached at the start, and no file has proved to be lacking since.
    seems_whole: AtomicBool,
    /// The hub has shown that it has this commit.
    is_served: AtomicBool,
    /// A probe has failed, and no later one should wait again.
    hub_is_down: AtomicBool,
}

/// How hard to try for an answer.
#[derive(Clone, Copy)]
enum Effort<'a> {
    /// One short attempt, since the cache can stand in.
    Probe,
    /// Full time-outs and retries.
    Insist(&'a Interest),
}

impl Repository {
    /// The answer of [`Self::fetch`], if it is settled and takes no waiting.
    pub(super) fn known(&self, file: &str) -> Option<Option<Local>> {
        let snapshot = self.snapshot.get()?;
        if lock(&snapshot.absent).contains(file) {
            return Some(None);
        }
        let commit = &snapshot.commit;
        if let Some(size) = self.cache.size(commit, file) {
            return Some(Some((self.cache.path(commit, file), size)));
        }
        let is_absent = match &snapshot.listing {
            Some(listing) => !listing.contains(file),
            None => self.cache.is_marked_absent(commit, file),
        };
        // transformers never asks for the index when it finds the single file, and so leaves no marker for it.
        let is_needless = file == INDEX && self.cache.size(commit, WEIGHTS).is_some();
        (is_absent || is_needless).then_some(None)
    }

    /// Makes `file` local, or finds that the model has none. This blocks.
    pub(super) fn fetch(&self, file: &str, interest: &Interest) -> Result<Option<Local>, CheckpointError> {
        let snapshot = self.pinned(file, interest)?;
        if let Some(answer) = self.known(file) {
            return Ok(answer);
        }
        let Some(blob) = self.find_once(snapshot, file, interest)? else { return Ok(None) };
        snapshot.seems_whole.store(false, Relaxed);
        let address = Address { revision: &snapshot.commit, file };
        self.claim();
        Transfer { repository: self, address, blob: &blob, interest }.run()?;
        self.has_added.store(true, Relaxed);
        Ok(Some((self.cache.path(&snapshot.commit, file), blob.size)))
    }

    /// Whether the model has `file`, which is not downloaded. This blocks.
    pub(super) fn exists(&self, file: &str, interest: &Interest) -> Result<bool, CheckpointError> {
        let snapshot = self.pinned(file, interest)?;
        match self.known(file) {
            Some(answer) => Ok(answer.is_some()),
            None => Ok(self.find_once(snapshot, file, interest)?.is_some()),
        }
    }

    /// Comes before the first use of the model's folder, and no sooner, so that a mistyped id leaves nothing behind.
    fn claim(&self) {
        self.claim.get_or_init(|| locks::claim(&self.cache));
    }

    fn pinned(&self, file: &str, interest: &Interest) -> Result<&Snapshot, CheckpointError> {
        if let Some(snapshot) = self.snapshot.get() {
            return Ok(snapshot);
        }
        // If two first calls race, both use the winner's commit.
        let snapshot = self.pin(file, interest)?;
        Ok(self.snapshot.get_or_init(|| snapshot))
    }

    /// Chooses the commit. `file` is the first one that the caller wants.
    fn pin(&self, file: &str, interest: &Interest) -> Result<Snapshot, CheckpointError> {
        if self.cache.folder().exists() {
            self.claim();
        }
        if is_commit(&self.revision) {
            return Ok(self.open_snapshot(self.revision.clone(), false));
        }
        let commit = match self.cache.read_ref(&self.revision).filter(|_| self.purpose == Purpose::Load) {
            None => self.resolve(file, Effort::Insist(interest))?,
            Some(cached) if self.cache.has_essentials(&cached) => return Ok(self.open_snapshot(cached, false)),
            // The shards that are cached may be all that some inputs need, so the ref leaves them only for a whole model.
            Some(cached) => match self.resolve(file, Effort::Probe) {
                Ok(commit) if commit == cached || !self.cache.has_a_shard(&cached) => commit,
                Ok(commit) if self.cache.has_essentials(&commit) => commit,
                Ok(commit) if self.is_dropped(&cached) => return Ok(self.open_snapshot(commit, true)),
                _ => return Ok(self.open_snapshot(cached, false)),
            },
        };
        self.claim();
        if self.purpose == Purpose::Load {
            self.cache.write_ref(&self.revision, &commit)?;
        }
        Ok(self.open_snapshot(commit, true))
    }

    /// Whether the hub says that it no longer has `commit`, as after its history was squashed.
    fn is_dropped(&self, commit: &str) -> bool {
        let answer = self.describe(Address { revision: commit, file: INDEX }, Effort::Probe);
        matches!(answer, Ok(Description { blob: None, .. }) | Err(CheckpointError::RevisionNotFound { .. }))
    }

    fn open_snapshot(&self, commit: String, is_served: bool) -> Snapshot {
        Snapshot {
            listing: self.cache.listing(&commit),
            absent: Mutex::default(),
            seems_whole: (self.purpose == Purpose::Load && self.cache.has_essentials(&commit)).into(),
            is_served: is_served.into(),
            hub_is_down: false.into(),
            commit,
        }
    }

    /// The commit that the revision names now. A mirror tells it only for a file that exists.
    fn resolve(&self, file: &str, effort: Effort<'_>) -> Result<String, CheckpointError> {
        let commit_by = |file| self.describe(Address { revision: &self.revision, file }, effort).map(|it| it.commit);
        let mut commit = commit_by(file)?;
        for other in [CONFIG, ADAPTER_CONFIG] {
            if commit.is_none() && other != file {
                commit = commit_by(other)?;
            }
        }
        commit.ok_or_else(|| CheckpointError::ModelNotFound { model: self.name() })
    }

    /// [`Self::find`], after which an absent file is [known](Self::known).
    fn find_once(&self, snapshot: &Snapshot, file: &str, interest: &Interest) -> Result<Option<Blob>, CheckpointError> {
        let blob = self.find(snapshot, file, interest)?;
        lock(&snapshot.absent).extend(blob.is_none().then(|| file.to_owned()));
        Ok(blob)
    }

    /// Whether a file that the cache knows nothing of exists.
    fn find(&self, snapshot: &Snapshot, file: &str, interest: &Interest) -> Result<Option<Blob>, CheckpointError> {
        // With a listing, a file gets this far only if it exists.
        if snapshot.listing.is_some() || !snapshot.seems_whole.load(Relaxed) {
            return self.ask(snapshot, file, Effort::Insist(interest));
        }
        if snapshot.hub_is_down.load(Relaxed) {
            return Ok(None);
        }
        self.ask(snapshot, file, Effort::Probe).or_else(|_| {
            snapshot.hub_is_down.store(true, Relaxed);
            Ok(None)
        })
    }

    /// The hub's word on `file`. An absence is recorded for good, so it must be certain.
    fn ask(&self, snapshot: &Snapshot, file: &str, effort: Effort<'_>) -> Result<Option<Blob>, CheckpointError> {
        let revision = &snapshot.commit;
        let describe = |file| {
            let address = Address { revision, file };
            let description = self.describe(address, effort)?;
            match &description.commit {
                Some(commit) if commit == revision => snapshot.is_served.store(true, Relaxed),
                Some(commit) => {
                    return Err(self.client.network_error(address, format!("the hub sent commit {commit}")));
                }
                None => {}
            }
            Ok(description)
        };
        let Description { commit, blob } = describe(file)?;
        if blob.is_some() {
            return Ok(blob);
        }
        // A mirror's bare 404 looks like that of a gateway whose hub is down, until a file that exists gets through.
        let witnesses = [CONFIG, ADAPTER_CONFIG];
        let mut is_certain = commit.is_some();
        for witness in witnesses {
            is_certain = is_certain || (witness != file && describe(witness)?.commit.is_some());
        }
        if is_certain {
            self.claim();
            self.cache.mark_absent(revision, file);
        } else if !snapshot.is_served.load(Relaxed) {
            return Err(CheckpointError::RevisionNotFound { model: self.id.clone(), revision: revision.clone() });
        } else if witnesses.iter().any(|witness| self.cache.size(revision, witness).is_some()) {
            let cause = "the server now answers 404 even for files that it had";
            return Err(self.client.network_error(Address { revision, file }, cause));
        }
        Ok(None)
    }

    fn describe(&self, address: Address<'_>, effort: Effort<'_>) -> Result<Description, CheckpointError> {
        if self.config.offline {
            return Err(CheckpointError::NotCached { model: self.name(), file: address.file.to_owned() });
        }
        let Effort::Insist(interest) = effort else {
            return self.client.describe(address, self.config.probe_timeout).map_err(Failure::into_error);
        };
        let mut retry = Retry::new(&self.config, interest);
        loop {
            match self.client.describe(address, self.config.metadata_timeout) {
                Ok(description) => return Ok(description),
                Err(failure) => retry.after(failure)?,
            }
        }
    }

    pub(super) fn name(&self) -> String {
        if self.revision == super::DEFAULT_REVISION {
            self.id.clone()
        } else {
            format!("{}@{}", self.id, self.revision)
        }
    }
}
