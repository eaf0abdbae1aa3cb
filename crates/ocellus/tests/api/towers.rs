//! Towers and adapters: their own output, and when they go to the device.

use std::sync::{Arc, Mutex};

use ocellus::{BoxFuture, CheckpointError, DeviceChoice, Error, Input, Loader, Source, Stage, block_on};
use ocellus_checkpoint::FolderSource;
use ocellus_models::{ImageOptions, Sound};
use ocellus_shaders::Device;
use serde_json::{Value, json};

use crate::blocks::network;
use crate::cases::{check, parts, request};
use crate::harness::{load, refusal, stage_of, stream};
use crate::{DEVICES, in_repository, list, read_audio, read_image, recorded};

const GEMMA: &str = "tests/fixtures/tiny-gemma4";
const PHI: [&str; 2] = ["tests/fixtures/tiny-phi4mm", "tests/fixtures/tiny-phi4-multimodal"];

/// Compares a tower's output with the recorded one, on a device whose buffers hold at most `limit` bytes.
fn assert_tower_agrees(recorded: &Value, choice: DeviceChoice, limit: u64) {
    let (model, expected) = (recorded["model"].as_str().unwrap(), list::<Vec<f32>>(&recorded["features"]).concat());
    let device = block_on(Device::open(choice)).unwrap().with_max_weight_buffer(limit);
    let network = network(model, &device);
    let pieces = if recorded["audio"].is_null() {
        let vision = network.vision.unwrap();
        let prepared = vision.preprocessor.prepare(&read_image(&recorded["image"]), ImageOptions::default());
        block_on(block_on(vision.tower.upload(&device)).unwrap().encode(&device, &prepared.unwrap().tiles[0]))
    } else {
        let sound = Sound { audio: read_audio(&recorded["audio"]), beside_images: false };
        block_on(block_on(network.hearing.unwrap().tower.upload(&device)).unwrap().encode(&device, &sound))
    };
    let actual: Vec<f32> = pieces.unwrap().iter().flat_map(|piece| block_on(device.read(piece)).unwrap()).collect();
    let differences = actual.iter().zip(&expected).map(|(actual, expected)| (actual - expected).abs());
    let (worst, input) = (differences.max_by(f32::total_cmp).unwrap(), [&recorded["image"], &recorded["audio"]]);
    println!("{model}, {input:?} on {device:?}: {worst:e}");
    assert!(actual.len() == expected.len() && worst < 5e-5, "{worst} in {model}, {input:?} on {device:?}");
}

#[test]
fn each_tower_that_sees_or_hears_equals_the_reference() {
    for recorded in
        ["gemma4-towers", "phi-multimodal-towers"].into_iter().flat_map(|name| list::<Value>(&recorded(name)))
    {
        for (choice, limit) in DEVICES.into_iter().flat_map(|choice| [(choice, u64::MAX), (choice, 150_000)]) {
            assert_tower_agrees(&recorded, choice, limit);
        }
    }
}

/// The first stage's features take 18,240 bytes, so under the small limit its wider results come in pieces.
#[test]
fn the_tower_of_florence_2_equals_the_reference_in_both_layouts() {
    const LIMITS: [u64; 2] = [u64::MAX, 20_000];
    for (recorded, on_gpu) in list::<Value>(&recorded("florence2-towers")).iter().zip(LIMITS) {
        LIMITS.into_iter().for_each(|limit| assert_tower_agrees(recorded, DeviceChoice::Cpu, limit));
        assert_tower_agrees(recorded, DeviceChoice::NATIVE_GPU, on_gpu);
    }
}

/// The first recorded case of a model whose media are of exactly these kinds.
fn case_with(model: &str, kinds: &[&str]) -> Value {
    let has = |case: &Value, kind: &str| parts(case).any(|part| part["type"] == kind);
    let fits = |case: &Value| ["image", "video", "audio"].iter().all(|kind| has(case, kind) == kinds.contains(kind));
    let mut cases = ["gemma4", "phi-multimodal"].into_iter().flat_map(|name| list::<Value>(&recorded(name)));
    cases.find(|case| case["model"] == model && fits(case)).unwrap()
}

type Ranges = Arc<Mutex<Vec<(String, u64, u64)>>>;

/// A folder that lists what is read from it, and what it is asked to keep.
struct Watched {
    folder: FolderSource,
    read: Ranges,
    kept: Ranges,
}

impl Source for Watched {
    fn name(&self) -> String {
        self.folder.name()
    }

    fn size<'a>(&'a self, file: &'a str) -> BoxFuture<'a, Result<Option<u64>, CheckpointError>> {
        self.folder.size(file)
    }

