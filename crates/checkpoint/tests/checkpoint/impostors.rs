//! Answers that look like a file, or like its absence, and are neither.

use std::fs;

use futures_lite::future::block_on;

use crate::assert_fails;
use crate::downloads::{fetch, ranges, with_faults};
use crate::mock::{Fault, Hub, OLD, WEIGHTS};

const HTML: &[(&str, &str)] = &[("content-type", "text/html; charset=utf-8")];
const PAGE: &str = "\n<!DOCTYPE html><title>Sign in</title>";

/// Each with what the message says of it.
const IMPOSTORS: [(Fault, &str); 4] = [
    (Fault::Other(HTML, PAGE), "web page"),
    (Fault::OtherChunked(HTML, "<p>Sign in"), "web page"),
    (Fault::OtherChunked(&[], PAGE), "web page"),
    (Fault::Other(&[], "Try later"), "offered 9 bytes"),
];

#[test]
fn what_comes_in_a_files_place_is_named_and_no_byte_of_it_is_kept() {
    for (fault, cause) in IMPOSTORS {
        let hub = with_faults(&[fault; 3]);
        // No hash will catch it.
        hub.state().opaque_etags = true;
        assert_fails(fetch(&hub), "network", &[WEIGHTS, cause]);
        assert_eq!(fs::read_dir(hub.cached("blobs")).unwrap().count(), 0);
        fetch(&hub).unwrap();
    }
}

#[test]
fn it_does_not_cost_a_download_its_progress() {
    for (fault, _) in IMPOSTORS {
        let hub = with_faults(&[Fault::Cut(1000), fault]);
        fetch(&hub).unwrap();
        assert_eq!(ranges(&hub), ["", "bytes=1000-", "bytes=1000-"]);
    }
}

#[test]
fn a_page_is_not_cached_even_if_the_mirror_vouches_for_it() {
    let hub = Hub::start();
    hub.state().mirror = true;
    hub.state().files.insert((OLD, "tokenizer.json"), PAGE.into());
    assert_fails(block_on(hub.open().text("tokenizer.json")), "network", &["tokenizer.json", "web page"]);
    assert_eq!(fs::read_dir(hub.cached("blobs")).unwrap().count(), 0);
}

#[test]
fn a_gateway_that_answers_404_to_everything_marks_no_file_absent() {
    for mirror in [false, true] {
        let hub = Hub::start();
        hub.state().mirror = mirror;
        let checkpoint = hub.open();
        block_on(checkpoint.required_text("config.json")).unwrap();
        hub.state().outage = Some(Fault::Status(404, &[]));
        assert_fails(block_on(checkpoint.text("tokenizer.json")), "network", &["tokenizer.json", "404"]);
        hub.state().outage = None;
        assert_eq!(block_on(hub.open().required_text("tokenizer.json")).unwrap(), format!("tokenizer.json {OLD}"));
    }
}
