//! A temporary file, for what must be read twice, out of order or by ffmpeg.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::{env, io, process};

/// A file that only its owner can read. Dropping this removes it.
pub(crate) struct Spool(PathBuf);

impl Spool {
    /// An empty one, and its writing end.
    pub(crate) fn create() -> io::Result<(Spool, File)> {
        let path = env::temp_dir().join(format!("ocellus-{:016x}", RandomState::new().hash_one(process::id())));
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let file = options.write(true).create_new(true).open(&path)?;
        Ok((Spool(path), file))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Spool {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}
