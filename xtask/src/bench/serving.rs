//! Measures `ocellus serve` from outside, with one client and with several.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::{SMOLLM2, build_program, median};
use crate::paths::Paths;
use crate::setup::Vulkan;

const CLIENTS: [usize; 2] = [1, 8];
const NEW_TOKENS: u64 = 64;

/// Every run asks about each once, so the work is the same however many clients share it.
const TOPICS: [&str; 8] = ["the sea", "a fox", "winter", "a lighthouse", "a clock", "the moon", "a bridge", "rain"];

/// A server that ends when this is dropped.
pub struct Server {
    pub child: Child,
    pub address: String,
}

/// Seconds from the start of one request.
struct Timing {
    first_text: f64,
    end: f64,
}

/// Prints the medians of `runs` runs for each number of clients.
pub fn run(paths: &Paths, device: &str, runs: usize) -> Result<()> {
    let mut command = Command::new(build_program(paths)?);
    if device == "vulkan" {
        command.envs(Vulkan::get(paths)?.variables);
    }
    let server = Server::start(command.args(["serve", "--model", SMOLLM2, "--device", device, "--port", "0"]))?;
    // The first steps of each size compile their shaders.
    CLIENTS.iter().try_for_each(|&clients| server.measure(clients).map(drop))?;

    let mut measured = CLIENTS.map(|_| Vec::new());
    for run in 1..=runs {
        for (clients, all) in CLIENTS.into_iter().zip(&mut measured) {
            let figures = server.measure(clients)?;
            eprintln!("{clients} at a time, run {run} of {runs}: {:.1} tokens/s", figures[0]);
            all.push(figures);
        }
    }
    println!("{SMOLLM2} on {device}; {} streamed answers of {NEW_TOKENS} tokens; medians of {runs}\n", TOPICS.len());
    println!("{:>7}{:>18}{:>22}{:>17}", "clients", "tokens/s in all", "tokens/s a request", "first text, ms");
    for (clients, all) in CLIENTS.into_iter().zip(measured) {
        let [total, each, first] = [0, 1, 2].map(|at| median(all.iter().map(|run| run[at]).collect()));
        println!("{clients:>7}{total:>18.1}{each:>22.1}{first:>17.0}");
    }
    Ok(())
}

impl Server {
    /// Waits until it listens. Its log is shown, without the line for each request.
    pub fn start(command: &mut Command) -> Result<Self> {
        let child = command.env_remove("OCELLUS_API_KEY").stderr(Stdio::piped()).spawn()?;
        let mut server = Self { child, address: String::new() };
        let mut log = BufReader::new(server.child.stderr.take().context("the server has no log")?);
        while server.address.is_empty() {
            let mut line = String::new();
            ensure!(log.read_line(&mut line)? > 0, "the server ended before it listened");
            eprint!("{line}");
            let address = line.trim().strip_prefix("Listening on http://").and_then(|it| it.strip_suffix("/v1"));
            server.address = address.unwrap_or_default().into();
        }
        let is_news = |line: &String| !line.starts_with("chatcmpl-") && !line.starts_with("refused:");
        thread::spawn(move || log.lines().map_while(Result::ok).filter(is_news).for_each(|line| eprintln!("{line}")));
        Ok(server)
    }

    /// Tokens a second in all, the same for the median request, and its milliseconds to the first text.
    fn measure(&self, clients: usize) -> Result<[f64; 3]> {
        let start = Instant::now();
        let timings: Vec<Timing> = thread::scope(|scope| {
            let shares = TOPICS.chunks(TOPICS.len() / clients);
            let threads: Vec<_> = shares
                .map(|topics| scope.spawn(move || topics.iter().map(|topic| self.ask(topic)).collect::<Vec<_>>()))
                .collect();
            threads.into_iter().flat_map(|client| client.join().expect("a client ends")).collect::<Result<_>>()
        })?;
        let total = (TOPICS.len() as u64 * NEW_TOKENS) as f64 / start.elapsed().as_secs_f64();
        let middle = |figure: fn(&Timing) -> f64| median(timings.iter().map(figure).collect());
        Ok([total, middle(|timing| NEW_TOKENS as f64 / timing.end), middle(|timing| timing.first_text * 1000.0)])
    }

    fn ask(&self, topic: &str) -> Result<Timing> {
        let messages = json!([{"role": "user", "content": format!("Write a story of 500 words about {topic}.")}]);
        let body = json!({
            "messages": messages, "max_tokens": NEW_TOKENS, "temperature": 0,
            "stream": true, "stream_options": {"include_usage": true},
        });
        let (body, start, mut connection) = (body.to_string(), Instant::now(), TcpStream::connect(&self.address)?);
        // HTTP/1.0 has no chunks to undo.
        let head = format!("POST /v1/chat/completions HTTP/1.0\r\nhost: localhost\r\ncontent-length: {}", body.len());
        connection.write_all(format!("{head}\r\n\r\n{body}").as_bytes())?;

        let (mut first_text, mut last) = (None, String::new());
        for line in BufReader::new(connection).lines() {
            last = line?;
            let Some(Ok(chunk)) = last.strip_prefix("data: ").map(serde_json::from_str::<Value>) else { continue };
            let now = start.elapsed().as_secs_f64();
            ensure!(chunk["error"].is_null(), "the server failed: {chunk}");
            if chunk["choices"][0]["delta"]["content"].as_str().is_some_and(|text| !text.is_empty()) {
                first_text.get_or_insert(now);
            }
            if let Some(tokens) = chunk["usage"]["completion_tokens"].as_u64() {
                ensure!(tokens == NEW_TOKENS, "the story about {topic} ended after {tokens} tokens");
                return Ok(Timing { first_text: first_text.context("the answer had no text")?, end: now });
            }
        }
        bail!("the server gave no answer: {last}")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
