//! The file locks that keep a removal apart from downloads and loaded models.
//!
//! The system releases a lock when its process dies. Lock files are never deleted: a process that had just opened one
//! would lock a file that no other can see.

use std::fs::{self, File, TryLockError};
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use super::cache::{Cache, create_parent};
use crate::CheckpointError;

/// No etag has a dot, so this is no blob's lock.
const USE: &str = "ocellus.use";
/// Long enough for a process that has just been stopped to let go.
const PATIENCE: Duration = Duration::from_secs(1);

pub(super) fn open(path: &Path) -> Result<File, CheckpointError> {
    create_parent(path)?;
    // In a shared cache the file may be another user's, and reading it is enough to lock it.
    let file = File::options().read(true).write(true).create(true).truncate(false).open(path);
    file.or_else(|error| File::open(path).or(Err(error))).map_err(CheckpointError::io("create", path))
}

/// Marks the model as in use, after any removal in progress. A cache that is read-only or has no locks still loads.
pub(super) fn claim(cache: &Cache) -> Option<File> {
    open(&cache.lock_file(USE)).ok().filter(|file| file.lock_shared().is_ok())
}

/// Keeps every other user out of the model until the file is dropped, or fails if there is one.
pub(super) fn exclude(cache: &Cache, id: &str) -> Result<File, CheckpointError> {
    let path = cache.lock_file(USE);
    let file = open(&path)?;
    // Python knows only the locks of single blobs.
    let is_downloading = || {
        let entries = fs::read_dir(cache.lock_folder()).into_iter().flatten().flatten();
        let mut others = entries.map(|entry| entry.path()).filter(|other| *other != path && other.is_file());
        others.any(|other| File::open(other).is_ok_and(|other| is_taken(other.try_lock_shared())))
    };
    if acquire(&file) && !is_downloading() { Ok(file) } else { Err(CheckpointError::InUse { model: id.to_owned() }) }
}

/// Locks `file`, unless another holds it for long. On a file system without locks, nobody does.
pub(super) fn acquire(file: &File) -> bool {
    let start = Instant::now();
    while is_taken(file.try_lock()) {
        if start.elapsed() > PATIENCE {
            return false;
        }
        thread::sleep(Duration::from_millis(20));
    }
    true
}

fn is_taken(attempt: Result<(), TryLockError>) -> bool {
    matches!(attempt, Err(TryLockError::WouldBlock))
}
