//! An image, a video or a recording that is named by a path or a URL, or given as base64.

use std::ffi::OsStr;
use std::fmt::{self, Display};
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use ocellus::{Audio, CheckpointError, Error, Image, Input, MediaError, Part, Video};
use tempfile::TempPath;

use crate::problem::Problem;

const MEGABYTE: u64 = 1_000_000;

/// Pictures that may not be decoded are listed too, so that they are reported and not passed over.
const EXTENSIONS: [(Input, &str); 3] = [
    (Input::Image, "jpg jpeg jfif png webp gif bmp tif tiff heic heif avif jxl"),
    (Input::Video, "mp4 m4v mov webm mkv avi"),
    (Input::Audio, "wav flac mp3 ogg oga opus m4a aac aif aiff"),
];

#[derive(Clone, Debug, PartialEq)]
pub enum Location {
    File(PathBuf),
    Url(String),
    Base64(String),
    Stdin,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Attachment {
    pub kind: Input,
    pub location: Location,
}

/// Temporary files of videos, which are read again when they are answered. Dropping this removes them.
#[derive(Default)]
pub struct Scratch(Vec<TempPath>);

/// Why an attachment cannot be read.
enum Fault {
    Media(MediaError),
    Other(String),
}

impl From<MediaError> for Fault {
    fn from(error: MediaError) -> Self {
        Self::Media(error)
    }
}

/// How PNG, JPEG, GIF and RIFF files begin in base64, which for a small one is as short as a path.
const BASE64_STARTS: [&str; 4] = ["iVBORw0KGg", "/9j/", "R0lGOD", "UklGR"];

impl Location {
    pub fn parse(text: &str) -> Self {
        let after = |scheme: &str| {
            text.split_at_checked(scheme.len()).filter(|(head, _)| head.eq_ignore_ascii_case(scheme)).map(|it| it.1)
        };
        if after("http://").or(after("https://")).is_some() {
            Self::Url(text.into())
        } else if let Some(path) = after("file://") {
            Self::File(path_of_url(path))
        } else if let Some((_, data)) = after("data:").and_then(|rest| rest.split_once(',')) {
            Self::Base64(data.into())
        } else if !text.contains('.') && (text.len() > 1024 || BASE64_STARTS.iter().any(|it| text.starts_with(it))) {
            Self::Base64(text.into())
        } else {
            Self::File(text.into())
        }
    }

    /// On the command line, `-` is standard input.
    pub fn of_argument(argument: &OsStr) -> Self {
        match argument.to_str() {
            Some("-") => Self::Stdin,
            Some(text) => Self::parse(text),
            None => Self::File(argument.into()),
        }
    }

    pub fn path(&self) -> Option<&Path> {
        if let Self::File(path) = self { Some(path) } else { None }
    }

    pub fn is_stdin(&self) -> bool {
        let names = ["/dev/stdin", "/dev/fd/0", "/proc/self/fd/0"].map(Path::new);
        *self == Self::Stdin || self.path().is_some_and(|path| names.contains(&path))
    }

    /// A path that can be read only once, such as the shell's `<(...)`.
    fn is_pipe(&self) -> bool {
        self.path().and_then(|path| path.metadata().ok()).is_some_and(|it| !it.is_file() && !it.is_dir())
    }

    fn bytes(&self, megabytes: u64) -> Result<Vec<u8>, Fault> {
        let most = megabytes.saturating_mul(MEGABYTE);
        let too_large = || {
            let found = format!("it has more than {megabytes} MB");
            Fault::from(MediaError::LimitExceeded { name: "file_megabytes", found, limit: megabytes })
        };
        let mut bytes = Vec::new();
        match self {
            Self::File(path) => {
                let unreadable = |error: io::Error| Fault::Other(format!("{error}; check the path"));
                let file = File::open(path).map_err(unreadable)?;
                let length = file.metadata().map_err(unreadable)?.len();
                if length > most {
                    return Err(too_large());
                }
                bytes.try_reserve_exact(length as usize).map_err(|error| Fault::Other(error.to_string()))?;
                file.take(most.saturating_add(1)).read_to_end(&mut bytes).map_err(unreadable)?;
            }
            Self::Url(url) => {
                bytes = ocellus::fetch(url, most).map_err(|error| match error {
                    Error::Checkpoint(CheckpointError::TooLarge { .. }) => too_large(),
                    Error::Checkpoint(CheckpointError::Unfetchable { cause, .. }) => {
                        Fault::Other(format!("{cause}; check the URL"))
                    }
                    other => Fault::Other(other.to_string()),
                })?;
            }
            Self::Base64(text) => {
                let digits = text.bytes().filter(|byte| !byte.is_ascii_whitespace());
                if digits.clone().filter(|&byte| byte != b'=').count() as u64 * 3 / 4 > most {
                    return Err(too_large());
                }
                let decoded = STANDARD_PAD_INDIFFERENT.decode(digits.collect::<Vec<_>>());
                bytes = decoded.map_err(|_| Fault::Other("it is not valid base64".into()))?;
            }
            Self::Stdin => {
                let read = io::stdin().take(most.saturating_add(1)).read_to_end(&mut bytes);
                read.map_err(|error| Fault::Other(error.to_string()))?;
            }
        }
        if bytes.len() as u64 > most { Err(too_large()) } else { Ok(bytes) }
    }
}

impl Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => write!(formatter, "{}", path.display()),
            Self::Url(url) => formatter.write_str(&ocellus::shown_url(url)),
            Self::Base64(_) => formatter.write_str("given as base64"),
            Self::Stdin => formatter.write_str("on standard input"),
        }
    }
}

