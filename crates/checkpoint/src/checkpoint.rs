//! The files of a model as text, JSON and tensors.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::quoted;
use crate::names::is_relative_path;
use crate::safetensors::{self, PREFIX_BYTES};
use crate::{CheckpointError, Source, TensorInfo};

pub(crate) const WEIGHTS: &str = "model.safetensors";
pub(crate) const INDEX: &str = "model.safetensors.index.json";

/// The largest text file that is read. Published tokenizers reach about a quarter of this.
pub const MAX_TEXT_BYTES: u64 = 128 << 20;
/// The largest file that is read as a tree of JSON values, which can take 40 times its size.
const MAX_TREE_BYTES: u64 = 16 << 20;
/// The largest text that is remembered. Configs and indexes are smaller, and most tokenizers larger.
const REMEMBERED_TEXT_BYTES: u64 = 1 << 20;
/// Enough of a file's start to tell what it is.
const SNIFF_BYTES: u64 = 256;

/// A model in the layout that transformers saves, over any [`Source`].
pub struct Checkpoint {
    source: Box<dyn Source>,
    memory: Mutex<Memory>,
}

/// What has been read, by file. A load asks for these twice, once to check and once to upload, and over a network each
/// read is a round trip.
#[derive(Default)]
struct Memory {
    texts: BTreeMap<String, String>,
    headers: BTreeMap<String, BTreeMap<String, TensorInfo>>,
}

/// The part of the index that matters: which shard holds each tensor.
#[derive(Deserialize)]
pub(crate) struct Index {
    pub(crate) weight_map: BTreeMap<String, String>,
}

impl Checkpoint {
    /// Wraps `source`. Nothing is read yet.
    pub fn new(source: Box<dyn Source>) -> Self {
        Self { source, memory: Mutex::default() }
    }

    /// What messages call the model.
    pub fn name(&self) -> String {
        self.source.name()
    }

    /// Where its files come from.
    pub fn source(&self) -> &dyn Source {
        self.source.as_ref()
    }

    /// The text of `file` without a byte-order mark, or `None` if there is no such file.
    pub async fn text(&self, file: &str) -> Result<Option<String>, CheckpointError> {
        self.text_within(file, MAX_TEXT_BYTES).await
    }

    async fn text_within(&self, file: &str, limit: u64) -> Result<Option<String>, CheckpointError> {
        let known = self.memory().texts.get(file).cloned();
        if known.is_some() {
            return Ok(known);
        }
        let Some(size) = self.source.size(file).await? else { return Ok(None) };
        if size > limit {
            return Err(self.invalid(file, format!("has {size} bytes, and a text file of its kind may have {limit}")));
        }
        let bytes = self.read_exact(file, 0, size as usize).await?;
        self.refuse_stand_in(file, &bytes)?;
        let text = decode(bytes).ok_or_else(|| self.invalid(file, "is not UTF-8 text"))?;
        if size <= REMEMBERED_TEXT_BYTES {
            self.memory().texts.insert(file.into(), text.clone());
        }
        Ok(Some(text))
    }

    /// The parsed content of `file`, or `None` if there is no such file.
    pub async fn json(&self, file: &str) -> Result<Option<Value>, CheckpointError> {
        self.parsed(file, MAX_TREE_BYTES).await
    }

    /// Like [`Self::text`], but a missing file is an error.
    pub async fn required_text(&self, file: &str) -> Result<String, CheckpointError> {
        self.text(file).await?.ok_or_else(|| self.missing(file))
    }

    /// Like [`Self::json`], but a missing file is an error.
    pub async fn required_json(&self, file: &str) -> Result<Value, CheckpointError> {
        self.json(file).await?.ok_or_else(|| self.missing(file))
    }

