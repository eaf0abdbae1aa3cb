//! Removing models and revisions from the cache.

use std::fs::{self, File};

use futures_lite::future::block_on;
use ocellus_checkpoint::{CachedModel, CheckpointError, Removed, cached_models, remove_cached};

use crate::assert_fails;
use crate::downloads::blob;
use crate::mock::{Hub, MODEL, NEW, OLD, WEIGHTS, etag, weights};
use crate::pulls::{SMALL_BYTES, half_updated};

/// A cache with `main` at the older commit and `refs/pr/1` at the newer. They share their weights.
fn with_two_revisions() -> Hub {
    let hub = Hub::start();
    hub.pull(None).unwrap();
    hub.pull(Some("refs/pr/1")).unwrap();
    hub
}

fn remove(hub: &Hub, model: &str) -> Result<Removed, CheckpointError> {
    remove_cached(&hub.config.cache, model)
}

fn listed(hub: &Hub) -> CachedModel {
    cached_models(&hub.config.cache).unwrap().remove(0)
}

fn commits(hub: &Hub) -> Vec<String> {
    listed(hub).revisions.into_iter().map(|revision| revision.commit).collect()
}

#[test]
fn a_model_goes_whole_and_its_neighbours_stay() {
    let hub = with_two_revisions();
    let neighbours = ["datasets--owner--name", "spaces--owner--name", "models--owner--name2", "models--owner"];
    neighbours.iter().for_each(|folder| fs::create_dir(hub.config.cache.join(folder)).unwrap());
    let bytes = cached_models(&hub.config.cache).unwrap()[1].bytes;
    assert_eq!(remove(&hub, MODEL).unwrap().freed_bytes, bytes);
    assert!(!hub.cached("").exists());
    assert_fails(remove(&hub, MODEL), "not_cached", &[MODEL, "ocellus list"]);
    assert!(neighbours.iter().all(|folder| hub.config.cache.join(folder).exists()));
    remove(&hub, "owner").unwrap();
    assert!(!hub.pull(None).unwrap().was_current);
}

#[test]
fn a_revision_leaves_the_blobs_that_another_shares() {
    for revision in ["refs/pr/1", NEW, &NEW[..7]] {
        let hub = with_two_revisions();
        let removed = remove(&hub, &format!("{MODEL}@{revision}")).unwrap();
        assert_eq!(removed.freed_bytes, SMALL_BYTES + NEW.len() as u64);
        assert_eq!(commits(&hub), [OLD]);
        assert!(!hub.cached(&format!(".no_exist/{NEW}")).exists());
        assert!(hub.pull(None).unwrap().was_current);

        assert!(remove(&hub, "owner/name@main").unwrap().freed_bytes > weights().len() as u64);
        assert!(!hub.cached("").exists());
    }
}

#[test]
fn hard_links_count_once_and_are_shared_too() {
    let hub = with_two_revisions();
    let bytes = listed(&hub).bytes;
    for commit in [OLD, NEW] {
        let path = hub.cached(&format!("snapshots/{commit}/{WEIGHTS}"));
        fs::remove_file(&path).and_then(|()| fs::hard_link(blob(&hub, ""), &path)).unwrap();
    }
    assert_eq!(listed(&hub).bytes, bytes);
    assert_eq!(remove(&hub, "owner/name@main").unwrap().freed_bytes, SMALL_BYTES + OLD.len() as u64);
    assert!(blob(&hub, "").exists());
}

#[test]
fn a_commit_stays_while_another_name_has_it() {
    let hub = Hub::start();
    hub.state().refs.insert("v1", OLD);
    hub.pull(None).and_then(|_| hub.pull(Some("v1"))).unwrap();
    assert_eq!(remove(&hub, "owner/name@v1").unwrap().kept_for, ["main"]);
    assert_eq!(listed(&hub).revisions[0].refs, ["main"]);
    assert!(hub.pull(None).unwrap().was_current);
}

#[test]
fn a_partial_file_goes_with_the_last_revision_that_could_need_it() {
    let hub = half_updated();
    assert_eq!(remove(&hub, &format!("{MODEL}@{NEW}")).unwrap().freed_bytes, SMALL_BYTES + 1000);
    assert!(!listed(&hub).unfinished);

    let hub = half_updated();
    remove(&hub, "owner/name@main").unwrap();
    assert!(listed(&hub).unfinished);
    assert!(!blob(&hub, "").exists());
}

