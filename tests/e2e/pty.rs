//! A program in a pseudo-terminal, which it takes for a person's.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::FromRawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::ptr::null_mut;

use crate::log::{Log, Running};

/// The line editor turns bracketed paste on once it takes keys, and off when it has the line.
const EDITING: &str = "\x1b[?2004h";
const EDITED: &str = "\x1b[?2004l";

pub struct Terminal {
    pub program: Running,
    pub screen: Log,
    keyboard: File,
}

impl Terminal {
    pub fn start(command: &mut Command) -> Self {
        let (mut outer, mut inner) = (0, 0);
        let mut size = libc::winsize { ws_row: 50, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 };
        // SAFETY: the call writes two new descriptors, which the files then own.
        let ends = unsafe {
            assert_eq!(libc::openpty(&raw mut outer, &raw mut inner, null_mut(), null_mut(), &raw mut size), 0);
            [outer, inner].map(|descriptor| File::from_raw_fd(descriptor))
        };
        // Unlike those, their clones are not inherited by other tests' programs.
        let [keyboard, inner] = ends.map(|end| end.try_clone().unwrap());
        let end = || inner.try_clone().unwrap();
        command.env("TERM", "xterm").stdin(end()).stdout(end()).stderr(end());
        // SAFETY: both calls may be made between fork and exec.
        unsafe {
            command.pre_exec(|| match libc::setsid() < 0 || libc::ioctl(0, libc::TIOCSCTTY as _, 0) < 0 {
                true => Err(io::Error::last_os_error()),
                false => Ok(()),
            });
        }
        Self { program: Running::start(command), screen: Log::follow(keyboard.try_clone().unwrap()), keyboard }
    }

    pub fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    /// Waits for the prompt, and returns what was shown before it.
    #[track_caller]
    pub fn prompt(&mut self) -> String {
        self.screen.until(EDITING).replace("\r\n", "\n")
    }

    /// Types keys that end a line, and waits until the line is taken.
    #[track_caller]
    pub fn send(&mut self, keys: &str) {
        self.press(keys);
        self.screen.until(EDITED);
    }

    /// The same, and returns what is shown up to the next prompt.
    #[track_caller]
    pub fn exchange(&mut self, keys: &str) -> String {
        self.send(keys);
        self.prompt()
    }
}
