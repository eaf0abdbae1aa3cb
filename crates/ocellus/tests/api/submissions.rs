//! No submission to a GPU grows with the input, since Windows resets a GPU that stays in one for two seconds. A meter
//! counts the work without doing it.

use ocellus::{Audio, DeviceChoice, Image, block_on};
use ocellus_models::{CacheShape, ImageOptions, Network, Sound};
use ocellus_shaders::{Cursor, Device, Meter};

use crate::TINY_LLAMA;
use crate::blocks::network;
use crate::full_size::write_checkpoint;

/// Twice what attention may do in one dispatch, which leaves as much again for the products around it.
const CEILING: u64 = 1 << 37;

fn gpu() -> Device {
    block_on(Device::open(DeviceChoice::NATIVE_GPU)).unwrap()
}

fn largest(device: &Device, work: impl FnOnce(&Device)) -> u64 {
    let meter = Meter::counting(device);
    work(meter.device());
    assert!(meter.largest_submission() > 0);
    meter.largest_submission()
}

/// Of the last chunk of a prompt, which attends to the most.
fn of_prompt(device: &Device, Network { decoder, .. }: &Network, length: usize) -> u64 {
    let shape = CacheShape { sequences: 1, shared: 0, capacity: length, long: false, adapter: None };
    let mut cache = decoder.cache(device, shape).unwrap();
    let chunk = (length - decoder.prefill_chunk(device, length)) as u32..length as u32;
    let cursors: Vec<_> = chunk.map(|index| Cursor { position: [index; 3], index, ..Cursor::default() }).collect();
    largest(device, |device| {
        block_on(decoder.prefill(device, decoder.embed(device, &cursors), &cursors, &mut cache)).unwrap();
    })
}

/// A video's frames go through the tower as such pictures, one after another.
fn of_picture(device: &Device, network: &Network, [width, height]: [usize; 2]) -> u64 {
    let vision = network.vision.as_ref().unwrap();
    let picture = Image::from_rgb(width, height, vec![90; width * height * 3]).unwrap();
    let prepared = vision.preprocessor.prepare(&picture, ImageOptions::default()).unwrap();
    assert_eq!(prepared.grid, Some([1, height / 28, width / 28]));
    let tower = block_on(vision.tower.upload(device)).unwrap();
    largest(device, |device| _ = block_on(tower.encode(device, &prepared.tiles[0])).unwrap())
}

#[test]
fn ten_times_the_prompt_or_the_pixels_stay_under_one_ceiling() {
    let (folder, device) = (tempfile::tempdir().unwrap(), gpu());
    write_checkpoint(folder.path());
    let network = network(folder.path().to_str().unwrap(), &device);

    // A chunk of full length at the end of the longer would be over it.
    let prompts = [3_200, 32_000].map(|length| of_prompt(&device, &network, length));
    assert!(prompts.iter().all(|&work| work <= CEILING), "{prompts:?}");

    // Attention comes in groups of whole heads, which fill their allowance a little more or less.
    let [small, large] = [[812, 616], [2576, 1932]].map(|size| of_picture(&device, &network, size));
    assert!(large <= CEILING && large <= small + small / 4, "{small}, {large}");
}

#[test]
fn a_cache_ten_times_as_long_is_copied_in_pieces_of_the_same_size() {
    let device = gpu();
    let decoder = network(TINY_LLAMA, &device).decoder;
    let [short, long] = [5_000, 50_000].map(|capacity| {
        let shape = CacheShape { sequences: 1, shared: 0, capacity, long: false, adapter: None };
        let (mut cache, meter) = (decoder.cache(&device, shape).unwrap(), Meter::counting(&device));
        let held = cache.bytes();
        cache.grow(meter.device(), capacity + 1).unwrap();
        let copies = block_on(meter.take()).unwrap().into_iter().filter(|done| done.work.kernel == "gather");
        let bytes: Vec<_> = copies.map(|copy| copy.work.bytes).collect();
        // Each value is read and written.
        assert_eq!(bytes.iter().sum::<u64>(), 2 * held);
        bytes.into_iter().max()
    });
    assert_eq!(short, long);
}

#[test]
fn ten_times_the_sound_takes_no_larger_submission() {
    let device = gpu();
    let hearing = network("tests/fixtures/tiny-phi4mm", &device).hearing.unwrap();
    let tower = block_on(hearing.tower.upload(&device)).unwrap();
    let [short, long] = [45, 450].map(|seconds| {
        let silence = vec![0.0; seconds * Audio::SAMPLE_RATE as usize];
        let sound =
            Sound { audio: Audio::from_samples(&silence, Audio::SAMPLE_RATE, 1).unwrap(), beside_images: false };
        largest(&device, |device| _ = block_on(tower.encode(device, &sound)).unwrap())
    });
    assert!(long <= short, "{short}, {long}");
}
