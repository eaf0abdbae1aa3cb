//! A program that takes orders as lines of JSON, and replies to each.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// What comes before a reply. A test harness prints lines, and parts of lines, of its own.
const MARK: &str = "reply: ";

/// How long the program has to end by itself, which is how a browser gets closed.
const GRACE: Duration = Duration::from_secs(30);

pub struct Driver {
    child: Child,
    replies: Receiver<String>,
}

impl Driver {
    pub fn start(command: &mut Command) -> Result<Self> {
        let started = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = started.with_context(|| format!("cannot start {}", command.get_program().display()))?;
        let output = BufReader::new(child.stdout.take().context("the program has no output")?);
        let (sender, replies) = mpsc::channel();
        thread::spawn(move || {
            for line in output.lines().map_while(Result::ok) {
                if let Some((_, reply)) = line.split_once(MARK) {
                    let _ = sender.send(reply.to_owned());
                }
            }
        });
        Ok(Self { child, replies })
    }

    pub fn process(&self) -> u32 {
        self.child.id()
    }

    pub fn order<T: DeserializeOwned>(&mut self, order: &Value, deadline: Duration) -> Result<T> {
        let input = self.child.stdin.as_mut().context("the program has no input")?;
        input.write_all(format!("{order}\n").as_bytes()).context("the program has ended")?;
        match self.replies.recv_timeout(deadline) {
            Ok(reply) => serde_json::from_str(&reply).with_context(|| format!("cannot understand {reply}")),
            Err(RecvTimeoutError::Timeout) => bail!("a hang: no reply in {} s", deadline.as_secs()),
            Err(RecvTimeoutError::Disconnected) => bail!("the program ended; see its error above"),
        }
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        let start = Instant::now();
        while matches!(self.child.try_wait(), Ok(None)) && start.elapsed() < GRACE {
            thread::sleep(Duration::from_millis(50));
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
