//! A hub on loopback that answers as the real one does: small files by a relative redirect, and weights by a redirect
//! to a storage host on another port.

use std::collections::{HashMap, VecDeque};
use std::io::{Cursor, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use futures_lite::future::block_on;
use ocellus_checkpoint::{Checkpoint, CheckpointError, HubConfig, HubSource, Pull, Pulled, Source};
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY as SHA1, SHA256, digest};
use tempfile::TempDir;
use tiny_http::{Header, Method, Request, Response, Server, StatusCode};

use crate::safetensors;

pub const MODEL: &str = "owner/name";
pub const TOKEN: &str = "hf_notarealtoken";
pub const OLD: &str = "1111111111111111111111111111111111111111";
pub const NEW: &str = "2222222222222222222222222222222222222222";
pub const WEIGHTS: &str = "model.safetensors";

/// A way to answer wrongly.
#[derive(Clone, Copy)]
pub enum Fault {
    Status(u16, &'static [(&'static str, &'static str)]),
    /// Never answer.
    Silence,
    /// End the body after so many bytes, having stated no length.
    Cut(usize),
    /// Send so many bytes and then nothing.
    Stall(usize),
    Corrupt,
    Overlong,
    IgnoreRange,
    /// Answer 200 with these headers and this body, of a stated length.
    Other(&'static [(&'static str, &'static str)], &'static str),
    /// The same, with no length.
    OtherChunked(&'static [(&'static str, &'static str)], &'static str),
}

#[derive(Clone, Debug)]
pub struct Seen {
    pub url: String,
    pub time: Instant,
    pub is_get: bool,
    pub on_storage: bool,
    pub authorization: Option<String>,
    pub range: Option<String>,
}

#[derive(Default)]
pub struct State {
    pub refs: HashMap<&'static str, &'static str>,
    pub files: HashMap<(&'static str, &'static str), Vec<u8>>,
    /// Answer directly, and with a bare 404 for anything missing, as mirrors do.
    pub mirror: bool,
    /// Give etags that are no hashes, as some mirrors do.
    pub opaque_etags: bool,
    /// Applies to every request.
    pub outage: Option<Fault>,
    /// Each applies to one request for the weights' content.
    pub faults: VecDeque<Fault>,
    /// The same for any other file.
    pub small_faults: VecDeque<Fault>,
    pub seen: Vec<Seen>,
    held: Vec<Box<dyn Write + Send>>,
}

pub struct Hub {
    pub config: HubConfig,
    state: Arc<Mutex<State>>,
    servers: [Arc<Server>; 2],
    _cache: TempDir,
}

pub fn weights() -> Vec<u8> {
    let data: Vec<u8> = (0..40_000).map(|index| (index % 251) as u8).collect();
    safetensors(r#"{"w":{"dtype":"F32","shape":[10000],"data_offsets":[0,40000]}}"#, &data)
}

pub fn etag(file: &str, content: &[u8]) -> String {
    let hash = match file {
        WEIGHTS => digest(&SHA256, content),
        _ => digest(&SHA1, &[format!("blob {}\0", content.len()).as_bytes(), content].concat()),
    };
    hash.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

impl Hub {
    /// Serves [`MODEL`] at two commits that share their weights, with `main` at the older.
    pub fn start() -> Self {
        let mut state = State { refs: [("main", OLD), ("refs%2Fpr%2F1", NEW)].into(), ..State::default() };
        for commit in [OLD, NEW] {
            state.files.insert((commit, WEIGHTS), weights());
            for file in ["config.json", "tokenizer.json", "generation_config.json", "sub/notes.txt"] {
                state.files.insert((commit, file), format!("{file} {commit}").into_bytes());
            }
        }
        let state = Arc::new(Mutex::new(state));
        let servers = [(); 2].map(|()| Arc::new(Server::http("127.0.0.1:0").unwrap()));
        let [endpoint, storage] = servers.each_ref().map(|server| format!("http://{}", server.server_addr()));
        for (server, on_storage) in servers.iter().cloned().zip([false, true]) {
            let (state, storage) = (Arc::clone(&state), storage.clone());
            thread::spawn(move || {
                for request in server.incoming_requests() {
                    state.lock().unwrap().answer(request, on_storage, &storage);
                }
            });
        }
        let cache = tempfile::tempdir().unwrap();
        let config = HubConfig {
            endpoint,
            token: Some(TOKEN.to_owned()),
            probe_timeout: Duration::from_secs(20),
            retries: 2,
            backoff: Duration::from_millis(1),
            ..HubConfig::new(cache.path())
        };
        Self { config, state, servers, _cache: cache }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// The requests since the last call.
    pub fn requests(&self) -> Vec<Seen> {
        std::mem::take(&mut self.state().seen)
    }

    pub fn source(&self, revision: Option<&str>) -> HubSource {
        HubSource::new(MODEL, revision, self.config.clone(), |_| {}).unwrap()
    }

    pub fn open(&self) -> Checkpoint {
        Checkpoint::new(Box::new(self.source(None)))
    }

    /// Pulls what a loader would ask for, of which the hub lacks the template.
    pub fn pull(&self, revision: Option<&str>) -> Result<Pulled, CheckpointError> {
        let pull = Pull::new(MODEL, revision, self.config.clone(), |_| {})?;
        for file in ["config.json", "chat_template.jinja", "tokenizer.json", WEIGHTS] {
            block_on(pull.source().size(file))?;
        }
        block_on(pull.finish())
    }

    /// Moves `main` to the newer commit, and gives that weights of its own.
    pub fn publish_new_weights(&self) {
        let mut state = self.state();
        state.refs.insert("main", NEW);
        state.files.get_mut(&(NEW, WEIGHTS)).unwrap()[1000] ^= 1;
    }

    /// A path within the model's folder in the cache.
    pub fn cached(&self, path: &str) -> PathBuf {
        self.config.cache.join("models--owner--name").join(path)
    }
}

impl Drop for Hub {
    fn drop(&mut self) {
        self.servers.iter().for_each(|server| server.unblock());
    }
}

impl State {
    fn answer(&mut self, request: Request, on_storage: bool, storage: &str) {
        let header = |name| request.headers().iter().find(|it| it.field.equiv(name)).map(|it| it.value.to_string());
        let seen = Seen {
            url: request.url().to_owned(),
            time: Instant::now(),
            is_get: *request.method() == Method::Get,
            on_storage,
            authorization: header("authorization"),
            range: header("range"),
        };
        self.seen.push(seen.clone());
        if let Some(fault) = self.outage {
            return self.send_content(request, &seen, Vec::new(), &[], Some(fault));
        }
        let mirror = self.mirror;
        let missing = |request, headers: &[_]| respond(request, 404, if mirror { &[] } else { headers }, Vec::new());
        let Some(path) = seen.url.split('?').next().unwrap().strip_prefix("/owner/name/") else {
            return missing(request, &[("x-error-code", "RepoNotFound")]);
        };
        let [route, revision, file] = path.splitn(3, '/').collect::<Vec<_>>()[..] else { panic!("asked for {path}") };
        let commit = self.refs.get(revision).copied().unwrap_or(revision);
        if !self.files.keys().any(|key| key.0 == commit) {
            return missing(request, &[("x-error-code", "RevisionNotFound")]);
        }
        let Some(content) = self.files.iter().find(|(key, _)| **key == (commit, file)).map(|it| it.1.clone()) else {
            return missing(request, &[("x-error-code", "EntryNotFound"), ("x-repo-commit", commit)]);
        };
        let prefix = if self.opaque_etags { "v" } else { "" };
        let (etag, size) = (format!("\"{prefix}{}\"", etag(file, &content)), content.len().to_string());
        if route == "resolve" && !mirror {
            let location = format!("{}/owner/name/raw/{commit}/{file}", if file == WEIGHTS { storage } else { "" });
            let headers = [
                ("location", &*location),
                ("x-repo-commit", commit),
                ("x-linked-etag", &etag),
                ("x-linked-size", &size),
            ];
            let (status, headers) = if file == WEIGHTS { (302, &headers[..]) } else { (307, &headers[..3]) };
            return respond(request, status, headers, b"Redirecting".to_vec());
        }
        let faults = if file == WEIGHTS { &mut self.faults } else { &mut self.small_faults };
        let fault = if seen.is_get { faults.pop_front() } else { None };
        let headers =
            if mirror { &[("etag", &*etag), ("x-repo-commit", commit)][..] } else { &[("etag", "\"other\"")] };
        self.send_content(request, &seen, content, headers, fault);
    }

    fn send_content(
        &mut self,
        request: Request,
        seen: &Seen,
        content: Vec<u8>,
        headers: &[(&str, &str)],
        fault: Option<Fault>,
    ) {
        let range = seen.range.as_deref().filter(|_| !matches!(fault, Some(Fault::IgnoreRange)));
        let start = range.map_or(0, |range| range["bytes=".len()..range.len() - 1].parse().unwrap());
        let mut body = content[start..].to_vec();
        match fault {
            Some(Fault::Status(status, headers)) => return respond(request, status, headers, Vec::new()),
            Some(Fault::Other(headers, body)) => return respond(request, 200, headers, body.into()),
            Some(Fault::OtherChunked(headers, body)) => return send(request, 200, headers, body.into(), None),
            Some(Fault::Silence) => return self.held.push(request.into_writer()),
            Some(Fault::Stall(count)) => {
                let mut writer = request.into_writer();
                write!(writer, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n", content.len()).unwrap();
                writer.write_all(&content[..count]).and_then(|()| writer.flush()).unwrap();
                return self.held.push(writer);
            }
            Some(Fault::Cut(count)) => body.truncate(count),
            Some(Fault::Corrupt) => *body.last_mut().unwrap() ^= 1,
            Some(Fault::Overlong) => body.push(0),
            Some(Fault::IgnoreRange) | None => {}
        }
        let content_range = format!("bytes {start}-{}/{}", content.len() - 1, content.len());
        let length = (!matches!(fault, Some(Fault::Cut(_) | Fault::Overlong))).then_some(body.len());
        match range {
            Some(_) => send(request, 206, &[("content-range", &content_range)], body, length),
            None => send(request, 200, headers, body, length),
        }
    }
}

fn respond(request: Request, status: u16, headers: &[(&str, &str)], body: Vec<u8>) {
    let length = Some(body.len());
    send(request, status, headers, body, length);
}

fn send(request: Request, status: u16, headers: &[(&str, &str)], body: Vec<u8>, length: Option<usize>) {
    let response = Response::new(StatusCode(status), Vec::new(), Cursor::new(body), length, None);
    let mut response = response.with_chunked_threshold(usize::MAX);
    for (name, value) in headers {
        response.add_header(Header::from_bytes(*name, *value).unwrap());
    }
    // The client is free to hang up.
    request.respond(response).ok();
}
