//! Bringing a revision up to date, and listing what is cached.

use std::fs;

use futures_lite::future::block_on;
use ocellus_checkpoint::{Pull, Source, cached_models};

use crate::assert_fails;
use crate::downloads::{blob, ranges};
use crate::mock::{Fault, Hub, MODEL, NEW, OLD, weights};

/// The size of a commit's config and tokenizer.
pub const SMALL_BYTES: u64 = 52 + 55;

/// A cache with the older commit as `main`, and 1,000 bytes of the newer one's weights.
pub fn half_updated() -> Hub {
    let hub = Hub::start();
    hub.pull(None).unwrap();
    hub.publish_new_weights();
    hub.state().faults.extend([Fault::Cut(1000), Fault::Cut(0), Fault::Cut(0)]);
    assert_fails(hub.pull(None), "network", &["after 1000 of"]);
    hub.requests();
    hub
}

#[test]
fn a_pull_says_what_changed_and_a_load_then_makes_no_request() {
    let hub = Hub::start();
    let pulled = hub.pull(None).unwrap();
    assert_eq!((&*pulled.id, &*pulled.commit, pulled.replaced, pulled.was_current), (MODEL, OLD, None, false));
    assert_eq!(pulled.bytes, weights().len() as u64 + SMALL_BYTES);
    hub.requests();
    assert_eq!(block_on(hub.open().text("chat_template.jinja")).unwrap(), None);
    block_on(hub.open().tensors()).unwrap();
    assert!(hub.requests().is_empty());

    assert!(hub.pull(None).unwrap().was_current);
    assert!(!hub.requests().iter().any(|request| request.is_get));
    hub.state().refs.insert("main", NEW);
    let pulled = hub.pull(None).unwrap();
    assert_eq!((&*pulled.commit, pulled.replaced.as_deref(), pulled.was_current), (NEW, Some(OLD), false));
}

#[test]
fn the_ref_moves_only_when_the_new_snapshot_is_whole() {
    let hub = half_updated();
    let config = || block_on(hub.open().required_text("config.json")).unwrap();
    assert!(config().ends_with(OLD));
    assert!(hub.requests().is_empty());
    hub.pull(None).unwrap();
    assert_eq!(ranges(&hub), ["bytes=1000-"]);
    assert!(config().ends_with(NEW));
}

#[test]
fn a_pulled_commit_gets_no_ref() {
    let hub = Hub::start();
    assert!(!hub.pull(Some(NEW)).unwrap().was_current);
    assert!(hub.pull(Some(NEW)).unwrap().was_current);
    assert!(!hub.cached("refs").exists());
}

#[test]
fn a_pull_never_takes_the_cache_for_the_hub() {
    let mut hub = Hub::start();
    hub.pull(None).unwrap();
    fs::remove_dir_all(hub.cached(".no_exist")).unwrap();
    hub.state().outage = Some(Fault::Status(503, &[]));
    assert_fails(hub.pull(None), "network", &["503"]);
    assert_fails(hub.pull(Some(OLD)), "network", &["chat_template.jinja"]);
    hub.config.offline = true;
    assert_fails(hub.pull(None), "offline", &[MODEL, "HF_HUB_OFFLINE"]);
}

#[test]
fn the_list_has_revisions_and_counts_shared_files_once() {
    let hub = Hub::start();
    hub.pull(Some(OLD)).unwrap();
    hub.pull(Some("refs/pr/1")).unwrap();
    // What Python leaves when it is killed, of a file that has been fetched since.
    fs::write(blob(&hub, ".0a1b2c3d.incomplete"), "").unwrap();
    // What a kill leaves between making a ref and renaming it.
    fs::write(hub.cached("blobs/ocellus.draft.1-2-3.incomplete"), "").unwrap();
    let bytes = weights().len() as u64 + SMALL_BYTES;
    let expected = serde_json::json!([{
        "id": MODEL,
        "bytes": bytes + SMALL_BYTES + NEW.len() as u64,
        "unfinished": false,
        "revisions": [
            {"commit": NEW, "refs": ["refs/pr/1"], "bytes": bytes, "whole": true},
            {"commit": OLD, "refs": [], "bytes": bytes, "whole": true},
        ],
    }]);
    assert_eq!(serde_json::to_value(cached_models(&hub.config.cache).unwrap()).unwrap(), expected);
}

#[test]
fn the_list_shows_an_unfinished_download() {
    let hub = half_updated();
    let model = cached_models(&hub.config.cache).unwrap().remove(0);
    assert!(model.unfinished);
    let revisions: Vec<_> = model.revisions.iter().map(|revision| (&*revision.commit, revision.whole)).collect();
    assert_eq!(revisions, [(OLD, true), (NEW, false)]);
}

#[test]
fn only_models_are_listed() {
    let cache = tempfile::tempdir().unwrap();
    assert!(cached_models(&cache.path().join("absent")).unwrap().is_empty());
    for folder in ["models--Z--a", "models--gpt2", "datasets--a--b", "spaces--a--b", "models--", "models--a--b--c"] {
        fs::create_dir(cache.path().join(folder)).unwrap();
    }
    fs::write(cache.path().join("models--a--file"), "").unwrap();
    let ids: Vec<_> = cached_models(cache.path()).unwrap().into_iter().map(|model| model.id).collect();
    assert_eq!(ids, ["gpt2", "Z/a"]);
    assert_fails(cached_models(&cache.path().join("models--a--file")), "io", &["cannot read"]);
}

#[test]
fn a_mirror_gives_an_adapter_though_it_has_no_config() {
    for revision in [None, Some(OLD)] {
        let hub = Hub::start();
        hub.state().mirror = true;
        hub.state().files = [((OLD, "adapter_config.json"), b"{}".to_vec())].into();
        let pull = Pull::new(MODEL, revision, hub.config.clone(), |_| {}).unwrap();
        assert_eq!(block_on(pull.source().size("config.json")).unwrap(), None);
        assert_eq!(block_on(pull.finish()).unwrap().commit, OLD);
    }
}
