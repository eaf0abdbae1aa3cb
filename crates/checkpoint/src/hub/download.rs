//! Bringing one file into the cache: lock, resume, check, rename, link.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use ring::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY as SHA1, SHA256};

use super::background::Interest;
use super::cache::{create_parent, file_size, is_hex, unique_name};
use super::client::{Address, Blob, WEB_PAGE};
use super::locks;
use super::repository::Repository;
use super::retry::{Failure, Retry};
use crate::CheckpointError;

const CHUNK_BYTES: usize = 256 << 10;
const REPORT_INTERVAL: Duration = Duration::from_millis(100);

/// The progress of one file, reported at the start, about ten times a second, and with `done == total` at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Download<'a> {
    /// The file's name within the model.
    pub file: &'a str,
    /// The bytes on disk, including those that an earlier run left.
    pub done: u64,
    /// The file's size.
    pub total: u64,
}

pub(super) struct Transfer<'a> {
    pub(super) repository: &'a Repository,
    /// Its revision is a commit.
    pub(super) address: Address<'a>,
    pub(super) blob: &'a Blob,
    pub(super) interest: &'a Interest,
}

impl Transfer<'_> {
    /// Puts the file in its snapshot, downloading only what the cache lacks.
    pub(super) fn run(&self) -> Result<(), CheckpointError> {
        let cache = &self.repository.cache;
        let (Address { revision: commit, file }, Blob { etag, size }) = (self.address, self.blob);
        let blob = cache.blob(etag);
        let resumable = cache.blob(&format!("{etag}.incomplete"));
        let lock = self.lock(&resumable)?;
        if cache.size(commit, file) == Some(*size) {
            return Ok(());
        }
        let is_new = file_size(&blob) != Some(*size);
        if is_new {
            // Without a lock, another process could be writing under the usual name.
            let path = if lock.is_some() { resumable } else { cache.blob(&format!("{}.incomplete", unique_name())) };
            let outcome = self.download(&path);
            if outcome.is_err() && (lock.is_none() || file_size(&path) == Some(0)) {
                fs::remove_file(&path).ok();
            }
            outcome?;
            fs::rename(&path, &blob).map_err(CheckpointError::io("write", &blob))?;
        }
        cache.link(commit, file, etag, is_new)?;
        if is_new {
            self.report(*size);
        }
        Ok(())
    }

    /// Takes the lock that Python also takes, reporting the holder's progress meanwhile. The system releases it when
    /// a process dies. `None` means that the file system has no locks.
    fn lock(&self, partial: &Path) -> Result<Option<File>, CheckpointError> {
        let path = self.repository.cache.lock_file(&self.blob.etag);
        let file = locks::open(&path)?;
        let mut waited = false;
        loop {
            match file.try_lock() {
                Ok(()) => break,
                Err(TryLockError::Error(_)) => return Ok(None),
                Err(TryLockError::WouldBlock) => waited = true,
            }
            self.report_unfinished(file_size(partial).unwrap_or(0));
            if !self.interest.wait(REPORT_INTERVAL) {
                return Err(self.network_error("the download was cancelled"));
            }
        }
        if waited && self.repository.cache.size(self.address.revision, self.address.file).is_some() {
            self.report(self.blob.size);
        }
        Ok(Some(file))
    }

    /// Leaves the whole, checked content at `path`.
    fn download(&self, path: &Path) -> Result<(), CheckpointError> {
        create_parent(path)?;
        let mut partial = Partial::open(path, self.blob).map_err(CheckpointError::io("write", path))?;
        let mut retry = Retry::new(&self.repository.config, self.interest);
        let mut furthest = partial.len;
        let mut was_damaged = false;
        loop {
            match self.receive(&mut partial) {
                Ok(()) if partial.matches(self.blob) => {
                    return partial.file.sync_all().map_err(CheckpointError::io("write", path));
                }
                // The fault may lie in what an earlier run left, so one fresh start is worth its cost.
                Ok(()) => {
                    partial.clear(self.blob)?;
                    if std::mem::replace(&mut was_damaged, true) {
                        return Err(
                            self.network_error("the content does not have the size and hash that the hub states")
                        );
                    }
                    furthest = 0;
                }
                Err(failure) => {
                    if partial.len > furthest {
                        furthest = partial.len;
                        retry.reset();
                    }
                    retry.after(failure)?;
                }
            }
        }
    }

    /// Makes one request, and extends `partial` to at least the expected size.
    fn receive(&self, partial: &mut Partial) -> Result<(), Failure> {
        let size = self.blob.size;
        if partial.len >= size {
            return Ok(());
        }
        self.report_unfinished(partial.len);
        let (mut position, mut body) = self.repository.client.fetch(self.address, partial.len, Some(size))?;
        let mut chunk = vec![0; CHUNK_BYTES];
        let mut reported = Instant::now();
        // Reading on at the expected size shows whether the server has more.
        while partial.len <= size {
            if self.interest.is_lost() {
                return Err(self.network_error("the download was cancelled").into());
            }
            let cause = match body.read(&mut chunk) {
                Ok(0) | Err(_) if partial.len == size => break,
                Ok(0) => "the connection closed".to_owned(),
                Err(error) => error.to_string(),
                Ok(count) if position == 0 && is_stray_page(self.address.file, &chunk[..count]) => {
                    return Err(Failure::passing(self.network_error(WEB_PAGE)));
                }
                Ok(count) => {
                    // What an earlier request brought is given up only now that the file's start has really come.
                    if position != partial.len {
                        partial.clear(self.blob)?;
                    }
                    partial.append(&chunk[..count])?;
                    position = partial.len;
                    if reported.elapsed() >= REPORT_INTERVAL {
                        self.report_unfinished(partial.len);
                        reported = Instant::now();
                    }
                    continue;
                }
            };
            let cause = format!("the download stopped after {} of {size} bytes ({cause})", partial.len);
            return Err(Failure::passing(self.network_error(&cause)));
        }
        Ok(())
    }

    /// Keeps `done == total` for the moment when the file is ready.
    fn report_unfinished(&self, done: u64) {
        if done < self.blob.size {
            self.report(done);
        }
    }

    fn report(&self, done: u64) {
        (self.repository.progress)(Download { file: self.address.file, done, total: self.blob.size });
    }

    fn network_error(&self, cause: &str) -> CheckpointError {
        self.repository.client.network_error(self.address, cause)
    }
}

