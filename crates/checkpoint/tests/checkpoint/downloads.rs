//! Downloads from a hub that refuses, breaks off or lies.

use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use futures_lite::future::{block_on, poll_once};
use ocellus_checkpoint::{CheckpointError, HubSource, Source};

use crate::assert_fails;
use crate::mock::{Fault, Hub, MODEL, OLD, TOKEN, WEIGHTS, etag, weights};

pub fn with_faults(faults: &[Fault]) -> Hub {
    let hub = Hub::start();
    hub.state().faults.extend(faults);
    hub
}

/// Downloads the weights, and asserts that a success brought the right bytes.
pub fn fetch(hub: &Hub) -> Result<(), CheckpointError> {
    let bytes = block_on(hub.source(None).read(WEIGHTS, 0, weights().len()))?;
    assert!(bytes == weights());
    Ok(())
}

/// The `Range` of each request for the weights' content, or an empty string for none.
pub fn ranges(hub: &Hub) -> Vec<String> {
    hub.requests().into_iter().filter(|seen| seen.on_storage).map(|seen| seen.range.unwrap_or_default()).collect()
}

pub fn blob(hub: &Hub, suffix: &str) -> PathBuf {
    hub.cached(&format!("blobs/{}{suffix}", etag(WEIGHTS, &weights())))
}

fn leave_partial(hub: &Hub, content: &[u8]) {
    fs::create_dir_all(hub.cached("blobs")).unwrap();
    fs::write(blob(hub, ".incomplete"), content).unwrap();
}

#[test]
fn a_download_resumes_for_as_long_as_it_advances() {
    let hub = with_faults(&[Fault::Cut(1000); 4]);
    fetch(&hub).unwrap();
    assert_eq!(ranges(&hub), ["", "bytes=1000-", "bytes=2000-", "bytes=3000-", "bytes=4000-"]);
    assert!(!blob(&hub, ".incomplete").exists());
}

#[test]
fn stalls_time_out_and_resume() {
    let mut hub = with_faults(&[Fault::Silence, Fault::Stall(1000)]);
    hub.config.stall_timeout = Duration::from_secs(1);
    fetch(&hub).unwrap();
    assert_eq!(ranges(&hub)[..3], ["", "", "bytes=1000-"]);
}

#[test]
fn server_errors_expired_links_and_ignored_ranges_are_outlasted() {
    let hub = with_faults(&[Fault::Status(502, &[]), Fault::Cut(9), Fault::Status(403, &[]), Fault::IgnoreRange]);
    fetch(&hub).unwrap();
    assert_eq!(ranges(&hub), ["", "", "bytes=9-", "bytes=9-"]);
}

#[test]
fn the_next_run_resumes_a_failed_download_and_reports_progress() {
    let hub = with_faults(&[Fault::Cut(1000), Fault::Cut(0), Fault::Cut(0)]);
    assert_fails(fetch(&hub), "network", &[WEIGHTS, "after 1000 of"]);
    assert!(!blob(&hub, "").exists());
    hub.requests();

    let reports = Arc::new(Mutex::new(Vec::new()));
    let sink = Arc::clone(&reports);
    let source = HubSource::new(MODEL, None, hub.config.clone(), move |download| {
        sink.lock().unwrap().push((download.file.to_owned(), download.done, download.total));
    });
    let size = block_on(source.unwrap().size(WEIGHTS)).unwrap().unwrap();
    assert_eq!(ranges(&hub), ["bytes=1000-"]);
    let reports = reports.lock().unwrap();
    assert_eq!(reports.first(), Some(&(WEIGHTS.to_owned(), 1000, size)));
    assert_eq!(reports.last(), Some(&(WEIGHTS.to_owned(), size, size)));
}

#[test]
fn whatever_an_earlier_run_left_is_checked() {
    let overlong = [weights(), vec![0]].concat();
    for (left, expected) in [(weights(), &[][..]), (vec![7; 100], &["bytes=100-", ""]), (overlong, &[""])] {
        let hub = Hub::start();
        leave_partial(&hub, &left);
        fetch(&hub).unwrap();
        assert_eq!(ranges(&hub), expected);
    }
}

#[test]
fn damaged_content_is_never_cached() {
    for fault in [Fault::Corrupt, Fault::Overlong] {
        let hub = with_faults(&[fault; 2]);
        assert_fails(fetch(&hub), "network", &["size and hash"]);
        assert_eq!(fs::read_dir(hub.cached("blobs")).unwrap().count(), 0);
        fetch(&hub).unwrap();
    }
}

#[test]
fn a_small_file_is_checked_against_its_git_hash() {
    assert_eq!(etag("config.json", b"hello\n"), "ce013625030ba8dba906f756967f9e9ca394464a", "as git hash-object says");
    let hub = Hub::start();
    let config = || block_on(hub.open().required_text("config.json"));
    hub.state().small_faults.extend([Fault::Corrupt; 3]);
    assert_fails(config(), "network", &["config.json", "size and hash"]);
    assert_eq!(config().unwrap(), format!("config.json {OLD}"));
}

