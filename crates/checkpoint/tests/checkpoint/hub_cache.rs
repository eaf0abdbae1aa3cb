//! Revisions, the cache's layout, and when the hub is asked.

use std::fs;
use std::time::{Duration, Instant};

use futures_lite::future::block_on;
use ocellus_checkpoint::{Checkpoint, CheckpointError, HubSource, Source};

use crate::assert_fails;
use crate::mock::{Fault, Hub, NEW, OLD, TOKEN, WEIGHTS, etag, weights};

const DOWN: Option<Fault> = Some(Fault::Status(503, &[]));
const INDEX: &str = "model.safetensors.index.json";
const ESSENTIALS: [&str; 3] = ["config.json", "tokenizer.json", WEIGHTS];

/// Reads a model as a loader does, and returns whether it has each of two optional files. The hub has the second.
fn load(checkpoint: &Checkpoint) -> Result<[bool; 2], CheckpointError> {
    block_on(async {
        checkpoint.required_text("config.json").await?;
        let template = checkpoint.text("chat_template.jinja").await?;
        let generation = checkpoint.text("generation_config.json").await?;
        checkpoint.required_text("tokenizer.json").await?;
        assert!(checkpoint.tensors().await?.contains_key("w"));
        Ok([template.is_some(), generation.is_some()])
    })
}

