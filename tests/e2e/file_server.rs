//! The repository's files, served on the loopback interface.

use std::fs;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread;

use tiny_http::{Response, Server};

use crate::command::root;

/// Serves until it is dropped. A request for `/stall` is never answered.
pub struct FileServer {
    server: Arc<Server>,
    requests: Arc<Mutex<Vec<String>>>,
}

impl FileServer {
    pub fn start() -> Self {
        let (server, requests) = (Arc::new(Server::http("127.0.0.1:0").unwrap()), Arc::new(Mutex::new(Vec::new())));
        let (listener, log) = (Arc::clone(&server), Arc::clone(&requests));
        thread::spawn(move || {
            let mut stalled = Vec::new();
            for request in listener.incoming_requests() {
                let headers: Vec<String> = request.headers().iter().map(ToString::to_string).collect();
                log.lock().unwrap().push(format!("{} {headers:?}", request.url()));
                let path = request.url()[1..].split('?').next().unwrap().to_owned();
                match fs::read(root().join(&path)) {
                    _ if path == "stall" => stalled.push(request),
                    Ok(bytes) => _ = request.respond(Response::from_data(bytes)),
                    Err(_) => _ = request.respond(Response::empty(404)),
                }
            }
        });
        Self { server, requests }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}/{path}", self.server.server_addr())
    }

    /// The path and headers of every request so far.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

impl Drop for FileServer {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

/// Keeps a proxy of the machine from coming between a command and the loopback interface.
pub fn direct(command: &mut Command) -> &mut Command {
    command.env("NO_PROXY", "127.0.0.1").env("no_proxy", "127.0.0.1")
}
