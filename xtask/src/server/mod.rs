//! A loopback HTTP server for the page, the test fixtures and models from the hub.

mod connection;
mod models;
mod range;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};
use std::{io, thread};

use anyhow::{Result, anyhow};
use tiny_http::{Header, Response, ResponseBox};

use self::connection::Request;
use self::models::Models;
use self::range::Wanted;

/// Stands in for the demo's `host.json`, and so tells it to take models from here instead of the hub.
const HOST_SETTINGS: &str = r#"{ "models": "/models/" }"#;

/// What a server offers.
pub struct Site {
    /// Folders with the URL prefixes they appear under. The last match wins, and the first is the page's.
    folders: Vec<(String, PathBuf)>,
    models: Models,
}

impl Site {
    /// The folder `page` at `/`, and the hub's models under `/models/`.
    pub fn new(page: impl Into<PathBuf>) -> Self {
        Self { folders: vec![("/".into(), page.into())], models: Models::from_hub() }
    }

    /// Adds a folder of the workspace, under its own path.
    pub fn with_folder(self, folder: &str) -> Self {
        self.with_folder_as(folder, Path::new(folder))
    }

    /// Adds any folder, under `/name/`.
    pub fn with_folder_as(mut self, name: &str, folder: &Path) -> Self {
        self.folders.push((format!("/{name}/"), folder.into()));
        self
    }

    fn answer(&self, request: &Request) -> Result<ResponseBox, Refusal> {
        // Any web page can point its own name at this address, or embed this address to start a download.
        if !request.header("Host").is_some_and(is_loopback) {
            return Err(Refusal(403, "this server answers only to localhost and 127.0.0.1".into()));
        }
        if !matches!(&*request.method, "GET" | "HEAD") {
            return Err(Refusal(405, "only GET and HEAD are served".into()));
        }
        let path = request.url.split('?').next().and_then(decode_path).ok_or_else(Refusal::not_found)?;
        let path = if path == "/" { "/index.html" } else { &path };
        let (content, changed): (Box<dyn Content>, SystemTime) = if path == "/host.json" {
            (Box::new(io::Cursor::new(HOST_SETTINGS)), UNIX_EPOCH)
        } else if let Some(model_file) = path.strip_prefix("/models/") {
            if matches!(request.header("Sec-Fetch-Site"), Some("cross-site" | "same-site")) {
                return Err(Refusal(403, "models are served only to this server's own pages".into()));
            }
            (Box::new(self.models.open(model_file)?), self.models.since)
        } else {
            let file = self.open_file(path).ok_or_else(Refusal::not_found)?;
            let modified = file.metadata().and_then(|metadata| metadata.modified()).unwrap_or(self.models.since);
            (Box::new(file), modified)
        };
        let response = send(content, request.header("Range")).map_err(|error| Refusal(500, error.to_string()))?;
        // Without a validator the browser's store cannot resume a download.
        let tag = format!("\"{}\"", changed.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos());
        Ok(response.with_header(field("Content-Type", content_type(path))).with_header(field("ETag", &tag)))
    }

    fn open_file(&self, path: &str) -> Option<File> {
        let (folder, rest) =
            self.folders.iter().rev().find_map(|(prefix, folder)| Some((folder, path.strip_prefix(prefix)?)))?;
        // Comparing resolved paths covers `..`, absolute paths and links alike.
        let folder = folder.canonicalize().ok()?;
        let file = folder.join(rest).canonicalize().ok().filter(|file| file.starts_with(&folder) && file.is_file())?;
        File::open(file).ok()
    }
}

/// A site and the socket it listens on.
pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    site: Arc<Site>,
}

impl Server {
    /// Listens on `port` of the loopback address; 0 takes any free port.
    pub fn listen(port: u16, site: Site) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .map_err(|error| anyhow!("cannot listen on port {port}: {error}; choose another with --port"))?;
        Ok(Self { address: listener.local_addr()?, listener, site: Arc::new(site) })
    }

    /// The address of the page, with a trailing slash.
    pub fn url(&self) -> String {
        format!("http://{}/", self.address)
    }

    /// Answers requests for ever, each connection on its own thread, so that a download holds up nothing else.
    pub fn serve(self) {
        for stream in self.listener.incoming().flatten() {
            let site = Arc::clone(&self.site);
            thread::spawn(move || {
                // Browsers hang up whenever a tab closes or a load is stopped.
                let _ = connection::serve(&stream, |request| {
                    let response = site.answer(request).unwrap_or_else(Refusal::into_response);
                    response.with_header(field("Cache-Control", "no-store"))
                });
            });
        }
    }
}

/// A status other than success, with its reason.
struct Refusal(u16, String);

impl Refusal {
    fn not_found() -> Self {
        Self(404, "no such file".into())
    }

    fn into_response(self) -> ResponseBox {
        Response::from_string(self.1).with_status_code(self.0).boxed()
    }
}

trait Content: Read + Seek + Send {}
impl<T: Read + Seek + Send> Content for T {}

fn send(mut content: Box<dyn Content>, range: Option<&str>) -> io::Result<ResponseBox> {
    let size = content.seek(SeekFrom::End(0))?;
    let (status, bytes, content_range) = match Wanted::parse(range, size) {
        Wanted::Whole => (200, 0..size, None),
        Wanted::Part(bytes) => (206, bytes.clone(), Some(format!("bytes {}-{}/{size}", bytes.start, bytes.end - 1))),
        Wanted::Unsatisfiable => (416, 0..0, Some(format!("bytes */{size}"))),
    };
    let mut headers = vec![field("Accept-Ranges", "bytes")];
    headers.extend(content_range.map(|value| field("Content-Range", &value)));
    content.seek(SeekFrom::Start(bytes.start))?;
    let length = bytes.end - bytes.start;
    let response = Response::new(status.into(), headers, content.take(length), usize::try_from(length).ok(), None);
    // A chunked answer has no Content-Length, which is how the loader learns a file's size.
    Ok(response.with_chunked_threshold(usize::MAX).boxed())
}

fn field(name: &str, value: &str) -> Header {
    Header::from_bytes(name, value).expect("our own headers are ASCII")
}

/// Any port passes, so that a forwarded one works.
fn is_loopback(host: &str) -> bool {
    let name = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name);
    name == "127.0.0.1" || name.eq_ignore_ascii_case("localhost")
}

fn decode_path(path: &str) -> Option<String> {
    let mut pieces = path.split('%');
    let mut bytes = pieces.next()?.as_bytes().to_vec();
    for piece in pieces {
        let (digits, rest) = piece.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(digits, 16).ok()?);
        bytes.extend(rest.as_bytes());
    }
    String::from_utf8(bytes).ok()
}

fn content_type(path: &str) -> &'static str {
    match Path::new(path).extension().and_then(|extension| extension.to_str()) {
        // A model's files are a stranger's, and must never run as part of this site.
        _ if path.starts_with("/models/") => "application/octet-stream",
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("json") => "application/json",
        Some("wasm") => "application/wasm",
        Some("png") => "image/png",
        Some("jpg" | "jpeg") => "image/jpeg",
        Some("svg") => "image/svg+xml",
        Some("webmanifest") => "application/manifest+json",
        _ => "application/octet-stream",
    }
}