#[test]
fn bad_names_remove_nothing() {
    let hub = with_two_revisions();
    fs::create_dir(hub.cached(&format!("snapshots/{}0", &NEW[1..]))).unwrap();
    let bytes = listed(&hub).bytes;
    let ids = ["", ".", "..", "../name", "owner/..", "owner/name/..", "owner/name/blobs", "owner--name", "owner\\name"];
    let revisions = ["", "..", "../blobs", "/main", &NEW[..7]].map(|revision| format!("{MODEL}@{revision}"));
    for model in ids.into_iter().chain(revisions.iter().map(String::as_str)).chain(hub.cached("").to_str()) {
        assert_fails(remove(&hub, model), "invalid_name", &[]);
    }
    for model in ["owner/other", "owner/name@v9", "owner/name@refs", "owner/name@111"] {
        assert_fails(remove(&hub, model), "not_cached", &[model]);
    }
    assert_eq!(listed(&hub).bytes, bytes);
}

#[test]
fn a_loaded_model_and_one_that_python_downloads_are_refused() {
    let hub = with_two_revisions();
    let checkpoint = hub.open();
    block_on(checkpoint.tensors()).unwrap();
    assert_fails(remove(&hub, MODEL), "in_use", &[MODEL]);
    drop(checkpoint);

    let lock = format!(".locks/models--owner--name/{}.lock", etag(WEIGHTS, &weights()));
    let lock = File::create(hub.config.cache.join(lock)).unwrap();
    lock.lock().unwrap();
    assert_fails(remove(&hub, MODEL), "in_use", &[MODEL]);
    lock.unlock().unwrap();
    remove(&hub, MODEL).unwrap();
}

#[cfg(unix)]
mod links {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn what_a_link_leads_to_is_neither_removed_nor_counted() {
        let (hub, outside) = (with_two_revisions(), tempfile::tempdir().unwrap());
        let (bytes, file) = (listed(&hub).bytes, outside.path().join("file"));
        fs::write(&file, "precious").unwrap();
        for folder in [format!("snapshots/{OLD}"), format!("snapshots/{NEW}"), "blobs".into(), "refs".into()] {
            symlink(&file, hub.cached(&folder).join("file")).unwrap();
            symlink(outside.path(), hub.cached(&folder).join("folder")).unwrap();
        }
        symlink(outside.path(), hub.cached(&format!("snapshots/{}", "3".repeat(40)))).unwrap();
        assert_eq!(listed(&hub).bytes, bytes);
        let freed = ["owner/name@3333333", "owner/name@main", MODEL].map(|it| remove(&hub, it).unwrap().freed_bytes);
        assert_eq!(freed.iter().sum::<u64>(), bytes);
        assert_eq!(fs::read_to_string(file).unwrap(), "precious");
    }

    #[test]
    fn a_folder_that_was_moved_out_of_the_cache_is_not_entered() {
        for part in ["", "/blobs", "/snapshots", "/refs", "/.no_exist"] {
            let (hub, outside) = (with_two_revisions(), tempfile::tempdir().unwrap());
            let (link, moved) =
                (hub.config.cache.join(format!("models--owner--name{part}")), outside.path().join("it"));
            fs::rename(&link, &moved).and_then(|()| symlink(&moved, &link)).unwrap();
            let entries = fs::read_dir(&moved).unwrap().count();
            assert_fails(remove(&hub, "owner/name@main"), "io", &["is a link"]);
            assert_eq!(remove(&hub, MODEL).is_ok(), !part.is_empty());
            assert_eq!(fs::read_dir(&moved).unwrap().count(), entries);
        }
    }

    #[test]
    fn pythons_shared_copy_goes_with_its_last_link() {
        for dataset_shares in [false, true] {
            let hub = with_two_revisions();
            let (root, bytes) = (&hub.config.cache, listed(&hub).bytes);
            let stored = format!("blobs/ab/{}", "ab".repeat(32));
            fs::create_dir_all(root.join("blobs/ab")).unwrap();
            fs::write(root.join("blobs/.huggingface-shared-blobs"), "1\n").unwrap();
            fs::rename(blob(&hub, ""), root.join(&stored)).unwrap();
            let links =
                [format!("models--owner--name/blobs/{}", etag(WEIGHTS, &weights())), "datasets--a--b/blobs/c".into()];
            fs::write(root.join(format!("{stored}.refs")), links.join("\n") + "\n").unwrap();
            fs::create_dir_all(root.join("datasets--a--b/blobs")).unwrap();
            for link in &links[..1 + usize::from(dataset_shares)] {
                symlink(format!("../../{stored}"), root.join(link)).unwrap();
            }
            assert_eq!(listed(&hub).bytes, bytes);

            let first = remove(&hub, "owner/name@main").unwrap().freed_bytes;
            assert!(listed(&hub).revisions[0].whole);
            let kept = bytes - first - remove(&hub, MODEL).unwrap().freed_bytes;
            assert_eq!(kept, if dataset_shares { weights().len() as u64 } else { 0 });
            assert_eq!(root.join(stored).exists(), dataset_shares);
        }
    }
}
