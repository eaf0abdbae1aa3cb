//! A bad connection on the loopback interface, between the binary and a mock hub.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

use crate::mock_hub::MockHub;

/// The counts are of the hub's bytes, headers included.
#[derive(Clone, Copy)]
pub enum Fault {
    /// Falls silent after so many in all.
    StallAfter(usize),
    /// Closes each connection after so many.
    CutAfter(usize),
    /// Answers every request itself, with this status and these headers.
    Answer(&'static str),
}

pub struct Relay {
    /// The value for `HF_ENDPOINT`.
    pub endpoint: String,
    passed: Arc<AtomicUsize>,
    stalls: Receiver<()>,
}

impl Relay {
    pub fn before(hub: &MockHub, fault: Fault) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let (passed, (stalled, stalls)) = (Arc::new(AtomicUsize::new(0)), mpsc::channel());
        let hub = hub.endpoint().replace("http://", "");
        let link = Link { hub, fault, passed: Arc::clone(&passed), stalled };
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let link = link.clone();
                // The client is free to hang up, or to be killed.
                thread::spawn(move || link.serve(client).ok());
            }
        });
        Self { endpoint, passed, stalls }
    }

    pub fn passed_bytes(&self) -> usize {
        self.passed.load(SeqCst)
    }

    /// Returns as soon as the last byte before a stall is on its way.
    pub fn await_stall(&self) {
        self.stalls.recv_timeout(Duration::from_secs(120)).expect("the download gets as far as the stall");
    }
}

#[derive(Clone)]
struct Link {
    hub: String,
    fault: Fault,
    passed: Arc<AtomicUsize>,
    stalled: Sender<()>,
}

impl Link {
    fn serve(&self, mut client: TcpStream) -> io::Result<()> {
        let mut left = match self.fault {
            Fault::StallAfter(count) => count.saturating_sub(self.passed.load(SeqCst)),
            Fault::CutAfter(count) => count,
            Fault::Answer(head) => {
                BufReader::new(&client)
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|line| !line.is_empty())
                    .for_each(drop);
                return write!(client, "HTTP/1.1 {head}\r\ncontent-length: 0\r\nconnection: close\r\n\r\n");
            }
        };
        client.set_nodelay(true)?;
        let mut hub = TcpStream::connect(&self.hub)?;
        let (mut from, mut to) = (client.try_clone()?, hub.try_clone()?);
        // Its handle also keeps a stalled connection open until the client leaves.
        thread::spawn(move || {
            io::copy(&mut from, &mut to).ok();
            to.shutdown(Shutdown::Both).ok();
        });
        let mut buffer = [0; 8192];
        while left > 0 {
            let room = left.min(buffer.len());
            let count = hub.read(&mut buffer[..room])?;
            if count == 0 {
                return client.shutdown(Shutdown::Both);
            }
            self.passed.fetch_add(count, SeqCst);
            client.write_all(&buffer[..count])?;
            left -= count;
        }
        match self.fault {
            Fault::StallAfter(_) => self.stalled.send(()).map_err(io::Error::other),
            _ => client.shutdown(Shutdown::Both),
        }
    }
}
