//! Reading the files that a command names.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use ocellus::{Config, Input};

use crate::attachment::{Attachment, Location};
use crate::failure::Failure;

/// Far above any config or schema, and far below a checkpoint that is named by mistake.
const MAX_TEXT_BYTES: u64 = 16 << 20;

pub fn unreadable(what: &str, path: &Path, cause: impl Display) -> Failure {
    Failure::Other(format!("cannot read the {what} {}: {cause}", path.display()))
}

/// For an error in opening a file or in reading it through [`utf8`].
pub fn failed_read(what: &str, path: &Path, error: &io::Error) -> Failure {
    let remedy = if error.kind() == io::ErrorKind::InvalidData { "" } else { "; check the path" };
    unreadable(what, path, format!("{error}{remedy}"))
}

pub fn read_text(what: &str, path: &Path) -> Result<String, Failure> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| utf8(file)?.take(MAX_TEXT_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| failed_read(what, path, &error))?;
    if bytes.len() as u64 > MAX_TEXT_BYTES {
        return Err(unreadable(what, path, format!("it is larger than {} MiB; check the path", MAX_TEXT_BYTES >> 20)));
    }
    String::from_utf8(bytes).map_err(|_| unreadable(what, path, "it is not UTF-8 text; save it as that"))
}

/// Drops a byte-order mark, and converts the UTF-16 that one announces. Other bytes stay as they are.
pub fn utf8(source: impl Read + 'static) -> io::Result<Box<dyn BufRead>> {
    let mut source = BufReader::new(source);
    match source.fill_buf()? {
        // Decoding reads ahead, and would wait on a program that sends one short line. Only a mark calls for it.
        [0xef | 0xfe | 0xff, ..] => {
            let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source);
            Ok(Box::new(BufReader::new(decoded)))
        }
        start if is_utf16(start) => {
            let cause = "it looks like UTF-16 without a byte-order mark; save it as UTF-8, or with the mark";
            Err(io::Error::new(io::ErrorKind::InvalidData, cause))
        }
        _ => Ok(Box::new(source)),
    }
}

/// UTF-16 has a zero beside each ASCII character, but not the pairs of zeros that binary files have.
fn is_utf16(start: &[u8]) -> bool {
    let units = start.as_chunks::<2>().0;
    let narrow = units.iter().filter(|unit| unit.contains(&0)).count();
    narrow > units.len() / 4 && !units.contains(&[0, 0])
}

/// A path that a file in `folder` names. Other runtimes take it from the working folder, so that comes first.
pub fn locate(path: &Path, folder: &Path) -> PathBuf {
    let beside = folder.join(path);
    if !path.exists() && beside.exists() { beside } else { path.into() }
}

/// A config, and the folder that its relative paths may start from.
pub struct ConfigFile {
    pub config: Config,
    folder: PathBuf,
}

impl ConfigFile {
    pub fn read(path: &Path) -> Result<Self, Failure> {
        let config = Config::parse(&read_text("config", path)?)
            .map_err(|error| Failure::Other(format!("{}: {error}", path.display())))?;
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        Ok(Self { config, folder: folder.into() })
    }

    pub fn image_paths(&self) -> impl Iterator<Item = PathBuf> {
        self.config.images.iter().map(|path| self.locate(path))
    }

    pub fn images(&self) -> Vec<Attachment> {
        self.image_paths().map(|path| Attachment { kind: Input::Image, location: Location::File(path) }).collect()
    }

    /// The folder or hub id that it names, if any.
    pub fn model(&self) -> Result<Option<String>, Failure> {
        let Some(named) = &self.config.model else { return Ok(None) };
        let folder = if named == "." { self.folder.clone() } else { self.locate(named) };
        if named == "." && !folder.join("config.json").is_file() {
            let release = self.config.release.as_deref().unwrap_or("the one that it was exported from");
            return Err(Failure::Other(format!(
                "the config describes ONNX graphs, and Ocellus runs safetensors; name that release with --model: {release}"
            )));
        }
        match folder.is_dir() {
            true => Ok(Some(folder.display().to_string())),
            false if ocellus::is_hub_id(named) => Ok(Some(named.clone())),
            false => Err(Failure::Other(format!(
                "the config names the model folder {named:?}, which does not exist; name the model with --model"
            ))),
        }
    }

    fn locate(&self, path: &str) -> PathBuf {
        locate(Path::new(path), &self.folder)
    }
}