/// A hub whose cache holds `files` and no markers, as `hf_hub_download` leaves it where there are no links.
fn cached_by_python(files: &[&'static str]) -> Hub {
    let hub = Hub::start();
    fs::create_dir_all(hub.cached(&format!("snapshots/{OLD}"))).unwrap();
    fs::create_dir_all(hub.cached("refs")).unwrap();
    fs::write(hub.cached("refs/main"), OLD).unwrap();
    for file in files {
        fs::write(hub.cached(&format!("snapshots/{OLD}/{file}")), &hub.state().files[&(OLD, *file)]).unwrap();
    }
    hub
}

#[test]
fn a_first_load_fills_the_standard_cache_and_a_second_makes_no_request() {
    for mirror in [false, true] {
        let hub = Hub::start();
        hub.state().mirror = mirror;
        let checkpoint = hub.open();
        assert!(hub.requests().is_empty());
        assert_eq!(block_on(checkpoint.text("absent.json")).unwrap(), None);
        assert_eq!(load(&checkpoint).unwrap(), [false, true]);
        assert_eq!(block_on(checkpoint.required_text("sub/notes.txt")).unwrap(), format!("sub/notes.txt {OLD}"));

        let blob = format!("blobs/{}", etag(WEIGHTS, &weights()));
        assert_eq!(fs::read(hub.cached(&blob)).unwrap(), weights());
        assert_eq!(fs::read_dir(hub.cached("blobs")).unwrap().count(), 5);
        assert_eq!(fs::read_to_string(hub.cached("refs/main")).unwrap(), OLD);
        assert!(hub.cached(&format!(".no_exist/{OLD}/chat_template.jinja")).is_file());
        if cfg!(unix) {
            let target = fs::read_link(hub.cached(&format!("snapshots/{OLD}/{WEIGHTS}"))).unwrap();
            assert_eq!(target.to_str().unwrap(), format!("../../{blob}"));
        }
        hub.requests();
        assert_eq!(load(&hub.open()).unwrap(), [false, true]);
        assert!(hub.requests().is_empty());
    }
}

#[test]
fn the_token_goes_to_the_hub_alone() {
    let hub = Hub::start();
    load(&hub.open()).unwrap();
    let requests = hub.requests();
    assert!(requests.iter().any(|request| request.on_storage));
    for request in requests {
        assert_eq!(request.authorization, (!request.on_storage).then(|| format!("Bearer {TOKEN}")), "{}", request.url);
    }
}

#[test]
fn one_load_keeps_to_one_commit_and_only_a_pull_moves_a_cached_model() {
    let hub = Hub::start();
    let tokenizer = |checkpoint: &Checkpoint| block_on(checkpoint.required_text("tokenizer.json")).unwrap();
    let checkpoint = hub.open();
    block_on(checkpoint.required_text("config.json")).unwrap();
    hub.state().refs.insert("main", NEW);
    load(&checkpoint).unwrap();
    assert!(tokenizer(&checkpoint).ends_with(OLD));
    assert!(tokenizer(&hub.open()).ends_with(OLD));

    hub.requests();
    hub.pull(None).unwrap();
    load(&hub.open()).unwrap();
    assert!(tokenizer(&hub.open()).ends_with(NEW));
    assert!(!hub.requests().iter().any(|request| request.on_storage), "unchanged weights were fetched again");
}

#[test]
fn a_half_fetched_model_moves_to_the_current_commit() {
    let hub = cached_by_python(&["config.json"]);
    hub.state().refs.insert("main", NEW);
    assert!(block_on(hub.open().required_text("config.json")).unwrap().ends_with(NEW));
}

/// A hub that has moved on since the first of two shards was cached, as `--inputs` leaves a model.
fn cached_in_part() -> Hub {
    let hub = Hub::start();
    for commit in [OLD, NEW] {
        let index = r#"{"weight_map": {"a": "first", "b": "second"}}"#;
        let files = &mut hub.state().files;
        files.remove(&(commit, WEIGHTS));
        // Equal shards would share a blob, and the second would need no download.
        let second = format!("{commit}\n");
        let added = [(INDEX, index), ("first", commit), ("second", &second)];
        files.extend(added.map(|(file, text)| ((commit, file), text.as_bytes().to_vec())));
    }
    assert_eq!(commit_of(&hub, "first").unwrap(), OLD);
    hub.state().refs.insert("main", NEW);
    hub
}

/// Loads the small files and one shard, which holds its commit.
fn commit_of(hub: &Hub, shard: &str) -> Result<String, CheckpointError> {
    let checkpoint = hub.open();
    for file in ["config.json", "tokenizer.json", INDEX] {
        block_on(checkpoint.required_text(file))?;
    }
    Ok(block_on(checkpoint.required_text(shard))?.trim_end().into())
}

#[test]
fn a_model_cached_in_part_keeps_its_commit_while_downloads_fail() {
    let hub = cached_in_part();
    hub.state().small_faults.extend([Fault::Status(503, &[]); 3]);
    assert_eq!(commit_of(&hub, "first").unwrap(), OLD);
    assert_fails(commit_of(&hub, "second"), "network", &["second", "503"]);
    assert_eq!(commit_of(&hub, "second").unwrap(), OLD);
}

#[test]
fn if_the_hub_drops_that_commit_the_ref_moves_only_to_a_whole_one() {
    for mirror in [false, true] {
        let hub = cached_in_part();
        let while_down = || {
            hub.state().outage = DOWN;
            let commit = commit_of(&hub, "first").unwrap();
            hub.state().outage = None;
            commit
        };
        hub.state().mirror = mirror;
        hub.state().files.retain(|(commit, _), _| *commit == NEW);
        hub.state().small_faults.extend([Fault::Status(503, &[]); 3]);
        assert_fails(commit_of(&hub, "second"), "network", &["503"]);
        assert_eq!(while_down(), OLD);
        for shard in ["second", "first", "second"] {
            assert_eq!(commit_of(&hub, shard).unwrap(), NEW);
        }
        assert_eq!(while_down(), NEW);
    }
}

#[test]
fn revisions_name_refs_and_commits() {
    let hub = Hub::start();
    for (revision, commit) in [("refs/pr/1", NEW), (OLD, OLD)] {
        let source = hub.source(Some(revision));
        assert_eq!(block_on(source.read("config.json", 12, 40)).unwrap(), commit.as_bytes());
        assert_eq!(source.commit(), Some(commit));
    }
    assert_eq!(fs::read_to_string(hub.cached("refs/refs/pr/1")).unwrap(), NEW);
    assert_eq!(fs::read_dir(hub.cached("refs")).unwrap().count(), 1);
    assert_fails(block_on(hub.source(Some("v9")).size("config.json")), "revision_not_found", &["v9"]);
}

#[test]
fn a_bare_404_marks_nothing_unless_the_mirror_has_the_commit() {
    let hub = Hub::start();
    hub.state().mirror = true;
    assert_fails(block_on(hub.source(Some(&"3".repeat(40))).size("a.json")), "revision_not_found", &["333"]);
    let unknown = HubSource::new("owner/other", None, hub.config.clone(), |_| {}).unwrap();
    assert_fails(block_on(unknown.size("a.json")), "model_not_found", &["owner/other"]);
    assert_eq!(fs::read_dir(&hub.config.cache).unwrap().count(), 0);
    assert_eq!(block_on(hub.source(Some(OLD)).size("a.json")).unwrap(), None);
}

#[test]
fn an_optional_file_that_python_skipped_is_fetched_while_the_hub_answers() {
    let hub = cached_by_python(&ESSENTIALS);
    assert_eq!(load(&hub.open()).unwrap(), [false, true]);
    hub.requests();
    assert_eq!(load(&hub.open()).unwrap(), [false, true]);
    assert!(hub.requests().is_empty());
}

#[test]
fn a_cached_model_loads_after_one_failed_probe_and_nothing_is_recorded() {
    for fault in [Fault::Silence, Fault::Status(503, &[]), Fault::Status(429, &[]), Fault::Status(401, &[])] {
        let mut hub = cached_by_python(&ESSENTIALS);
        hub.config.probe_timeout = Duration::from_millis(500);
        hub.state().outage = Some(fault);
        let start = Instant::now();
        assert_eq!(load(&hub.open()).unwrap(), [false, false]);
        assert!(start.elapsed() < Duration::from_secs(10));
        assert!(hub.requests().len() <= 1);
        assert!(!hub.cached(".no_exist").exists());
    }
}

#[test]
fn a_half_fetched_model_fails_while_the_hub_is_down() {
    for files in [&ESSENTIALS[..2], &["config.json", WEIGHTS]] {
        let hub = cached_by_python(files);
        hub.state().outage = DOWN;
        assert_fails(load(&hub.open()), "network", &["chat_template.jinja", "503"]);
    }
}

#[test]
fn a_sharded_model_counts_as_cached_only_with_every_shard() {
    let hub = cached_by_python(&ESSENTIALS[..2]);
    hub.state().outage = DOWN;
    let write = |file, content| fs::write(hub.cached(&format!("snapshots/{OLD}/{file}")), content).unwrap();
    write(INDEX, r#"{"weight_map": {"a": "1", "b": "2"}}"#);
    write("1", "");
    assert_fails(block_on(hub.open().text("chat_template.jinja")), "network", &[]);
    write("2", "");
    assert_eq!(block_on(hub.open().text("chat_template.jinja")).unwrap(), None);
}

#[test]
fn pythons_listing_settles_which_files_exist() {
    let hub = cached_by_python(&ESSENTIALS);
    hub.state().outage = DOWN;
    fs::create_dir(hub.cached("trees")).unwrap();
    let tree = r#"{"format_version": 1, "files": {"generation_config.json": {"size": 63}}}"#;
    fs::write(hub.cached(&format!("trees/{OLD}.json")), tree).unwrap();
    assert_eq!(block_on(hub.open().text("chat_template.jinja")).unwrap(), None);
    assert!(hub.requests().is_empty());
    assert_fails(load(&hub.open()), "network", &["generation_config.json"]);
}

#[test]
fn offline_mode_makes_no_request() {
    let open_offline = |files| {
        let mut hub = cached_by_python(files);
        hub.config.offline = true;
        let outcome = load(&hub.open());
        assert_fails(block_on(hub.source(Some("v1")).size("config.json")), "not_cached", &["@v1"]);
        assert!(hub.requests().is_empty());
        outcome
    };
    assert_eq!(open_offline(&ESSENTIALS).unwrap(), [false, false]);
    assert_fails(open_offline(&ESSENTIALS[..2]), "not_cached", &["HF_HUB_OFFLINE"]);
}

#[test]
fn telling_an_onnx_export_from_a_checkpoint_downloads_nothing() {
    let hub = Hub::start();
    assert!(!block_on(hub.open().is_onnx_export()));
    hub.state().files.remove(&(OLD, WEIGHTS));
    hub.state().files.insert((OLD, "onnx/model.onnx"), vec![0; 100]);
    assert!(block_on(hub.open().is_onnx_export()));
    assert!(!hub.requests().iter().any(|request| request.is_get));
}

#[test]
fn a_deleted_blob_is_fetched_again() {
    let hub = Hub::start();
    load(&hub.open()).unwrap();
    fs::remove_file(hub.cached(&format!("blobs/{}", etag(WEIGHTS, &weights())))).unwrap();
    assert_eq!(load(&hub.open()).unwrap(), [false, true]);
}
