//! Keeping the terminal from writing `^C` into an answer or a progress bar.

/// Dropping it restores the terminal.
pub struct QuietKeys {
    was_echoing: bool,
}

impl QuietKeys {
    pub fn new() -> Self {
        Self { was_echoing: echo_control_keys(false) }
    }
}

impl Drop for QuietKeys {
    fn drop(&mut self) {
        echo_control_keys(self.was_echoing);
    }
}

/// Returns the earlier setting.
#[cfg(unix)]
fn echo_control_keys(on: bool) -> bool {
    // SAFETY: `termios` is plain integers, which the first call fills and the second reads.
    unsafe {
        let mut modes: libc::termios = std::mem::zeroed();
        if libc::tcgetattr(libc::STDIN_FILENO, &raw mut modes) != 0 {
            return on;
        }
        let earlier = modes.c_lflag;
        modes.c_lflag = if on { earlier | libc::ECHOCTL } else { earlier & !libc::ECHOCTL };
        libc::tcsetattr(libc::STDIN_FILENO, libc::TCSANOW, &raw const modes);
        earlier & libc::ECHOCTL != 0
    }
}

#[cfg(not(unix))]
fn echo_control_keys(on: bool) -> bool {
    on
}