/// The path that follows `file://`, with its percent escapes undone.
fn path_of_url(text: &str) -> PathBuf {
    let text = text.strip_prefix("localhost").filter(|path| path.starts_with('/')).unwrap_or(text);
    let text = text.strip_prefix('/').filter(|path| cfg!(windows) && path.get(1..2) == Some(":")).unwrap_or(text);
    let mut pieces = text.split('%');
    let mut bytes = pieces.next().unwrap_or_default().as_bytes().to_vec();
    for piece in pieces {
        let escaped = piece.split_at_checked(2).filter(|(digits, _)| !digits.starts_with('+'));
        let escaped = escaped.and_then(|(digits, rest)| Some((u8::from_str_radix(digits, 16).ok()?, rest)));
        let (byte, rest) = escaped.unwrap_or((b'%', piece));
        bytes.push(byte);
        bytes.extend(rest.as_bytes());
    }
    #[cfg(unix)]
    let path = <std::ffi::OsString as std::os::unix::ffi::OsStringExt>::from_vec(bytes);
    #[cfg(not(unix))]
    let path = String::from_utf8_lossy(&bytes).into_owned();
    path.into()
}

/// The kind of input that a file's extension stands for.
pub fn kind_of(path: &Path) -> Option<Input> {
    let extension = path.extension()?.to_str()?.to_ascii_lowercase();
    EXTENSIONS.iter().find(|(_, known)| known.split(' ').any(|each| each == extension)).map(|(kind, _)| *kind)
}

impl Attachment {
    pub fn read(&self, scratch: &mut Scratch) -> Result<Part, Problem> {
        self.decode(scratch).map_err(|fault| {
            let code = match (&fault, self.kind) {
                (Fault::Media(error @ MediaError::LimitExceeded { .. }), _) => error.code(),
                (_, Input::Audio) => "invalid_audio",
                (_, Input::Video) => "invalid_video",
                _ => "invalid_image",
            };
            let cause = match fault {
                Fault::Media(error) => error.to_string(),
                Fault::Other(cause) => cause,
            };
            Problem::new(code, format!("cannot read the {self}: {cause}"))
        })
    }

    /// A sound or a video on disk is read a piece at a time, so its file may be of any size.
    fn decode(&self, scratch: &mut Scratch) -> Result<Part, Fault> {
        let all = crate::limits::get();
        let limits = all.media();
        let whole = || self.location.bytes(all.file_megabytes);
        Ok(match (self.kind, self.location.path()) {
            (Input::Audio, Some(path)) if !self.location.is_pipe() => Part::Audio(Audio::open_within(path, limits)?),
            (Input::Audio, _) => {
                let bytes = whole()?;
                Part::Audio(match Audio::decode_within(&bytes, limits) {
                    // ffmpeg has the other codecs, and takes only files.
                    Err(MediaError::UnsupportedAudio { .. }) => Audio::open_within(spool(&bytes)?, limits)?,
                    decoded => decoded?,
                })
            }
            (Input::Video, Some(path)) if !self.location.is_pipe() => Part::Video(Video::open_within(path, limits)?),
            (Input::Video, _) => {
                let file = spool(&whole()?)?;
                let video = Video::open_within(&file, limits)?;
                scratch.0.push(file);
                Part::Video(video)
            }
            _ => Part::Image(Image::decode_within(&whole()?, limits)?),
        })
    }
}

impl Display for Attachment {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.kind, self.location)
    }
}

fn spool(bytes: &[u8]) -> Result<TempPath, Fault> {
    let written = tempfile::Builder::new().prefix("ocellus-").tempfile().and_then(|mut file| {
        file.write_all(bytes)?;
        Ok(file.into_temp_path())
    });
    written.map_err(|error| Fault::Other(format!("it cannot be copied to a temporary file: {error}")))
}
