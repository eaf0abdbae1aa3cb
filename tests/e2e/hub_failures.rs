//! The binary against a hub that refuses or breaks off, on a disk that fills up, and killed while it downloads.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use serde_json::Value;

use crate::cases::Case;
use crate::command::{CPU, Expect, TINY_LLAMA, root};
use crate::comparison::assert_agrees;
use crate::hub::User;
use crate::hub_relay::{Fault, Relay};
use crate::log::Running;
use crate::mock_hub::{COMMIT, MODEL_ID, MockHub};

const TOKEN: &str = "hf_notarealtoken";
const THROTTLED: Fault = Fault::Answer("429 Too Many Requests\r\nretry-after: 600");

fn new_user(hub: &MockHub) -> User {
    User::of(hub, Case::named("tiny", "llama-plain"))
}

fn entries(user: &User, folder: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(user.cache().join("models--ocellus-tests--tiny").join(folder));
    entries.into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
}

fn name(path: &Path) -> String {
    path.file_name().unwrap().to_str().unwrap().to_owned()
}

/// Checks that what a failed run left is the hub's, and that the next run answers and fetches none of it again.
/// Returns how many bytes of an unfinished file it kept.
fn assert_resumes(user: &User, hub: &MockHub) -> usize {
    let published = |file: &str| fs::read(root().join(TINY_LLAMA).join(file));
    let cached = entries(user, &format!("snapshots/{COMMIT}"));
    for path in &cached {
        assert!(fs::read(path).unwrap() == published(&name(path)).unwrap(), "{path:?} is damaged");
    }
    for path in entries(user, &format!(".no_exist/{COMMIT}")) {
        assert!(published(&name(&path)).is_err(), "{path:?} marks a file that exists");
    }
    let mut kept = None;
    for path in entries(user, "blobs") {
        // The mock's etag is the file's name with a dash for its dot. Anything else is the draft of a link.
        let file = name(&path).trim_end_matches(".incomplete").replace('-', ".");
        let Ok(whole) = published(&file) else { continue };
        let content = fs::read(&path).unwrap();
        assert!(whole.starts_with(&content), "{path:?} is damaged");
        if content.len() < whole.len() {
            assert!(name(&path).ends_with(".incomplete"), "{path:?} is short");
            kept = Some(content.len()).filter(|&length| length > 0);
        }
    }

    let before = hub.requests().len();
    assert_agrees(&user.case, &mut user.command());
    let requests = hub.requests().split_off(before).join("\n").to_lowercase();
    for path in &cached {
        assert!(!requests.contains(&format!("get /{MODEL_ID}/resolve/{COMMIT}/{} ", name(path))), "{requests}");
    }
    assert!(kept.is_none_or(|length| requests.contains(&format!("range: bytes={length}-"))), "{kept:?}: {requests}");
    let listed: Value = user.subcommand(&["list"]).json();
    assert_eq!(listed["models"][0]["unfinished"], false, "{listed}");
    assert_eq!(listed["models"][0]["revisions"][0]["whole"], true, "{listed}");
    kept.unwrap_or(0)
}

#[test]
fn after_a_kill_at_any_point_the_cache_is_sound_and_the_next_run_resumes() {
    let hub = MockHub::serve(TINY_LLAMA, "main");
    let (user, meter) = (new_user(&hub), Relay::before(&hub, Fault::StallAfter(usize::MAX)));
    user.command().env("HF_ENDPOINT", &meter.endpoint).stdout_text();
    let total = meter.passed_bytes();
    let weights = fs::metadata(root().join(TINY_LLAMA).join("model.safetensors")).unwrap().len() as usize;

    // Among the small files, in the weights, and at the last byte, where the kill races the rename and the link.
    let spans = [(0, total - weights), (total - weights, total), (total, total)];
    let mut random = fastrand::Rng::with_seed(1);
    let mut resumed = 0;
    for (first, last) in spans.repeat(6) {
        let (point, delay) = (random.usize(first..=last), Duration::from_micros(random.u64(..3000)));
        println!("killed {delay:?} after byte {point} of {total}");
        let (user, relay) = (new_user(&hub), Relay::before(&hub, Fault::StallAfter(point)));
        let mut command = user.command();
        command.env("HF_ENDPOINT", &relay.endpoint).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        let program = Running::start(&mut command);
        relay.await_stall();
        thread::sleep(delay);
        drop(program);
        resumed += assert_resumes(&user, &hub);
    }
    assert!(resumed > 0, "no kill left a part of a file");
}

