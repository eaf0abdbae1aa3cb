//! An image, a video or a recording that is named by a path or a URL, or given as base64.

use std::ffi::OsStr;
use std::fmt::{self, Display};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use ocellus::{Audio, Image, Input, MediaError, Part, Video};
use tempfile::TempPath;

use crate::problem::Problem;

/// The most that is taken from a URL or a pipe.
const MAX_BYTES: u64 = 512 << 20;

/// Pictures that cannot be decoded are listed too, so that they are reported and not passed over.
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

    fn bytes(&self) -> Result<Vec<u8>, String> {
        match self {
            Self::File(path) => std::fs::read(path).map_err(|error| format!("{error}; check the path")),
            Self::Url(url) => ocellus::fetch(url, MAX_BYTES).map_err(|error| match error {
                ocellus::Error::Checkpoint(ocellus::CheckpointError::Unfetchable { cause, .. }) => {
                    format!("{cause}; check the URL")
                }
                other => other.to_string(),
            }),
            Self::Base64(text) => {
                let digits: Vec<u8> = text.bytes().filter(|byte| !byte.is_ascii_whitespace()).collect();
                STANDARD_PAD_INDIFFERENT.decode(digits).map_err(|_| "it is not valid base64".into())
            }
            Self::Stdin => {
                let mut bytes = Vec::new();
                match io::stdin().take(MAX_BYTES + 1).read_to_end(&mut bytes) {
                    Ok(count) if count as u64 <= MAX_BYTES => Ok(bytes),
                    Ok(_) => Err(format!("it is larger than {} MiB; give it as a file", MAX_BYTES >> 20)),
                    Err(error) => Err(error.to_string()),
                }
            }
        }
    }
}

/// A URL is shown without its query and its user, which may be credentials.
impl Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => write!(formatter, "{}", path.display()),
            Self::Url(url) => {
                let (scheme, rest) = url.split_once("://").unwrap_or_default();
                let rest = rest.split(['?', '#']).next().unwrap_or_default();
                let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
                write!(formatter, "{scheme}://{}{path}", authority.rsplit('@').next().unwrap_or_default())
            }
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
        let escaped =
            piece.split_at_checked(2).and_then(|(digits, rest)| Some((u8::from_str_radix(digits, 16).ok()?, rest)));
        let (byte, rest) = escaped.unwrap_or((b'%', piece));
        bytes.push(byte);
        bytes.extend(rest.as_bytes());
    }
    String::from_utf8_lossy(&bytes).into_owned().into()
}

/// The kind of input that a file's extension stands for.
pub fn kind_of(path: &Path) -> Option<Input> {
    let extension = path.extension()?.to_str()?.to_ascii_lowercase();
    EXTENSIONS.iter().find(|(_, known)| known.split(' ').any(|each| each == extension)).map(|(kind, _)| *kind)
}

impl Attachment {
    pub fn read(&self, scratch: &mut Scratch) -> Result<Part, Problem> {
        let code = match self.kind {
            Input::Audio => "invalid_audio",
            Input::Video => "invalid_video",
            _ => "invalid_image",
        };
        self.decode(scratch).map_err(|cause| Problem::new(code, format!("cannot read the {self}: {cause}")))
    }

    fn decode(&self, scratch: &mut Scratch) -> Result<Part, String> {
        let part = match (self.kind, &self.location) {
            (Input::Audio, Location::File(path)) => Audio::open(path).map(Part::Audio),
            (Input::Audio, other) => {
                let bytes = other.bytes()?;
                match Audio::decode(&bytes) {
                    // ffmpeg has the other codecs, and takes only files.
                    Err(MediaError::UnsupportedAudio { .. }) => Audio::open(spool(&bytes)?),
                    decoded => decoded,
                }
                .map(Part::Audio)
            }
            (Input::Video, Location::File(path)) => Video::open(path).map(Part::Video),
            (Input::Video, other) => {
                let file = spool(&other.bytes()?)?;
                let video = Video::open(&file);
                scratch.0.push(file);
                video.map(Part::Video)
            }
            (_, location) => Image::decode(&location.bytes()?).map(Part::Image),
        };
        part.map_err(|error| error.to_string())
    }
}

impl Display for Attachment {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.kind, self.location)
    }
}

fn spool(bytes: &[u8]) -> Result<TempPath, String> {
    let written = tempfile::Builder::new().prefix("ocellus-").tempfile().and_then(|mut file| {
        file.write_all(bytes)?;
        Ok(file.into_temp_path())
    });
    written.map_err(|error| format!("it cannot be copied to a temporary file: {error}"))
}
