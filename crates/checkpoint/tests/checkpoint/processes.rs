//! Downloads in processes of their own, which race and are killed.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use futures_lite::future::block_on;
use ocellus_checkpoint::{HubConfig, HubSource, Source, cached_models, remove_cached};

use crate::assert_fails;
use crate::downloads::{blob, ranges, with_faults};
use crate::mock::{Fault, Hub, MODEL, WEIGHTS, weights};

const ENDPOINT: &str = "OCELLUS_TEST_ENDPOINT";
const CACHE: &str = "OCELLUS_TEST_CACHE";

/// What a [`Downloader`] runs. As a test it does nothing.
#[test]
fn child() {
    let (Ok(endpoint), Some(cache)) = (env::var(ENDPOINT), env::var_os(CACHE)) else { return };
    let config = HubConfig { endpoint, stall_timeout: Duration::from_secs(120), ..HubConfig::new(cache) };
    let source = HubSource::new(MODEL, None, config, |download| println!("\nhas {}", download.done)).unwrap();
    assert!(block_on(source.read(WEIGHTS, 0, weights().len())).unwrap() == weights());
}

/// This test binary, fetching and checking the weights. Dropping it kills it.
struct Downloader(Child);

impl Downloader {
    fn start(hub: &Hub) -> Self {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--exact", "processes::child", "--nocapture"]).stdout(Stdio::piped());
        Self(command.env(ENDPOINT, &hub.config.endpoint).env(CACHE, &hub.config.cache).spawn().unwrap())
    }

    /// One that has 1,000 bytes, and waits for more.
    fn stalled() -> (Self, Hub) {
        let hub = with_faults(&[Fault::Stall(1000)]);
        let (downloader, start) = (Self::start(&hub), Instant::now());
        while !fs::metadata(blob(&hub, ".incomplete")).is_ok_and(|partial| partial.len() == 1000) {
            assert!(start.elapsed() < Duration::from_secs(60), "the download did not start");
            thread::sleep(Duration::from_millis(10));
        }
        (downloader, hub)
    }

    fn await_report(&mut self, report: &str) {
        assert!(BufReader::new(self.0.stdout.as_mut().unwrap()).lines().any(|line| line.unwrap() == report));
    }

    fn assert_succeeds(mut self) {
        self.await_report(&format!("has {}", weights().len()));
        assert!(self.0.wait().unwrap().success());
    }
}

impl Drop for Downloader {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

#[test]
fn a_killed_download_leaves_no_half_file_and_the_next_process_resumes_it() {
    let (first, hub) = Downloader::stalled();
    drop(first);
    assert!(!blob(&hub, "").exists());
    assert!(cached_models(&hub.config.cache).unwrap()[0].unfinished);
    Downloader::start(&hub).assert_succeeds();
    assert_eq!(ranges(&hub), ["", "bytes=1000-"]);
    assert!(!cached_models(&hub.config.cache).unwrap()[0].unfinished);
}

#[test]
fn a_second_process_waits_for_the_first_and_takes_over_when_that_is_killed() {
    let (first, hub) = Downloader::stalled();
    let mut second = Downloader::start(&hub);
    second.await_report("has 1000");
    second.await_report("has 1000");
    assert_eq!(ranges(&hub), [""]);
    drop(first);
    second.assert_succeeds();
    assert_eq!(ranges(&hub), ["bytes=1000-"]);
}

#[test]
fn two_processes_download_a_file_once() {
    // The pause after this failure keeps the winner busy until the other has come.
    let hub = with_faults(&[Fault::Status(503, &[("retry-after", "2")])]);
    for mut downloader in [Downloader::start(&hub), Downloader::start(&hub)] {
        assert!(downloader.0.wait().unwrap().success());
    }
    assert_eq!(ranges(&hub), ["", ""]);
    assert_eq!(fs::read_dir(hub.cached("blobs")).unwrap().count(), 1);
}

#[test]
fn a_model_is_not_removed_under_a_running_download() {
    let (downloader, hub) = Downloader::stalled();
    for model in [MODEL, "owner/name@main"] {
        assert_fails(remove_cached(&hub.config.cache, model), "in_use", &[MODEL]);
    }
    assert!(blob(&hub, ".incomplete").exists());
    drop(downloader);
    assert!(remove_cached(&hub.config.cache, MODEL).unwrap().freed_bytes >= 1000);
}
