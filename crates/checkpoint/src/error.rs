//! Everything that can go wrong between a model's name and its bytes.

use std::io;
use std::path::PathBuf;

/// Some converters copy their source's index beside the shards that they write.
const STALE_INDEX: &str =
    "the index is left from another export, so get the one that belongs to these shards or export the model again";

/// Why a checkpoint could not be read. Each message is one line that names the cause and the remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CheckpointError {
    /// The model was given as a path, and nothing is there.
    #[error(
        "no such folder: {path:?}; pass a folder that holds config.json or an adapter, or a hub id of the form owner/name"
    )]
    NoSuchFolder { path: PathBuf },

    /// The model was given as the path of a file.
    #[error("{path:?} is a file; pass the folder that holds it and config.json")]
    NotAFolder { path: PathBuf },

    /// The model is in llama.cpp's format.
    #[error(
        "{model} is in the GGUF format, which is not supported; use the safetensors release that it was made from, with --quantize q8 or q4 (quantize in code) to make it smaller"
    )]
    Gguf { model: String },

    /// A model name, revision, file name or setting is malformed.
    #[error("{value:?} is not a valid {what}; {remedy}")]
    InvalidName { what: &'static str, value: String, remedy: &'static str },

    /// The hub does not know the model.
    #[error("{model} is neither a folder nor a model on the hub; check the spelling, or set HF_TOKEN if it is private")]
    ModelNotFound { model: String },

    /// The hub knows the model but not the revision.
    #[error("{model} has no revision {revision:?}; name one of its branches, tags or commits")]
    RevisionNotFound { model: String, revision: String },

    /// The model is gated or private.
    #[error(
        "access to {model} was denied, as it is gated or private; ask for access or accept its terms at \
         https://huggingface.co/{model}, and set HF_TOKEN to a current token from https://huggingface.co/settings/tokens \
         that can read it"
    )]
    Denied { model: String },

    /// A file is needed that is not cached, and the network is switched off.
    #[error("{file} of {model} is not in the cache and HF_HUB_OFFLINE is set; unset it to download the file")]
    NotCached { model: String, file: String },

    /// A pull was asked for, and the network is switched off.
    #[error("cannot pull {model} while HF_HUB_OFFLINE or TRANSFORMERS_OFFLINE is set; unset it")]
    Offline { model: String },

    /// The model or revision to remove is not in the cache.
    #[error("{model} is not in the cache at {cache:?}; `ocellus list` shows what is")]
    NothingToRemove { model: String, cache: PathBuf },

    /// The model to remove is being downloaded or run.
    #[error("{model} is being downloaded or run, so nothing was removed; stop that program or wait for it")]
    InUse { model: String },

    /// A removal would have to follow a link.
    #[error("{path:?} is a link, and removing follows none; delete it and what it leads to yourself")]
    LinkedFolder { path: PathBuf },

    /// A request failed, or what it brought was damaged.
    #[error("cannot fetch {url}: {cause}; check the connection and try again")]
    Network { url: String, cause: String },

    /// A file that is not a model's could not be fetched.
    #[error("cannot fetch {url}: {cause}; check the URL, or download the file and give its path")]
    Unfetchable { url: String, cause: String },

    /// The body at a URL is larger than its caller allows.
    #[error("cannot fetch {url}: it is larger than the limit of {max_bytes} bytes; raise it, or use a smaller file")]
    TooLarge { url: String, max_bytes: u64 },

    /// The hub is throttling this client. `wait` is the pause that it asked for, in words.
    #[error("the hub is limiting the rate of requests for {model}; wait {wait}, or set HF_TOKEN")]
    RateLimited { model: String, wait: String },

    /// The model lacks a file that it needs.
    #[error("{model} has no {file}; use a complete checkpoint, as transformers' save_pretrained writes it")]
    MissingFile { model: String, file: String },

    /// The index lists a file of weights that the model lacks.
    #[error(
        "{model} has no {file}, which model.safetensors.index.json lists; download that shard or, if the shards have \
         other names, {STALE_INDEX}"
    )]
    MissingShard { model: String, file: String },

    /// A shard does not hold a tensor that the index places in it. `tensor` is quoted.
    #[error("{file} of {model} lacks {tensor}, which model.safetensors.index.json places there; {STALE_INDEX}")]
    StaleIndex { model: String, file: String, tensor: String },

    /// A tensor holds NaN or an infinity.
    #[error(
        "{file} of {model} has a value that is infinite or not a number in the tensor {tensor:?}; the weights are \
         damaged, so download or export them again"
    )]
    NotFinite { model: String, file: String, tensor: String },

    /// The model has no weights in the safetensors format.
    #[error(
        "{model} has neither model.safetensors nor model.safetensors.index.json; use a checkpoint in the safetensors \
         format, or convert this one with transformers' save_pretrained"
    )]
    NoWeights { model: String },

    /// A file is the small text that Git LFS leaves in place of the content.
    #[error("{file} of {model} is a Git LFS pointer, not the file itself; run `git lfs pull` in the model's folder")]
    LfsPointer { model: String, file: String },

    /// A file is damaged, or is not what its name says. `cause` continues a sentence that starts with the file.
    #[error("{file} of {model} {cause}; download or export it again")]
    Invalid { model: String, file: String, cause: String },

    /// A read asked for bytes that do not exist.
    #[error("cannot read {len} bytes at offset {offset} of {what}, which has {size}; keep the range within its size")]
    OutOfRange { what: String, offset: u64, len: usize, size: u64 },

    /// A source outside this crate failed, and has its own words for it.
    #[error("{message}")]
    Reported { code: &'static str, message: String },

    /// The operating system refused to read or write a file.
    #[error("cannot {action} {path:?}: {cause}; {}", io_remedy(cause))]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
}

