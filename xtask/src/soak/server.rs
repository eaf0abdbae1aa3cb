//! Clients of `ocellus serve`. One gives up by closing its connection.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::memory::Readings;
use super::native::Probe;
use super::requests::{Ask, Cancel, MODEL, Request, Requests};
use super::verdict::Outcome;
use super::{Answers, CLIENTS, DEADLINE};
use crate::bench::build_program;
use crate::bench::serving::Server;
use crate::paths::Paths;

pub struct Served {
    server: Server,
    probe: Probe,
}

impl Served {
    pub fn start(paths: &Paths) -> Result<Self> {
        let mut command = Command::new(build_program(paths)?);
        command.args(["serve", "--model", MODEL, "--device", "vulkan", "--port", "0"]);
        // Fewer places than clients, so that some give up in the queue.
        command.args(["--parallel", &(CLIENTS - 2).to_string()]);
        let probe = Probe::attach(paths, &mut command)?;
        Ok(Self { server: Server::start(&mut command)?, probe })
    }

    /// A request that was given up must not keep its place.
    fn await_rest(&self) -> Result<()> {
        let start = Instant::now();
        loop {
            let (mut connection, mut reply) = (TcpStream::connect(&self.server.address)?, String::new());
            connection.set_read_timeout(Some(DEADLINE))?;
            connection.write_all(b"GET /health HTTP/1.0\r\nhost: localhost\r\n\r\n")?;
            connection.read_to_string(&mut reply).context("the server did not report its health")?;
            let health: Value = serde_json::from_str(reply.lines().last().unwrap_or_default())?;
            ensure!(health["status"] == "ok", "the server's health is {health}");
            if health["running"] == 0 && health["waiting"] == 0 {
                return Ok(());
            }
            ensure!(start.elapsed() < DEADLINE, "a hang: every client has left, and the health is {health}");
            thread::sleep(Duration::from_millis(20));
        }
    }
}

impl Answers for Served {
    fn ask(&mut self, requests: &Requests, asks: &[Ask]) -> Result<Vec<Outcome>> {
        let (address, next) = (&self.server.address, AtomicUsize::new(0));
        let client = || -> Result<Vec<(usize, Outcome)>> {
            let mut outcomes = Vec::new();
            loop {
                let at = next.fetch_add(1, Ordering::Relaxed);
                let Some(ask) = asks.get(at) else { return Ok(outcomes) };
                let request = &requests.0[ask.request];
                let outcome = post(address, request, ask).with_context(|| format!("{}, as {ask:?}", request.name))?;
                outcomes.push((at, outcome));
            }
        };
        let shares = thread::scope(|scope| {
            let clients: Vec<_> = (0..CLIENTS).map(|_| scope.spawn(client)).collect();
            clients.into_iter().map(|client| client.join().expect("a client ends")).collect::<Result<Vec<_>>>()
        })?;
        self.await_rest()?;
        let mut outcomes: Vec<_> = shares.into_iter().flatten().collect();
        outcomes.sort_by_key(|(at, _)| *at);
        Ok(outcomes.into_iter().map(|(_, outcome)| outcome).collect())
    }

    fn measure(&mut self) -> Result<Readings> {
        self.probe.measure(self.server.child.id())
    }
}

