//! A hub on the loopback interface that holds one model.

use std::fs;
use std::io::Cursor;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use tiny_http::{Header, Request, Response, Server};

use crate::command::root;

pub const MODEL_ID: &str = "ocellus-tests/tiny";
pub const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

/// Serves until it is dropped.
pub struct MockHub {
    server: Arc<Server>,
    requests: Arc<Mutex<Vec<String>>>,
    thread: Option<JoinHandle<()>>,
}

impl MockHub {
    /// Publishes a tiny checkpoint as [`MODEL_ID`], with `branch` as its only branch.
    pub fn serve(model: &str, branch: &'static str) -> Self {
        let server = Arc::new(Server::http("127.0.0.1:0").unwrap());
        let (listener, folder) = (Arc::clone(&server), root().join(model));
        let requests = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&requests);
        let thread = thread::spawn(move || {
            for request in listener.incoming_requests() {
                log.lock().unwrap().push(describe(&request));
                // A chunked response would lack the length that a HEAD request asks for.
                let response = answer(&request, &folder, branch).with_chunked_threshold(usize::MAX);
                // A client that hangs up early fails its own test.
                let _ = request.respond(response);
            }
        });
        Self { server, requests, thread: Some(thread) }
    }

    /// The value for `HF_ENDPOINT`.
    pub fn endpoint(&self) -> String {
        format!("http://{}", self.server.server_addr())
    }

    /// The method, path and headers of every request so far.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

impl Drop for MockHub {
    fn drop(&mut self) {
        self.server.unblock();
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

/// The host is left out, since each hub has a port of its own.
fn describe(request: &Request) -> String {
    let headers = request.headers().iter().filter(|header| !header.field.equiv("host")).map(Header::to_string);
    format!("{} {} {:?}", request.method(), request.url(), headers.collect::<Vec<_>>())
}

fn range_start(request: &Request) -> Option<usize> {
    let range = request.headers().iter().find(|header| header.field.equiv("range"))?;
    range.value.as_str().strip_prefix("bytes=")?.strip_suffix('-')?.parse().ok()
}

fn answer(request: &Request, folder: &Path, branch: &str) -> Response<Cursor<Vec<u8>>> {
    let header = |name: &str, value: &str| Header::from_bytes(name, value).unwrap();
    let missing = |code| Response::from_data([]).with_status_code(404).with_header(header("x-error-code", code));
    let address = request.url().strip_prefix(&format!("/{MODEL_ID}/resolve/")).and_then(|rest| rest.split_once('/'));
    let Some((revision, file)) = address else { return missing("RepoNotFound") };
    if revision != branch && revision != COMMIT {
        return missing("RevisionNotFound");
    }
    let response = match fs::read(folder.join(file)) {
        Ok(content) => {
            let etag = format!("\"{}\"", file.replace(['.', '/'], "-"));
            let response = match range_start(request) {
                Some(start) => {
                    let range = format!("bytes {start}-{}/{}", content.len() - 1, content.len());
                    let rest = Response::from_data(&content[start..]);
                    rest.with_status_code(206).with_header(header("content-range", &range))
                }
                None => Response::from_data(content),
            };
            response.with_header(header("etag", &etag))
        }
        Err(_) => missing("EntryNotFound"),
    };
    response.with_header(header("x-repo-commit", COMMIT))
}