    fn read<'a>(&'a self, file: &'a str, offset: u64, len: usize) -> BoxFuture<'a, Result<Vec<u8>, CheckpointError>> {
        self.read.lock().unwrap().push((file.into(), offset, offset + len as u64));
        self.folder.read(file, offset, len)
    }

    fn keep<'a>(&'a self, file: &'a str, offset: u64, len: usize) -> BoxFuture<'a, Result<(), CheckpointError>> {
        self.kept.lock().unwrap().push((file.into(), offset, offset + len as u64));
        Box::pin(async { Ok(()) })
    }
}

fn watch(folder: &str, inputs: &[Input]) -> (ocellus::Model, Ranges, Ranges) {
    let (read, kept) = (Ranges::default(), Ranges::default());
    let source = Watched { folder: FolderSource::new(in_repository(folder)), read: read.clone(), kept: kept.clone() };
    let loader = Loader::new().device(DeviceChoice::Cpu).inputs(inputs.iter().copied());
    (block_on(loader.load_from(Box::new(source))).unwrap(), read, kept)
}

#[test]
fn a_tower_is_read_once_when_first_needed_and_only_from_what_was_kept() {
    for folder in [GEMMA, PHI[0], PHI[1]] {
        let (model, read, kept) = watch(folder, Input::ALL);
        let (at_load, kept) = (std::mem::take(&mut *read.lock().unwrap()), kept.lock().unwrap().clone());
        let overlap = |a: &(String, u64, u64), b: &(String, u64, u64)| a.0 == b.0 && a.1 < b.2 && b.1 < a.2;
        // The hub's adapters lie among their layers, which are read whole when they are as small as these.
        assert!(
            folder == PHI[0] || !at_load.iter().any(|read| kept.iter().any(|kept| overlap(read, kept))),
            "{folder}"
        );

        for (kinds, uploads) in
            [(&[][..], 0), (&["audio"], 1), (&["audio"], 0), (&["image"], 1), (&["image", "audio"], 0)]
        {
            assert_eq!(check(&model, &case_with(folder, kinds)).steps(Stage::Upload), uploads, "{folder}, {kinds:?}");
            let read = std::mem::take(&mut *read.lock().unwrap());
            assert_eq!(read.is_empty(), uploads == 0 && folder != GEMMA, "{folder}, {kinds:?}");
            let is_kept = |(file, start, end): &(String, u64, u64)| {
                kept.iter().any(|it| it.0 == *file && it.1 <= *start && *end <= it.2)
            };
            assert!(read.iter().all(is_kept), "{folder}, {kinds:?}");
        }
    }
}

#[test]
fn inputs_that_are_not_named_are_neither_fetched_nor_taken() {
    for folder in [GEMMA, PHI[0], PHI[1]] {
        let bytes = |kept: Ranges| kept.lock().unwrap().iter().map(|(_, start, end)| end - start).sum::<u64>();
        let sets: [&[Input]; 4] = [&[], &[Input::Image], &[Input::Audio], Input::ALL];
        let [text, sight, hearing, all] = sets.map(|inputs| bytes(watch(folder, inputs).2));
        assert!(
            text < sight.min(hearing) && all == sight + hearing - text,
            "{folder}: {text}, {sight}, {hearing}, {all}"
        );

        let model = watch(folder, &[Input::Audio]).0;
        [&[][..], &["audio"]].iter().for_each(|kinds| _ = check(&model, &case_with(folder, kinds)));
        let refused = refusal(&model, request(&case_with(folder, &["image"]), json!({})));
        assert!(matches!(refused, Some(Error::InputNotLoaded(Input::Image))), "{refused:?}");
    }
}

#[test]
fn an_upload_that_is_cancelled_is_made_by_the_next_request() {
    for device in DEVICES {
        let (model, case) = (load(PHI[1], device), case_with(PHI[1], &["image", "audio"]));
        let run = stream(&model, request(&case, json!({})), |event| stage_of(event) == Some(Stage::Upload));
        assert!(run.answer.token_ids.is_empty());
        assert_eq!(check(&model, &case).steps(Stage::Upload), 1);
    }
}

#[test]
fn requests_under_different_adapters_can_overlap() {
    for device in DEVICES {
        let model = load(PHI[0], device);
        let cases = [&[][..], &["audio"], &["image"], &["image", "audio"]].map(|kinds| case_with(PHI[0], kinds));
        std::thread::scope(|scope| cases.iter().for_each(|case| _ = scope.spawn(|| check(&model, case))));
    }
}