    /// Every tensor by name, from `model.safetensors`, or else from the shards of `model.safetensors.index.json`. That is
    /// transformers' order, and some converters leave their source's index beside a single file.
    ///
    /// Only headers are read. Each tensor is checked to lie inside its file, apart from the others, and to have the
    /// size that its shape and type imply.
    pub async fn tensors(&self) -> Result<BTreeMap<String, TensorInfo>, CheckpointError> {
        self.tensors_except(&[]).await
    }

    /// [`Self::tensors`] without those whose names contain any of `parts`. A shard that holds no others is not touched.
    pub async fn tensors_except(&self, parts: &[&str]) -> Result<BTreeMap<String, TensorInfo>, CheckpointError> {
        let wanted = |name: &str| !parts.iter().any(|part| name.contains(part));
        let mut tensors = match self.tensors_in(WEIGHTS).await? {
            Some(tensors) => tensors,
            None => {
                let index = self.parsed::<Index>(INDEX, MAX_TEXT_BYTES).await?;
                let mut index = index.ok_or_else(|| CheckpointError::NoWeights { model: self.name() })?;
                index.weight_map.retain(|name, _| wanted(name));
                self.sharded_tensors(index).await?
            }
        };
        tensors.retain(|name, _| wanted(name));
        Ok(tensors)
    }

    /// Makes sure that a range of a file can be read later without the network.
    pub async fn keep(&self, file: &str, offset: u64, len: usize) -> Result<(), CheckpointError> {
        self.source.keep(file, offset, len).await
    }

    /// Whether there are ONNX graphs and no safetensors. What cannot be found out counts as no.
    pub async fn is_onnx_export(&self) -> bool {
        self.lacks_weights().await && self.source.has_onnx_graphs().await
    }

    /// Whether there are GGUF files and no safetensors, likewise.
    pub async fn is_gguf_export(&self) -> bool {
        self.source.has_gguf_files() && self.lacks_weights().await
    }

    /// Whether there are neither safetensors nor their index, likewise.
    pub async fn lacks_weights(&self) -> bool {
        for file in [WEIGHTS, INDEX] {
            if !matches!(self.source.exists(file).await, Ok(false)) {
                return false;
            }
        }
        true
    }

    /// `len` bytes of `tensor`, starting `offset` bytes into it.
    pub async fn read(&self, tensor: &TensorInfo, offset: u64, len: usize) -> Result<Vec<u8>, CheckpointError> {
        let fits = offset.checked_add(len as u64).is_some_and(|end| end <= tensor.bytes);
        let Some(start) = tensor.offset.checked_add(offset).filter(|_| fits) else {
            let what = format!("a tensor in {}", tensor.file);
            return Err(CheckpointError::OutOfRange { what, offset, len, size: tensor.bytes });
        };
        self.read_exact(&tensor.file, start, len).await
    }

    async fn sharded_tensors(&self, index: Index) -> Result<BTreeMap<String, TensorInfo>, CheckpointError> {
        let shards: BTreeSet<&str> = index.weight_map.values().map(String::as_str).collect();
        if shards.is_empty() {
            return Err(self.invalid(INDEX, "lists no tensors"));
        }
        if let Some(shard) = shards.iter().find(|shard| !is_relative_path(shard)) {
            return Err(self.invalid(INDEX, format!("names a shard outside the model's folder: {}", quoted(shard))));
        }
        let mut tensors = BTreeMap::<String, TensorInfo>::new();
        for shard in shards {
            let missing = || CheckpointError::MissingShard { model: self.name(), file: shard.to_owned() };
            for (name, tensor) in self.tensors_in(shard).await?.ok_or_else(missing)? {
                if let Some(first) = tensors.get(&name) {
                    return Err(self.invalid(shard, format!("holds {}, and so does {}", quoted(&name), first.file)));
                }
                tensors.insert(name, tensor);
            }
        }
        // A tensor that the index leaves out is kept, as transformers keeps it.
        for (name, shard) in &index.weight_map {
            if tensors.get(name).is_none_or(|tensor| tensor.file != *shard) {
                return Err(CheckpointError::StaleIndex {
                    model: self.name(),
                    file: shard.clone(),
                    tensor: quoted(name),
                });
            }
        }
        Ok(tensors)
    }

