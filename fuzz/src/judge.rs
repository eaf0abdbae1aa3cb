//! Runs a property on one input, within limits on time and memory.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::io::{self, Write};
use std::sync::{Arc, Mutex, Once, Weak};
use std::time::Duration;
use std::{panic, process, thread};

use crate::Parser;
use crate::clock::cpu_time;

/// A block that is never touched takes no memory natively, so only its size shows that a header was trusted.
const LARGEST_BLOCK: usize = 1 << 30;

const TICK: Duration = Duration::from_millis(200);
/// A deadlock takes no CPU time. This is more than even a starved process needs for an input.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

thread_local! {
    static LARGEST: Cell<usize> = const { Cell::new(0) };
    static IS_JUDGING: Cell<bool> = const { Cell::new(false) };
    static PANIC: Cell<Option<Fault>> = const { Cell::new(None) };
}

pub(crate) struct Fault {
    /// Faults of one parser in the same place count as one.
    pub(crate) place: String,
    pub(crate) message: String,
}

pub(crate) struct Judge {
    trial: Arc<Mutex<Option<Trial>>>,
}

struct Trial {
    name: String,
    /// The CPU time at which the watcher first saw it. Most trials end unseen, and so cost no system call.
    start: Option<Duration>,
    waited: Duration,
}

impl Judge {
    /// A thread cannot be stopped, so a trial that passes the `deadline` in CPU time aborts the process.
    pub(crate) fn new(deadline: Duration) -> Self {
        static HOOK: Once = Once::new();
        HOOK.call_once(record_panics);
        let judge = Self { trial: Arc::default() };
        let watched = Arc::downgrade(&judge.trial);
        thread::spawn(move || watch(&watched, deadline));
        judge
    }

    /// Whether the parser accepted the input.
    pub(crate) fn run(&self, parser: &Parser, input: &[u8], name: &str) -> Result<bool, Fault> {
        *self.trial.lock().unwrap() = Some(Trial { name: name.into(), start: None, waited: Duration::ZERO });
        LARGEST.set(0);
        PANIC.set(None);
        IS_JUDGING.set(true);
        let outcome = panic::catch_unwind(|| (parser.property)(input));
        IS_JUDGING.set(false);
        *self.trial.lock().unwrap() = None;
        let fault = |place: &str, message: String| Fault { place: place.into(), message };
        match (outcome, LARGEST.get()) {
            (Err(_), _) => Err(PANIC.take().unwrap_or_else(|| fault("another thread", "it panicked".into()))),
            (_, bytes) if bytes > LARGEST_BLOCK => Err(fault("the allocator", format!("{bytes} bytes in one block"))),
            (Ok(verdict), _) => Ok(verdict.is_some()),
        }
    }
}

fn watch(watched: &Weak<Mutex<Option<Trial>>>, deadline: Duration) {
    while let Some(trial) = watched.upgrade() {
        if let Some(Trial { name, start, waited }) = &mut *trial.lock().unwrap() {
            let now = cpu_time();
            let spent = now.saturating_sub(*start.get_or_insert(now));
            // Counting ticks leaves out the time for which the process was stopped.
            *waited += TICK;
            if spent > deadline || *waited > LONGEST_WAIT {
                // What `eprintln` writes in a test is held back, and would be lost.
                let _ = writeln!(io::stderr(), "{name} has not ended after {waited:?}, with {spent:?} of CPU time");
                process::abort();
            }
        }
        thread::sleep(TICK);
    }
}

fn record_panics() {
    let usual = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if IS_JUDGING.get() {
            let place = panic.location().map(ToString::to_string).unwrap_or_default();
            let message = panic.payload_as_str().unwrap_or_default().chars().take(500).collect();
            PANIC.set(Some(Fault { place, message }));
        } else {
            usual(panic);
        }
    }));
}

/// The system's allocator, noting each thread's largest block.
struct Noting;

#[global_allocator]
static ALLOCATOR: Noting = Noting;

fn note(bytes: usize) {
    LARGEST.set(LARGEST.get().max(bytes));
}

// SAFETY: every call is passed on unchanged, and `note` neither allocates nor panics.
unsafe impl GlobalAlloc for Noting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        note(layout.size());
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        note(layout.size());
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        note(size);
        unsafe { System.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}
