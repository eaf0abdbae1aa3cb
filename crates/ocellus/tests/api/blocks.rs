//! What single answers cannot show: the tower's own output, and steps of several sequences.

use ocellus::block_on;
use ocellus_checkpoint::{Checkpoint, FolderSource};
use ocellus_models::{CacheShape, Family, ImageOptions, Network, Parts};
use ocellus_shaders::{Cursor, Device, Recording, Sampling, choose_tokens};

use crate::{DEVICES, TINY_LLAMA, in_repository, list, read_image, recorded, text_cases};

fn network(folder: &str, device: &Device) -> Network {
    let checkpoint = Checkpoint::new(Box::new(FolderSource::new(in_repository(folder))));
    let config = block_on(checkpoint.required_json("config.json")).unwrap();
    let parts = Parts { checkpoint: &checkpoint, config: &config, device, progress: &|_, _| {} };
    block_on(Family::of(&config).unwrap().load(parts)).unwrap()
}

#[test]
fn the_tower_equals_the_reference() {
    let recorded = recorded("tower");
    let expected = list::<Vec<f32>>(&recorded["features"]).concat();
    let image = read_image(&recorded["image"]);
    for choice in DEVICES {
        let device = block_on(Device::open(choice)).unwrap();
        let vision = network(recorded["model"].as_str().unwrap(), &device).vision.unwrap();
        let mut options = ImageOptions::default();
        options.splitting = Some(false);
        let tiles = vision.prepare(&image, options).unwrap().tiles;
        let actual = block_on(device.read(&vision.encode(&device, &tiles[0]))).unwrap();
        assert_eq!((tiles.len(), actual.len()), (1, expected.len()));
        for (actual, expected) in actual.iter().zip(&expected) {
            assert!((actual - expected).abs() < 5e-5, "{actual} is not {expected} on {device:?}");
        }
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
        let at = |start, index: usize, token| Cursor { token, position: [index as u32; 3], start, index: index as u32 };

        let mut cache = decoder.cache(&device, CacheShape { sequences: count, shared: 0, capacity: longest }).unwrap();
        for (slot, (prompt, _)) in sequences.iter().enumerate() {
            let cursors: Vec<Cursor> =
                (0..prompt.len() - 1).map(|index| at(cache.start(slot), index, prompt[index])).collect();
            decoder.prefill(&device, decoder.embed(&device, &cursors), &cursors, &mut cache);
        }
        cache.grow(&device, longest + STEPS).unwrap();

        let last = |(slot, (prompt, _)): (usize, &&(Vec<u32>, _))| {
            at(cache.start(slot), prompt.len() - 1, prompt[prompt.len() - 1])
        };
        let mut cursors = Cursor::upload(&device, &sequences.iter().enumerate().map(last).collect::<Vec<_>>());
        let sampling = Sampling::upload(&device, &vec![Sampling::GREEDY; count]);
        let mut recording = Recording::default();
        for step in 0..STEPS {
            let run = |device: &Device| {
                choose_tokens(device, &decoder.step(device, &cursors, &mut cache), &sampling, &mut cursors)
            };
            recording.run(&device, run).unwrap();
            let actual: Vec<u32> =
                block_on(Cursor::read(&device, &cursors)).unwrap().iter().map(|cursor| cursor.token).collect();
            let expected: Vec<u32> = sequences.iter().map(|(_, answer)| answer[step]).collect();
            assert_eq!(actual, expected, "step {step} on {device:?}");
        }
    }
}
