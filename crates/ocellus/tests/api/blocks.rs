//! What single answers cannot show: the tower's own output, and steps of several sequences.

use std::sync::Arc;

use ocellus::{Input, block_on};
use ocellus_checkpoint::{Checkpoint, FolderSource};
use ocellus_models::{CacheShape, Family, ImageOptions, Network, Parts};
use ocellus_shaders::{Cursor, Device, Recording, Sampling, choose_tokens};
use serde_json::Value;

use crate::{DEVICES, TINY_LLAMA, in_repository, list, read_image, recorded, text_cases};

pub fn network(folder: &str, device: &Device) -> Network {
    let checkpoint = Arc::new(Checkpoint::new(Box::new(FolderSource::new(in_repository(folder)))));
    let config = block_on(checkpoint.required_json("config.json")).unwrap();
    let parts = Parts {
        checkpoint: &checkpoint,
        config: &config,
        device,
        progress: &|_, _| {},
        inputs: Input::ALL,
        checks_only: false,
        tuning: None,
        inventory: None,
    };
    block_on(Family::of(&config).unwrap().load(parts)).unwrap()
}

/// Small buffers make a tower work in pieces of patches, and by groups of heads.
#[test]
fn each_tower_equals_the_reference_whole_and_in_pieces() {
    for recorded in list::<Value>(&recorded("towers")).into_iter().chain([recorded("tower")]) {
        let (model, expected) = (recorded["model"].as_str().unwrap(), list::<Vec<f32>>(&recorded["features"]).concat());
        for (choice, limit) in
            DEVICES.into_iter().flat_map(|choice| [(choice, u64::MAX), (choice, 15_000), (choice, 1)])
        {
            let device = block_on(Device::open(choice)).unwrap().with_max_weight_buffer(limit);
            let vision = network(model, &device).vision.unwrap();
            let mut options = ImageOptions::default();
            options.splitting = Some(false);
            let tiles = vision.preprocessor.prepare(&read_image(&recorded["image"]), options).unwrap().tiles;
            let pieces = block_on(block_on(vision.tower.upload(&device)).unwrap().encode(&device, &tiles[0])).unwrap();
            let actual: Vec<f32> = pieces.iter().flat_map(|piece| block_on(device.read(piece)).unwrap()).collect();
            assert_eq!((tiles.len(), actual.len(), pieces.len() == 1), (1, expected.len(), limit == u64::MAX));
            for (actual, expected) in actual.iter().zip(&expected) {
                assert!((actual - expected).abs() < 5e-5, "{actual} is not {expected} in {model} on {device:?}");
            }
        }
    }
}

#[test]
fn the_cache_of_a_windowed_layer_stays_bounded() {
    let device = Device::cpu();
    let bytes = |folder: &str| {
        let decoder = network(folder, &device).decoder;
        let shape = |capacity| CacheShape { sequences: 3, shared: capacity / 2, capacity, long: false, adapter: None };
        [400, 1000].map(|capacity| decoder.cache(&device, shape(capacity)).unwrap().bytes())
    };
    let ([short, long], [full_short, full_long]) = (bytes("tests/fixtures/tiny-mistral"), bytes(TINY_LLAMA));
    assert!(short == long && full_long * 2 == full_short * 5, "{short}, {long}, {full_short}, {full_long}");
}

#[test]
fn fp8_weights_take_a_byte_each() {
    let folder = "tests/fixtures/tiny-ministral3-fp8";
    let text = &crate::read_json(&in_repository(folder).join("config.json"))["text_config"];
    let size = |name: &str| text[name].as_u64().unwrap();
    let (width, mlp, head) = (size("hidden_size"), size("intermediate_size"), size("head_dim"));
    let (queries, keys) = (head * size("num_attention_heads"), head * size("num_key_value_heads"));
    // A row is padded to whole vectors of 16 bytes, and has one more for its scale.
    let row = |columns: u64| columns.next_multiple_of(16) + 16;
    let layer = (queries + 2 * keys + 2 * mlp) * row(width) + width * (row(queries) + row(mlp));
    let expected = size("num_hidden_layers") * layer + size("vocab_size") * width.next_multiple_of(8) * 2;
    for choice in DEVICES {
        assert_eq!(network(folder, &block_on(Device::open(choice)).unwrap()).decoder.bytes_per_step(0), expected);
    }
}

#[test]
fn sequences_of_different_lengths_decode_in_one_step() {
    const STEPS: usize = 6;
    let cases = text_cases();
    let ids = |name| cases.iter().map(move |case| list::<u32>(&case["expected"][name]));
    let sequences: Vec<_> =
        ids("prompt_token_ids").zip(ids("token_ids")).filter(|(_, answer)| answer.len() >= STEPS).collect();
    let longest = sequences.iter().map(|(prompt, _)| prompt.len()).max().unwrap();

    // A few sequences and many take different products.
    for (choice, count) in DEVICES.into_iter().flat_map(|choice| [(choice, 3), (choice, 6)]) {
        let device = block_on(Device::open(choice)).unwrap();
        let decoder = network(TINY_LLAMA, &device).decoder;
        let sequences: Vec<_> = sequences.iter().cycle().take(count).collect();
        let at = |slot: usize, index: usize, token| Cursor {
            token,
            position: [index as u32; 3],
            sequence: slot as u32,
            index: index as u32,
        };

        let mut cache = decoder
            .cache(&device, CacheShape { sequences: count, shared: 0, capacity: longest, long: false, adapter: None })
            .unwrap();
        for (slot, (prompt, _)) in sequences.iter().enumerate() {
            let cursors: Vec<Cursor> = (0..prompt.len() - 1).map(|index| at(slot, index, prompt[index])).collect();
            for chunk in cursors.chunks(decoder.prefill_chunk(&device, longest)) {
                block_on(decoder.prefill(&device, decoder.embed(&device, chunk), chunk, &mut cache)).unwrap();
            }
        }
        cache.grow(&device, longest + STEPS).unwrap();

        let last = |(slot, (prompt, _)): (usize, &&(Vec<u32>, _))| at(slot, prompt.len() - 1, prompt[prompt.len() - 1]);
        let mut cursors = Cursor::upload(&device, &sequences.iter().enumerate().map(last).collect::<Vec<_>>());
        let sampling = Sampling::upload(&device, &vec![Sampling::GREEDY; count]);
        let mut recording = Recording::default();
        for step in 0..STEPS {
            let run = |device: &Device| {
                choose_tokens(device, &decoder.step(device, &cursors, None, &mut cache), &sampling, &mut cursors)
            };
            recording.run(&device, run).unwrap();
            let actual: Vec<u32> =
                block_on(Cursor::read(&device, &cursors)).unwrap().iter().map(|cursor| cursor.token).collect();
            let expected: Vec<u32> = sequences.iter().map(|(_, answer)| answer[step]).collect();
            assert_eq!(actual, expected, "step {step} on {device:?}");
        }
    }
}
