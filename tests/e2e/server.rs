//! A running `ocellus serve`, and a client for it.

use std::io::Write;
use std::net::TcpStream;
use std::process::Stdio;

use serde_json::Value;
use ureq::Agent;
use ureq::http::{HeaderMap, Request};

use crate::command::{CPU, ocellus};
use crate::file_server::direct;
use crate::log::{Log, Running, eventually};

pub const COMPLETIONS: &str = "/v1/chat/completions";

pub struct Server {
    pub program: Running,
    pub log: Log,
    /// The IP address and the port.
    pub address: String,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl Server {
    pub fn start(model: &str, flags: &[&str]) -> Self {
        let mut command = ocellus("serve", model, CPU);
        direct(&mut command).args(["--port", "0"]).args(flags).env_remove("OCELLUS_API_KEY").stderr(Stdio::piped());
        let mut program = Running::start(&mut command);
        let mut log = Log::follow(program.0.stderr.take().unwrap());
        log.until("Listening on http://");
        Self { address: log.until("/v1\n"), program, log }
    }

    pub fn call(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Reply {
        let agent = Agent::config_builder().proxy(None).http_status_as_error(false).build().new_agent();
        let request = Request::builder().method(method).uri(format!("http://{}{path}", self.address));
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let response = match body {
            "" => agent.run(request.body(()).unwrap()),
            _ => agent.run(request.body(body).unwrap()),
        };
        let (head, mut body) = response.unwrap().into_parts();
        Reply { status: head.status.as_u16(), headers: head.headers, body: body.read_to_string().unwrap() }
    }

    pub fn get(&self, path: &str) -> Reply {
        self.call("GET", path, &[], "")
    }

    pub fn post(&self, request: &Value) -> Reply {
        self.call("POST", COMPLETIONS, &[], &request.to_string())
    }

    /// Sends a request and reads nothing. Dropping the connection is a client that leaves.
    pub fn send(&self, request: &Value) -> TcpStream {
        let (mut connection, body) = (TcpStream::connect(&self.address).unwrap(), request.to_string());
        let head = format!("POST {COMPLETIONS} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}\r\n\r\n", body.len());
        connection.write_all((head + &body).as_bytes()).unwrap();
        connection
    }

    /// Waits until so many requests are being answered, and so many wait.
    #[track_caller]
    pub fn await_load(&self, running: usize, waiting: usize) {
        let has_it = |health: &Value| health["running"] == running && health["waiting"] == waiting;
        eventually(
            || Some(self.get("/health").ok()).filter(has_it),
            || format!("{running} running, {waiting} waiting"),
        );
    }
}

impl Reply {
    #[track_caller]
    pub fn ok(&self) -> Value {
        assert_eq!((self.status, self.header("content-type")), (200, Some("application/json")), "{self:?}");
        serde_json::from_str(&self.body).unwrap()
    }

    /// The text of the first choice.
    #[track_caller]
    pub fn text(&self) -> String {
        self.ok()["choices"][0]["message"]["content"].as_str().unwrap().into()
    }

    /// The chunks of a stream that ends as it should.
    #[track_caller]
    pub fn chunks(&self) -> Vec<Value> {
        assert_eq!((self.status, self.header("content-type")), (200, Some("text/event-stream")), "{self:?}");
        let events = self.body.strip_suffix("data: [DONE]\n\n").unwrap().split_terminator("\n\n");
        events
            .filter_map(|event| event.strip_prefix("data: "))
            .map(|data| serde_json::from_str(data).unwrap())
            .collect()
    }

    /// Expects OpenAI's error body, and returns what is in it.
    #[track_caller]
    pub fn assert_refused(&self, status: u16, code: &str) -> Value {
        let error = serde_json::from_str::<Value>(&self.body).unwrap()["error"].take();
        assert_eq!((self.status, error["code"].as_str()), (status, Some(code)), "{self:?}");
        assert!(error["message"].is_string() && error["type"].is_string() && error.get("param").is_some(), "{error}");
        error
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }
}
