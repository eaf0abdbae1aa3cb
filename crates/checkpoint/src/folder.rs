//! A model in a folder on this machine.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use crate::names::is_relative_path;
use crate::{BoxFuture, CheckpointError, Source};

/// The files of a local folder. Symbolic links are followed, as the hub's cache is made of them.
#[derive(Clone, Debug)]
pub struct FolderSource {
    root: PathBuf,
}

impl FolderSource {
    /// The model in the folder at `path`. Nothing is read yet.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { root: path.into() }
    }

    fn file_size(&self, file: &str) -> Result<Option<u64>, CheckpointError> {
        check_file_name(file)?;
        let path = self.root.join(file);
        let invalid =
            |cause: &str| CheckpointError::Invalid { model: self.name(), file: file.into(), cause: cause.into() };
        match fs::metadata(&path) {
            Ok(metadata) if metadata.is_file() => Ok(Some(metadata.len())),
            Ok(_) => Err(invalid("is not a regular file")),
            Err(_) if !self.root.is_dir() => Err(CheckpointError::NoSuchFolder { path: self.root.clone() }),
            Err(error) if error.kind() != ErrorKind::NotFound => Err(CheckpointError::io("read", &path)(error)),
            Err(_) if path.is_symlink() => Err(invalid("is a link to a file that does not exist")),
            Err(_) => Ok(None),
        }
    }
}

pub(crate) fn is_gguf(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gguf"))
}

impl Source for FolderSource {
    fn name(&self) -> String {
        self.root.display().to_string()
    }

    fn size<'a>(&'a self, file: &'a str) -> BoxFuture<'a, Result<Option<u64>, CheckpointError>> {
        Box::pin(async move { self.file_size(file) })
    }

    fn has_gguf_files(&self) -> bool {
        fs::read_dir(&self.root).into_iter().flatten().flatten().any(|entry| is_gguf(&entry.path()))
    }

    fn has_onnx_graphs(&self) -> BoxFuture<'_, bool> {
        Box::pin(async move { holds_onnx(&self.root, 2) })
    }

    fn read<'a>(&'a self, file: &'a str, offset: u64, len: usize) -> BoxFuture<'a, Result<Vec<u8>, CheckpointError>> {
        Box::pin(async move {
            match self.file_size(file)? {
                Some(size) => read_range(&self.root.join(file), size, offset, len),
                None => Err(CheckpointError::MissingFile { model: self.name(), file: file.to_owned() }),
            }
        })
    }
}

/// Exports put their graphs in the folder, or up to two folders down.
fn holds_onnx(folder: &Path, depth: usize) -> bool {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).any(|path| {
        path.extension().is_some_and(|extension| extension == "onnx") || (depth > 0 && holds_onnx(&path, depth - 1))
    })
}

pub(crate) fn check_file_name(file: &str) -> Result<(), CheckpointError> {
    if is_relative_path(file) {
        return Ok(());
    }
    let remedy = "give a relative path that stays inside the model's folder";
    Err(CheckpointError::InvalidName { what: "file name", value: file.to_owned(), remedy })
}

/// Reads a range of the file at `path`, which has `size` bytes. The range is checked before anything is allocated.
pub(crate) fn read_range(path: &Path, size: u64, offset: u64, len: usize) -> Result<Vec<u8>, CheckpointError> {
    if offset.checked_add(len as u64).is_none_or(|end| end > size) {
        return Err(CheckpointError::OutOfRange { what: format!("{path:?}"), offset, len, size });
    }
    let read = || -> io::Result<Vec<u8>> {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(offset))?;
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(len)?;
        if file.take(len as u64).read_to_end(&mut bytes)? < len {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        Ok(bytes)
    };
    read().map_err(CheckpointError::io("read", path))
}
