//! Waiting for a program that keeps running.

use std::io::Read;
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

/// Only turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(120);

/// Polls until `look` finds something. `context` is for the message if it never does.
#[track_caller]
pub fn eventually<T>(mut look: impl FnMut() -> Option<T>, context: impl FnOnce() -> String) -> T {
    let start = Instant::now();
    while start.elapsed() < PATIENCE {
        if let Some(found) = look() {
            return found;
        }
        thread::sleep(Duration::from_millis(10));
    }
    panic!("waited in vain for {}", context());
}

/// A child that does not outlive its test.
pub struct Running(pub Child);

impl Running {
    pub fn start(command: &mut Command) -> Self {
        Self(command.spawn().unwrap())
    }

    #[cfg(unix)]
    pub fn signal(&self, signal: libc::c_int) {
        // SAFETY: the id is that of a child which has not been waited for.
        assert_eq!(unsafe { libc::kill(self.0.id() as i32, signal) }, 0);
    }

    #[track_caller]
    pub fn exit_code(&mut self) -> Option<i32> {
        eventually(|| self.0.try_wait().unwrap(), || "the program to end".into()).code()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// What a program has written so far.
pub struct Log {
    bytes: Arc<Mutex<Vec<u8>>>,
    seen: usize,
}

impl Log {
    pub fn follow(mut source: impl Read + Send + 'static) -> Self {
        let bytes = Arc::new(Mutex::new(Vec::new()));
        let shared = Arc::clone(&bytes);
        thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(count @ 1..) = source.read(&mut buffer) {
                shared.lock().unwrap().extend(&buffer[..count]);
            }
        });
        Self { bytes, seen: 0 }
    }

    /// Waits for `text`, and returns what came between it and the text that was last waited for.
    #[track_caller]
    pub fn until(&mut self, text: &str) -> String {
        let unseen = || self.bytes.lock().unwrap()[self.seen..].to_vec();
        let look = || {
            let mut bytes = unseen();
            bytes.truncate(bytes.windows(text.len()).position(|window| window == text.as_bytes())?);
            Some(bytes)
        };
        let before = eventually(look, || format!("{text:?} in {:?}", String::from_utf8_lossy(&unseen())));
        self.seen += before.len() + text.len();
        String::from_utf8_lossy(&before).into_owned()
    }
}