impl CheckpointError {
    /// A stable name for the kind of error, for programs to match on.
    pub fn code(&self) -> &'static str {
        match self {
            Self::NoSuchFolder { .. } | Self::NotAFolder { .. } | Self::ModelNotFound { .. } => "model_not_found",
            Self::Gguf { .. } => "unsupported_model",
            Self::InvalidName { .. } => "invalid_name",
            Self::RevisionNotFound { .. } => "revision_not_found",
            Self::Denied { .. } => "access_denied",
            Self::NotCached { .. } | Self::NothingToRemove { .. } => "not_cached",
            Self::Offline { .. } => "offline",
            Self::InUse { .. } => "in_use",
            Self::Network { .. } | Self::Unfetchable { .. } => "network",
            Self::TooLarge { .. } => "limit_exceeded",
            Self::RateLimited { .. } => "rate_limited",
            Self::MissingFile { .. } | Self::MissingShard { .. } | Self::NoWeights { .. } => "missing_file",
            Self::LfsPointer { .. } | Self::Invalid { .. } | Self::StaleIndex { .. } => "invalid_checkpoint",
            Self::NotFinite { .. } => "not_a_number",
            Self::OutOfRange { .. } => "out_of_range",
            Self::Reported { code, .. } => code,
            Self::Io { .. } | Self::LinkedFolder { .. } => "io",
        }
    }

    /// Wraps an I/O error, for use with `map_err`.
    #[cfg(not(target_family = "wasm"))]
    pub(crate) fn io(action: &'static str, path: &std::path::Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.to_owned(), cause }
    }
}

fn io_remedy(cause: &io::Error) -> &'static str {
    use io::ErrorKind::*;
    match cause.kind() {
        StorageFull | QuotaExceeded => "free some space, or set HF_HOME to a folder on a larger disk",
        PermissionDenied | ReadOnlyFilesystem => "fix its permissions, or use another folder (HF_HOME moves the cache)",
        FileTooLarge => {
            "raise the limit on a file's size, or set HF_HOME to a folder on a disk that takes larger files"
        }
        OutOfMemory => "close other programs and try again",
        _ => "check the path and its disk",
    }
}

/// Quotes text that a file or a server supplied, so that a message stays one short line free of control characters.
pub(crate) fn quoted(text: &str) -> String {
    match text.char_indices().nth(120) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
