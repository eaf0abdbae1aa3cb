//! Images, and what is read of a video before ffmpeg gets it.

use std::sync::LazyLock;

use ocellus_fuzz::{Parser, accepted, files};
use ocellus_media::{Image, MediaError, Video};

use crate::{LIMITS, file_of, wholes};

static IMAGES: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| files("tests/fixtures/images"));
static VIDEOS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| files("fuzz/seeds/videos"));

pub const IMAGE: Parser =
    Parser { name: "image", seeds: || IMAGES.clone(), rounds: 3000, property: an_image_is_whole_and_within_the_limit };

pub const VIDEO: Parser =
    Parser { name: "video", seeds: || VIDEOS.clone(), rounds: 500, property: a_cut_video_never_reaches_ffmpeg };

fn an_image_is_whole_and_within_the_limit(file: &[u8]) -> Option<()> {
    let image = accepted(Image::decode_within(file, LIMITS))?;
    let is_same = |other: Image| (other.width(), other.pixels()) == (image.width(), image.pixels());
    let area = image.width() * image.height();
    assert!((1..=LIMITS.megapixels * 1_000_000).contains(&(area as u64)), "it has {area} pixels");
    assert_eq!(image.pixels().len(), 3 * area);
    for whole in wholes(file, &IMAGES) {
        assert!(is_same(Image::decode(whole).unwrap()), "a part of a file gave another picture");
    }
    if area <= 4096 {
        assert!(is_same(Image::decode(&image.encode("bmp").unwrap()).unwrap()), "saving it changed it");
    }
    Some(())
}

fn a_cut_video_never_reaches_ffmpeg(file: &[u8]) -> Option<()> {
    match Video::open(file_of(file).path()) {
        Ok(_) => panic!("ffmpeg was not hidden"),
        Err(MediaError::FfmpegMissing { .. }) => {}
        Err(refusal) => return accepted(Err(refusal)),
    }
    // A GIF may lack its last byte. A longer cut may fall between two blocks, which only ffmpeg can tell.
    let missing = wholes(file, &VIDEOS).map(|whole| whole.len() - file.len()).find(|count| (2..=16).contains(count));
    assert_eq!(missing, None);
    Some(())
}