/// A mirror that has itself cached a page under the file's name states that page's size and hash.
fn is_stray_page(file: &str, start: &[u8]) -> bool {
    let start = start.trim_ascii_start();
    let has = |tag: &str| start.get(..tag.len()).is_some_and(|start| start.eq_ignore_ascii_case(tag.as_bytes()));
    (has("<!doctype html") || has("<html")) && !file.ends_with(".html")
}

/// An `.incomplete` file, hashed as it grows.
struct Partial {
    path: PathBuf,
    file: File,
    len: u64,
    /// Present when the etag is a hash to compare with.
    hash: Option<Context>,
}

/// The hub names a large file by its SHA-256, and a small one as Git does: by the SHA-1 of a header and the content.
fn start_hash(blob: &Blob) -> Option<Context> {
    if is_hex(&blob.etag, 40) {
        let mut hash = Context::new(&SHA1);
        hash.update(format!("blob {}\0", blob.size).as_bytes());
        return Some(hash);
    }
    is_hex(&blob.etag, 64).then(|| Context::new(&SHA256))
}

impl Partial {
    fn open(path: &Path, blob: &Blob) -> io::Result<Self> {
        let mut file = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        let mut hash = start_hash(blob);
        if let Some(hash) = &mut hash {
            let mut chunk = vec![0; CHUNK_BYTES];
            loop {
                match file.read(&mut chunk) {
                    Ok(0) => break,
                    Ok(count) => hash.update(&chunk[..count]),
                    Err(error) if error.kind() == ErrorKind::Interrupted => {}
                    Err(error) => return Err(error),
                }
            }
        }
        let len = file.seek(io::SeekFrom::End(0))?;
        Ok(Self { path: path.to_owned(), file, len, hash })
    }

    fn append(&mut self, bytes: &[u8]) -> Result<(), CheckpointError> {
        self.file.write_all(bytes).map_err(CheckpointError::io("write", &self.path))?;
        self.len += bytes.len() as u64;
        if let Some(hash) = &mut self.hash {
            hash.update(bytes);
        }
        Ok(())
    }

    fn clear(&mut self, blob: &Blob) -> Result<(), CheckpointError> {
        self.file.set_len(0).and_then(|()| self.file.rewind()).map_err(CheckpointError::io("write", &self.path))?;
        self.len = 0;
        self.hash = start_hash(blob);
        Ok(())
    }

    fn matches(&self, blob: &Blob) -> bool {
        let hex = |hash: Context| hash.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect::<String>();
        self.len == blob.size && self.hash.clone().is_none_or(|hash| hex(hash) == blob.etag)
    }
}