#[test]
fn pauses_double_and_heed_the_server() {
    let [busy, throttled] = [Fault::Status(503, &[]), Fault::Status(429, &[("retry-after", "1")])];
    let mut hub = with_faults(&[busy, busy, busy, throttled]);
    (hub.config.retries, hub.config.backoff) = (4, Duration::from_millis(50));
    fetch(&hub).unwrap();
    let times: Vec<_> = hub.requests().into_iter().filter(|seen| seen.on_storage).map(|seen| seen.time).collect();
    assert_eq!(times.len(), 5);
    for (pair, least) in times.windows(2).zip([50, 100, 200, 1000]) {
        assert!(pair[1] - pair[0] >= Duration::from_millis(least), "{times:?}");
    }
}

#[test]
fn refusals_name_their_remedy_and_only_passing_ones_are_retried() {
    const OUTSIDE: &[(&str, &str)] = &[("x-repo-commit", OLD), ("etag", "\"../../outside\"")];
    const AT_A_DATE: &[(&str, &str)] =
        &[("date", "Sun, 06 Nov 1994 08:00:00 GMT"), ("retry-after", "Sun, 06 Nov 1994 08:05:00 GMT")];
    let cases = [
        (Fault::Status(401, &[("x-error-code", "GatedRepo")]), "access_denied", "huggingface.co/owner/name", 1),
        (Fault::Status(403, &[("x-error-message", TOKEN)]), "access_denied", "HF_TOKEN", 1),
        (Fault::Status(404, &[("x-error-code", "RepoNotFound")]), "model_not_found", "spelling", 1),
        (Fault::Status(429, &[]), "rate_limited", "wait", 3),
        (Fault::Status(429, &[("retry-after", "3600")]), "rate_limited", "wait 60 minutes", 1),
        (Fault::Status(429, AT_A_DATE), "rate_limited", "wait 5 minutes", 1),
        (Fault::Status(429, &[("ratelimit", "\"resolvers\";r=0;t=55")]), "rate_limited", "wait 55 seconds", 1),
        (Fault::Status(500, &[("ratelimit", "\"resolvers\";r=9;t=55")]), "network", "500", 3),
        (Fault::Status(500, &[]), "network", "500", 3),
        (Fault::Status(200, &[]), "network", "HF_ENDPOINT", 1),
        (Fault::Status(200, OUTSIDE), "network", "etag", 1),
        (Fault::Status(302, &[]), "network", "redirect", 1),
        (Fault::Status(302, &[("location", "/again")]), "network", "too many redirects", 11),
    ];
    for (fault, code, remedy, requests) in cases {
        let hub = Hub::start();
        hub.state().outage = Some(fault);
        assert_fails(fetch(&hub), code, &[MODEL, remedy]);
        assert_eq!(hub.requests().len(), requests, "{code}");
        assert_eq!(fs::read_dir(&hub.config.cache).unwrap().count(), 0);
    }
}

#[test]
fn bad_settings_are_refused_without_showing_the_token() {
    let mut hub = Hub::start();
    let open = |hub: &Hub| HubSource::new(MODEL, None, hub.config.clone(), |_| {});
    fs::write(hub.config.cache.join("file"), "").unwrap();
    hub.config.cache.push("file");
    assert_fails(fetch(&hub), "io", &["cannot create"]);
    hub.config.token = Some(format!("{TOKEN}\nmore"));
    assert_fails(open(&hub), "invalid_name", &["HF_TOKEN"]);
    hub.config.endpoint = "hub.test".to_owned();
    assert_fails(open(&hub), "invalid_name", &["HF_ENDPOINT"]);
}

#[test]
fn simultaneous_loads_download_once() {
    let hub = Hub::start();
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| fetch(&hub).unwrap());
        }
    });
    assert_eq!(ranges(&hub), [""]);
}

#[test]
fn waiting_for_a_lock_leaves_the_executor_free_and_ends_with_the_future() {
    let hub = Hub::start();
    let locks = hub.config.cache.join(".locks/models--owner--name");
    fs::create_dir_all(&locks).unwrap();
    let lock = File::create(locks.join(format!("{}.lock", etag(WEIGHTS, &weights())))).unwrap();
    lock.lock().unwrap();
    leave_partial(&hub, &weights()[..77]);

    let (sender, reports) = mpsc::channel();
    let source = HubSource::new(MODEL, None, hub.config.clone(), move |it| sender.send(it.done).unwrap()).unwrap();
    let mut future = source.size(WEIGHTS);
    assert!(block_on(poll_once(&mut future)).is_none());
    assert_eq!(reports.recv().unwrap(), 77);
    drop(future);
    drop(source);
    // The channel closes when the thread lets go of the callback.
    assert!(reports.iter().take(100).count() < 100);
    assert!(ranges(&hub).is_empty());

    drop(lock);
    fetch(&hub).unwrap();
    assert_eq!(ranges(&hub), ["bytes=77-"]);
}
