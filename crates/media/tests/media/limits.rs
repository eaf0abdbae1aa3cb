//! Each limit admits what reaches it, refuses what passes it, and can be raised.

use std::fmt::Debug;

use ocellus_media::{Audio, Image, MediaError, MediaLimits, Video};

use crate::folder::Folder;
use crate::{in_repository, read};

fn all(limit: u64) -> MediaLimits {
    MediaLimits { megapixels: limit, audio_seconds: limit, video_seconds: limit }
}

#[track_caller]
fn assert_over(result: Result<impl Debug, MediaError>, words: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.code(), "limit_exceeded", "{error}");
    assert!(error.to_string().contains(words) && error.to_string().contains("raise it"), "{error}");
}

#[test]
fn pixels_are_limited_in_every_format() {
    let folder = Folder::new();
    let picture = "-f lavfi -i color=s=1200x1000,format=rgb24 -frames:v 1";
    for name in ["a.png", "a.jpg", "a.gif", "a.bmp", "a.tiff"] {
        let bytes = read(&folder.make(name, picture));
        assert_over(Image::decode_within(&bytes, all(1)), "1200x1000, over the limit megapixels of 1");
        assert_over(Video::from_pictures_within(vec![bytes.clone()], None, all(1)), "megapixels of 1");
        assert_eq!(Image::decode_within(&bytes, all(u64::MAX)).unwrap().width(), 1200, "{name}");
    }
    let video = folder.make("a.mp4", &format!("{picture} -preset ultrafast"));
    assert_over(Video::open_within(&video, all(1)), "megapixels of 1");
    assert_eq!(Video::open_within(&video, all(u64::MAX)).unwrap().size(), [1200, 1000]);
}

#[test]
fn a_heic_is_judged_by_the_size_that_it_states() {
    let mut bytes = read(&in_repository("tests/fixtures/images/photographs/tiles.heic"));
    let size = bytes.windows(4).position(|name| name == b"ispe").unwrap() + 8;
    bytes[size..][..8].copy_from_slice([60_000_u32.to_be_bytes(); 2].as_flattened());
    assert_over(Image::decode(&bytes), "60000x60000");
}

#[test]
fn a_sound_is_refused_by_its_header_or_else_at_the_limit() {
    let folder = Folder::new();
    for (name, options, found) in [
        ("a.wav", "", "4"),
        ("a.flac", "", "4"),
        ("a.mp3", "", "4"),
        ("a.m4a", "", "4"),
        ("streamed.flac", "-seekable 0", "more than 2"),
        ("a.opus", "", "more than 2"),
    ] {
        let path = folder.make(name, &format!("-f lavfi -i sine=d=4.5:r=16000 {options}"));
        let words = format!("lasts {found} seconds, over the limit audio_seconds of 2");
        assert_over(Audio::open_within(&path, all(2)), &words);
        assert!(Audio::open_within(&path, all(u64::MAX)).unwrap().seconds() > 4.4, "{name}");
    }
    assert_eq!(Audio::from_samples_within(&[0.0; 8000], 8000, 1, all(1)).unwrap().seconds(), 1.0);
    assert_over(Audio::from_samples_within(&[0.0; 8001], 8000, 1, all(1)), "audio_seconds of 1");
}

#[test]
fn a_video_is_refused_by_its_header_or_else_at_the_limit() {
    let folder = Folder::new();
    for (name, options, found) in [("a.mp4", "", "8.0"), ("a.gif", "", "8.0"), ("live.webm", "-live 1", "3.0")] {
        let path = folder.make(name, &format!("-f lavfi -i testsrc=s=32x32:r=1:d=8 {options}"));
        let words = format!("{found} seconds, over the limit video_seconds of 2");
        assert_over(Video::open_within(&path, all(2)), &words);
        assert_eq!(Video::open_within(&path, all(9)).unwrap().frame_count(), 8, "{name}");
    }
    assert_over(Video::from_pictures_within(vec![Vec::new(); 5], Some(2.0), all(2)), "video_seconds of 2");
}