fn post(address: &str, request: &Request, ask: &Ask) -> Result<Outcome> {
    let mut body = request.options.clone();
    body["messages"] = request.messages.clone();
    if ask.streams {
        body["stream"] = true.into();
        body["stream_options"] = json!({"include_usage": true});
    }
    let (body, start, mut connection) = (body.to_string(), Instant::now(), TcpStream::connect(address)?);
    // HTTP/1.0 has no chunks to undo.
    let head = format!("POST /v1/chat/completions HTTP/1.0\r\nhost: localhost\r\ncontent-length: {}", body.len());
    let (message, mut reply) = (format!("{head}\r\n\r\n{body}").into_bytes(), Reply::default());
    connection.set_write_timeout(Some(DEADLINE))?;
    if ask.cancel == Some(Cancel::Sending) {
        connection.write_all(&message[..message.len() - body.len() / 2])?;
        return Ok(reply.cancelled());
    }
    connection.write_all(&message)?;

    let patience =
        if let Some(Cancel::Milliseconds(count)) = ask.cancel { Duration::from_millis(count) } else { DEADLINE };
    let mut reader = BufReader::new(connection);
    while let Some(line) = line_before(&mut reader, start + patience)? {
        // The head's lines are no JSON, and neither are a stream's comments.
        let data = line.strip_prefix("data: ").unwrap_or(&line).trim_end();
        if let Ok(object) = serde_json::from_str::<Value>(data) {
            if let Some(refusal) = refusal(&object["error"]) {
                return Ok(refusal);
            }
            reply.add(&object, ask.streams)?;
        }
        if data == "[DONE]" || (!ask.streams && reply.id.is_some()) {
            return reply.answered();
        }
        if ask.cancel == Some(Cancel::Pieces(reply.pieces)) {
            return Ok(reply.cancelled());
        }
    }
    ensure!(patience < DEADLINE, "a hang: no answer in {} s", DEADLINE.as_secs());
    Ok(reply.cancelled())
}

/// The next line, or none if it does not come before the `end`.
fn line_before(reader: &mut BufReader<TcpStream>, end: Instant) -> Result<Option<String>> {
    let (left, mut line) = (end.saturating_duration_since(Instant::now()), String::new());
    if left.is_zero() {
        return Ok(None);
    }
    reader.get_ref().set_read_timeout(Some(left))?;
    match reader.read_line(&mut line) {
        Ok(0) => bail!("the server closed the connection before the answer's end"),
        Ok(_) => Ok(Some(line)),
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
        Err(error) => Err(error.into()),
    }
}

fn refusal(error: &Value) -> Option<Outcome> {
    // The server gives this one OpenAI's name.
    let code = error["code"].as_str()?.replace("context_length_exceeded", "prompt_too_long");
    Some(Outcome::Refused { code, message: error["message"].as_str()?.into() })
}

/// A completion, or its chunks so far.
#[derive(Default)]
struct Reply {
    id: Option<Value>,
    texts: Vec<String>,
    /// How many chunks had text.
    pieces: usize,
    finish_reason: Option<String>,
    prompt_tokens: Option<u64>,
}

impl Reply {
    fn add(&mut self, object: &Value, streams: bool) -> Result<()> {
        ensure!(*self.id.get_or_insert_with(|| object["id"].clone()) == object["id"], "another's chunk came: {object}");
        for choice in object["choices"].as_array().with_context(|| format!("{object} has no choices"))? {
            let index = choice["index"].as_u64().with_context(|| format!("{choice} has no index"))? as usize;
            let text = choice[if streams { "delta" } else { "message" }]["content"].as_str().unwrap_or_default();
            self.texts.resize(self.texts.len().max(index + 1), String::new());
            self.texts[index].push_str(text);
            self.pieces += usize::from(!text.is_empty());
            if let (0, Some(reason)) = (index, choice["finish_reason"].as_str()) {
                self.finish_reason = Some(reason.into());
            }
        }
        self.prompt_tokens = object["usage"]["prompt_tokens"].as_u64().or(self.prompt_tokens);
        Ok(())
    }

    fn answered(self) -> Result<Outcome> {
        Ok(Outcome::Answered {
            texts: self.texts,
            finish_reason: self.finish_reason.context("the answer has no finish reason")?,
            prompt_tokens: self.prompt_tokens.context("the answer has no usage")? as usize,
        })
    }

    fn cancelled(self) -> Outcome {
        Outcome::Cancelled { streamed: self.texts.into_iter().next().unwrap_or_default(), concluded: None }
    }
}