    /// The tensors of one safetensors file, or `None` if there is no such file.
    pub async fn tensors_in(&self, file: &str) -> Result<Option<BTreeMap<String, TensorInfo>>, CheckpointError> {
        let known = self.memory().headers.get(file).cloned();
        if known.is_some() {
            return Ok(known);
        }
        let Some(size) = self.source.size(file).await? else { return Ok(None) };
        let start = self.read_exact(file, 0, size.min(SNIFF_BYTES) as usize).await?;
        self.refuse_stand_in(file, &start)?;
        let length = safetensors::header_length(&start, size).map_err(|cause| self.invalid(file, cause))?;
        let header = self.read_exact(file, PREFIX_BYTES, length).await?;
        let tensors = safetensors::parse_header(&header, file, size).map_err(|cause| self.invalid(file, cause))?;
        self.memory().headers.insert(file.into(), tensors.clone());
        Ok(Some(tensors))
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn parsed<T: DeserializeOwned>(&self, file: &str, limit: u64) -> Result<Option<T>, CheckpointError> {
        let Some(text) = self.text_within(file, limit).await? else { return Ok(None) };
        serde_json::from_str(&text).map(Some).map_err(|error| match error.is_data() {
            true => self.invalid(file, format!("has the wrong structure: {}", quoted(&error.to_string()))),
            false => self.invalid(file, format!("is not valid JSON: {error}")),
        })
    }

    /// Reads a range, without trusting the source to return the right amount. HTTP cannot ask for an empty one.
    async fn read_exact(&self, file: &str, offset: u64, len: usize) -> Result<Vec<u8>, CheckpointError> {
        let bytes = if len == 0 { Vec::new() } else { self.source.read(file, offset, len).await? };
        if bytes.len() != len {
            return Err(self.invalid(file, format!("gave {} bytes at offset {offset} in place of {len}", bytes.len())));
        }
        Ok(bytes)
    }

    /// Refuses what a failed clone or download leaves under a file's name.
    fn refuse_stand_in(&self, file: &str, content: &[u8]) -> Result<(), CheckpointError> {
        let content = content.strip_prefix(UTF8_MARK).unwrap_or(content).trim_ascii_start();
        let starts_with =
            |prefix: &[u8]| content.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix));
        if starts_with(b"version https://git-lfs.") {
            Err(CheckpointError::LfsPointer { model: self.name(), file: file.to_owned() })
        } else if starts_with(b"<!doctype html") || starts_with(b"<html") {
            Err(self.invalid(file, "is an HTML page, not the file itself"))
        } else {
            Ok(())
        }
    }

    fn invalid(&self, file: &str, cause: impl Into<String>) -> CheckpointError {
        CheckpointError::Invalid { model: self.name(), file: file.to_owned(), cause: cause.into() }
    }

    fn missing(&self, file: &str) -> CheckpointError {
        CheckpointError::MissingFile { model: self.name(), file: file.to_owned() }
    }
}

impl std::fmt::Debug for Checkpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Checkpoint").field(&self.name()).finish()
    }
}

const UTF8_MARK: &[u8] = b"\xef\xbb\xbf";

/// Decodes UTF-8, or the UTF-16 with a byte-order mark that Windows editors save, and drops the mark.
fn decode(mut bytes: Vec<u8>) -> Option<String> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| match bytes.as_chunks() {
        (pairs, []) => char::decode_utf16(pairs.iter().copied().map(unit)).map(Result::ok).collect(),
        _ => None,
    };
    match bytes.as_slice() {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        _ => {
            if bytes.starts_with(UTF8_MARK) {
                bytes.drain(..UTF8_MARK.len());
            }
            String::from_utf8(bytes).ok()
        }
    }
}
