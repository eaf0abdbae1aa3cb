//! Tests of the public API. `tests/reference` recorded the expected values from Pillow, torchvision and transformers.

mod audio;
mod decode;
mod encode;
mod folder;
mod layout;
mod limits;
mod photographs;
mod resize;
mod user_files;
mod video;

use std::fs;
use std::path::{Path, PathBuf};

use ocellus_media::Image;

/// A path given relative to the repository's root.
fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

fn read(path: &Path) -> Vec<u8> {
    fs::read(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

fn open(path: &Path) -> Image {
    Image::decode(&read(path)).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// The lines of a table in `tests/fixtures/answers`, split into words.
fn table(name: &str) -> Vec<Vec<String>> {
    let text = String::from_utf8(read(&in_repository("tests/fixtures/answers").join(name))).unwrap();
    let rows = text.lines().filter(|line| !line.starts_with('#'));
    let rows: Vec<_> = rows.map(|line| line.split(' ').map(String::from).collect()).collect();
    assert!(!rows.is_empty(), "{name} is empty");
    rows
}

/// The size and the FNV-1a hash of the pixels, written as the tables write them.
fn fingerprint(image: &Image) -> String {
    let step = |hash: u32, &byte: &u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    format!("{}x{}:{:08x}", image.width(), image.height(), image.pixels().iter().fold(0x811c_9dc5, step))
}

/// The mean absolute difference between two pictures of one size, in grey levels.
fn mean_difference(a: &Image, b: &Image) -> f64 {
    assert_eq!((a.width(), a.height()), (b.width(), b.height()));
    let total: f64 = a.pixels().iter().zip(b.pixels()).map(|(a, b)| f64::from(a.abs_diff(*b))).sum();
    total / a.pixels().len() as f64
}