#[test]
fn a_download_outlasts_connections_that_are_cut() {
    let hub = MockHub::serve(TINY_LLAMA, "main");
    let (user, relay) = (new_user(&hub), Relay::before(&hub, Fault::CutAfter(100_000)));
    assert_agrees(&user.case, user.command().env("HF_ENDPOINT", &relay.endpoint));
    assert!(hub.requests().iter().any(|request| request.to_lowercase().contains("range: bytes=")));
}

#[cfg(unix)]
#[test]
fn a_full_disk_stops_a_download_until_there_is_room_and_does_not_stop_a_cached_model() {
    use std::os::unix::process::CommandExt;

    let hub = MockHub::serve(TINY_LLAMA, "main");
    let user = new_user(&hub);
    let with_room = |bytes: libc::rlim_t| {
        let mut command = user.command();
        // SAFETY: both calls may be made between fork and exec. With the signal ignored, the write itself fails.
        unsafe {
            command.pre_exec(move || {
                libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
                match libc::setrlimit(libc::RLIMIT_FSIZE, &libc::rlimit { rlim_cur: bytes, rlim_max: bytes }) {
                    0 => Ok(()),
                    _ => Err(std::io::Error::last_os_error()),
                }
            });
        }
        command
    };
    // No room for the ref, for the tokenizer, and for the weights.
    for bytes in [0, 1000, 50_000] {
        with_room(bytes).assert_refused("set HF_HOME");
    }
    assert_eq!(assert_resumes(&user, &hub), 50_000);
    assert_agrees(&user.case, &mut with_room(0));
}

#[test]
fn a_cached_model_does_not_wait_for_a_hub_that_stalls_or_throttles() {
    let hub = MockHub::serve(TINY_LLAMA, "main");
    let user = new_user(&hub);
    user.subcommand(&["pull", MODEL_ID]).stdout_text();
    for fault in [Fault::StallAfter(1), THROTTLED, Fault::Answer("503 Service Unavailable")] {
        let relay = Relay::before(&hub, fault);
        assert_agrees(&user.case, user.command().env("HF_ENDPOINT", &relay.endpoint));
        assert_eq!(relay.passed_bytes(), 0, "the hub was asked");
    }
}

#[test]
fn every_command_explains_a_refusal_and_never_shows_the_token() {
    let hub = MockHub::serve(TINY_LLAMA, "main");
    let user = new_user(&hub);
    let refusals = [
        (
            Fault::Answer("403 Forbidden\r\nx-error-code: GatedRepo"),
            "terms at https://huggingface.co/ocellus-tests/tiny",
        ),
        (Fault::Answer("401 Unauthorized\r\nx-error-message: hf_notarealtoken has expired"), "current token"),
        (Fault::Answer("404 Not Found\r\nx-error-code: RepoNotFound"), "check the spelling"),
        (THROTTLED, "wait 10 minutes"),
        (Fault::Answer("302 Found\r\nlocation: /again?token=hf_notarealtoken"), "too many redirects"),
        (Fault::Answer("200 OK\r\ncontent-type: text/html"), "HF_ENDPOINT"),
    ];
    let commands: [&[&str]; 4] = [
        &["run", "Hello", "--device", CPU, "--model", MODEL_ID],
        &["serve", "--port", "0", "--device", CPU, "--model", MODEL_ID],
        &["inspect", MODEL_ID],
        &["pull", MODEL_ID],
    ];
    for (fault, remedy) in refusals {
        let relay = Relay::before(&hub, fault);
        for arguments in commands {
            let mut command = user.subcommand(arguments);
            command.env("HF_ENDPOINT", &relay.endpoint).env("HF_TOKEN", TOKEN).env("RUST_LOG", "trace");
            let output = command.output().unwrap();
            let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
            assert_eq!(output.status.code(), Some(1), "{arguments:?}: {said}");
            assert!(said.contains(remedy) && !said.contains(TOKEN), "{arguments:?}: {said}");
        }
    }
    assert!(!user.cache().exists(), "a refusal left something in the cache");
}
