//! The run under libFuzzer, whose inputs have the form of finds.
//!
//! A panic is saved and the run goes on. Only what ends the process, such as a hang, is saved by libFuzzer itself.

use std::collections::HashMap;
use std::ffi::{CString, c_char, c_int};
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, Once, OnceLock};
use std::time::Duration;
use std::{env, fs, process, ptr, slice, thread};

use fastrand::Rng;

use crate::clock::cpu_time;
use crate::inputs::{addressed, addressee, finds_folder};
use crate::judge::{Fault, Judge};
use crate::mutate::mutated;
use crate::{LONGEST_INPUT, Parser};

const DEADLINE: Duration = Duration::from_secs(10);
const MEMORY_MIB: usize = 2048;
/// A crash leaves at most this much CPU time uncounted.
const REPORT_INTERVAL: Duration = Duration::from_secs(5);

type Callback = unsafe extern "C" fn(*const u8, usize) -> c_int;

#[link(name = "fuzzer", kind = "static")]
unsafe extern "C" {
    fn LLVMFuzzerRunDriver(count: *mut c_int, arguments: *mut *mut *const c_char, callback: Callback) -> c_int;
    fn LLVMFuzzerMutate(data: *mut u8, size: usize, room: usize) -> usize;
}

#[cfg_attr(target_vendor = "apple", link(name = "c++"))]
#[cfg_attr(not(target_vendor = "apple"), link(name = "stdc++"))]
unsafe extern "C" {}

struct Session {
    parsers: &'static [Parser],
    /// Those of each parser.
    seeds: Vec<Vec<Vec<u8>>>,
    judge: Judge,
    /// The CPU time that this process is to spend.
    budget: Duration,
    folder: PathBuf,
    /// The length and the file of the shortest find, by parser and place.
    finds: Mutex<HashMap<(usize, String), (usize, PathBuf)>>,
}

static SESSION: OnceLock<Session> = OnceLock::new();

/// Ends the process.
pub(crate) fn run(target: &str, parsers: &'static [Parser]) {
    let setting = |name: &str| env::var(name).expect("run this with `cargo xtask fuzz`");
    let corpus = setting("OCELLUS_FUZZ_CORPUS");
    let session = SESSION.get_or_init(|| Session {
        parsers,
        seeds: parsers.iter().map(|parser| (parser.seeds)()).collect(),
        judge: Judge::new(DEADLINE),
        budget: Duration::from_secs(setting("OCELLUS_FUZZ_SECONDS").parse().unwrap()),
        folder: finds_folder(target),
        finds: Mutex::default(),
    });
    fs::create_dir_all(&session.folder).unwrap();
    for (parser, seeds) in parsers.iter().zip(&session.seeds) {
        for (index, seed) in seeds.iter().enumerate() {
            fs::write(Path::new(&corpus).join(format!("{}-{index}", parser.name)), addressed(parser, seed)).unwrap();
        }
    }
    let arguments = [
        target.to_owned(),
        format!("-max_len={LONGEST_INPUT}"),
        format!("-rss_limit_mb={MEMORY_MIB}"),
        format!("-artifact_prefix={}/", session.folder.display()),
        // Its own limits go by the wall clock, which on a busy machine says nothing of an input.
        "-timeout=0".to_owned(),
        format!("-report_slow_units={}", c_int::MAX),
        "-reload=0".to_owned(),
        // Otherwise the slowest parser of a target would take nearly all its time.
        "-entropic_scale_per_exec_time=1".to_owned(),
        "-print_final_stats=1".to_owned(),
        corpus,
    ];
    let arguments = arguments.map(|argument| CString::new(argument).unwrap());
    let mut pointers: Vec<_> = arguments.iter().map(|argument| argument.as_ptr()).chain([ptr::null()]).collect();
    let (mut count, mut first) = (arguments.len() as c_int, pointers.as_mut_ptr());
    widen_signal_stack();
    // SAFETY: these are a C program's arguments, and outlive the call.
    process::exit(unsafe { LLVMFuzzerRunDriver(&mut count, &mut first, try_input) });
}

