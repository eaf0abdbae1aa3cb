//! Ctrl-C, as a flag that work looks at.

use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

/// Where no handler can be installed, the signal ends the program.
#[derive(Clone, Default)]
pub struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    /// The first Ctrl-C sets the flag, and the second ends the program at once.
    pub fn watch() -> Self {
        Self::default().once(SIGINT)
    }

    /// The same, also for a service manager's request to stop.
    pub fn watch_with_termination() -> Self {
        Self::watch().once(SIGTERM)
    }

    /// Ctrl-C never ends the program.
    pub fn trap() -> Self {
        let interrupt = Self::default();
        let _ = flag::register(SIGINT, interrupt.0.clone());
        interrupt
    }

    fn once(self, signal: c_int) -> Self {
        let _ = flag::register_conditional_default(signal, self.0.clone())
            .and_then(|_| flag::register(signal, self.0.clone()));
        self
    }

    pub fn is_set(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    pub fn reset(&self) {
        self.0.store(false, Ordering::Relaxed);
    }
}
