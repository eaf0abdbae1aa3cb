//! `/models/<owner>/<name>/<file>`: the hub's files through the local cache. The browser then shares the native
//! runtime's downloads and token, and needs no CORS headers from a mirror.

use std::collections::HashMap;
use std::io::{self, BufReader, IsTerminal, Read, Seek, SeekFrom};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use futures_lite::future::block_on;
use ocellus_checkpoint::{CheckpointError, Download, HubConfig, HubSource, Source, is_hub_id};

use super::Refusal;

/// How much is read from a source at once.
const SLICE_BYTES: usize = 1 << 20;

type Opener = fn(&str) -> Result<Box<dyn Source>, CheckpointError>;

/// The models asked for so far. Each is opened once, so that all its files come from one revision.
pub struct Models {
    opener: Opener,
    opened: Mutex<HashMap<String, Arc<dyn Source>>>,
    /// No file has changed since then.
    pub since: SystemTime,
}

impl Models {
    /// Models from the hub, each file downloaded on first use.
    pub fn from_hub() -> Self {
        // Not `open_source`: it prefers a local folder to a hub id of the same name, which would expose the checkout.
        Self::new(|model| Ok(Box::new(HubSource::new(model, None, HubConfig::from_env(), show_download)?)))
    }

    /// Models from wherever `opener` finds them.
    pub fn new(opener: Opener) -> Self {
        Self { opener, opened: Mutex::default(), since: SystemTime::now() }
    }

    /// Opens `<owner>/<name>/<file>`.
    pub fn open(&self, path: &str) -> Result<BufReader<ModelFile>, Refusal> {
        let (slash, _) = path.match_indices('/').nth(1).ok_or_else(Refusal::not_found)?;
        let (model, name) = (&path[..slash], &path[slash + 1..]);
        if !is_hub_id(model) || name.split(['/', '\\']).any(|part| part == "..") {
            return Err(Refusal::not_found());
        }
        let source = self.source(model)?;
        let size = block_on(source.size(name))?.ok_or_else(Refusal::not_found)?;
        Ok(BufReader::with_capacity(SLICE_BYTES, ModelFile { source, name: name.to_owned(), size, position: 0 }))
    }

    fn source(&self, model: &str) -> Result<Arc<dyn Source>, CheckpointError> {
        let mut opened = self.opened.lock().unwrap_or_else(PoisonError::into_inner);
        if !opened.contains_key(model) {
            opened.insert(model.to_owned(), (self.opener)(model)?.into());
        }
        Ok(Arc::clone(&opened[model]))
    }
}

/// The page can only wait while a file is first downloaded, so the terminal shows how far it is.
fn show_download(Download { file, done, total }: Download<'_>) {
    if done == total {
        eprintln!("\rDownloaded {file} into the hub cache");
    } else if io::stderr().is_terminal() {
        eprint!("\r{file}: {} of {} MB", done / 1_000_000, total / 1_000_000);
    }
}

impl From<CheckpointError> for Refusal {
    fn from(error: CheckpointError) -> Self {
        // The page sees little more than the status, so the remedy goes to the terminal as well.
        eprintln!("{error}");
        let status = match error.code() {
            "model_not_found" | "revision_not_found" | "invalid_name" | "missing_file" | "not_cached" => 404,
            "access_denied" => 403,
            "rate_limited" => 429,
            _ => 502,
        };
        Self(status, error.to_string())
    }
}

/// One file of a source, read like a local one.
pub struct ModelFile {
    source: Arc<dyn Source>,
    name: String,
    size: u64,
    position: u64,
}

impl Read for ModelFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.size.saturating_sub(self.position).min(buffer.len() as u64) as usize;
        if len > 0 {
            let bytes = block_on(self.source.read(&self.name, self.position, len));
            buffer[..len].copy_from_slice(&bytes.inspect_err(|error| eprintln!("{error}")).map_err(io::Error::other)?);
            self.position += len as u64;
        }
        Ok(len)
    }
}

impl Seek for ModelFile {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.size.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