/// A stack overflow is reported on the signal stack, and Rust's is too small for libFuzzer to save the input there.
fn widen_signal_stack() {
    let room = vec![0_u8; 1 << 20].leak();
    let stack = libc::stack_t { ss_sp: room.as_mut_ptr().cast(), ss_size: room.len(), ss_flags: 0 };
    // SAFETY: the block is never freed, and has no other use.
    assert_eq!(unsafe { libc::sigaltstack(&stack, ptr::null_mut()) }, 0);
}

/// Logs the CPU time as it is spent, and then asks libFuzzer to finish.
fn keep_time(budget: Duration) {
    let mut reported = Duration::ZERO;
    while reported < budget {
        thread::sleep(Duration::from_millis(200));
        let spent = cpu_time();
        if spent >= budget.min(reported + REPORT_INTERVAL) {
            // In one write, so that libFuzzer's lines cannot come between its parts.
            let line = format!("stat::cpu_milliseconds: {}\n", (spent - reported).as_millis());
            eprint!("{line}");
            reported = spent;
        }
    }
    // SAFETY: libFuzzer's handler only sets a flag, and prints.
    unsafe { libc::raise(libc::SIGUSR1) };
}

/// Gives -1 to keep an input out of the corpus.
unsafe extern "C" fn try_input(data: *const u8, size: usize) -> c_int {
    // SAFETY: libFuzzer passes a block of that size.
    let (session, find) = (SESSION.wait(), unsafe { slice::from_raw_parts(data, size) });
    // Only by now has libFuzzer set its handlers of signals.
    static CLOCK: Once = Once::new();
    CLOCK.call_once(|| drop(thread::spawn(move || keep_time(session.budget))));
    let Some((index, input)) = addressee(session.parsers, find) else { return -1 };
    let parser = &session.parsers[index];
    let Err(fault) = session.judge.run(parser, input, parser.name) else { return 0 };
    session.keep(index, find, fault);
    -1
}

impl Session {
    fn keep(&self, index: usize, find: &[u8], Fault { place, message }: Fault) {
        let (mut finds, name) = (self.finds.lock().unwrap(), self.parsers[index].name);
        let key = (index, place);
        match finds.get(&key) {
            Some((length, _)) if *length <= find.len() => return,
            Some((_, longer)) => drop(fs::remove_file(longer)),
            None => eprintln!("find: {name} at {}\n    {message}", key.1),
        }
        let mut hasher = DefaultHasher::new();
        hasher.write(find);
        let path = self.folder.join(format!("{name}-{:08x}", hasher.finish() as u32));
        fs::write(&path, find).unwrap();
        finds.insert(key, (find.len(), path));
    }
}

/// libFuzzer looks for this name. The parser's line is left alone, and a third of the changes are those of `mutated`.
#[unsafe(no_mangle)]
unsafe extern "C" fn LLVMFuzzerCustomMutator(data: *mut u8, size: usize, room: usize, seed: u32) -> usize {
    // SAFETY: libFuzzer passes a block of `room` bytes, of which the first `size` are the input.
    let (session, block) = (SESSION.wait(), unsafe { slice::from_raw_parts_mut(data, room) });
    let (size, mut random) = (size.min(room), Rng::with_seed(seed.into()));
    let Some((index, input)) = addressee(session.parsers, &block[..size]) else { return size.max(1) };
    let start = size - input.len();
    let body = &mut block[start..];
    if random.u8(..3) > 0 && !body.is_empty() {
        // SAFETY: the input begins the body, and lies within it.
        return start + unsafe { LLVMFuzzerMutate(body.as_mut_ptr(), size - start, body.len()) };
    }
    let changed = mutated(&body[..size - start], &session.seeds[index], &mut random);
    let length = changed.len().min(body.len());
    body[..length].copy_from_slice(&changed[..length]);
    start + length
}
