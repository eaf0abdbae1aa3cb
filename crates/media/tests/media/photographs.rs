//! Pictures as cameras and editors save them. `tests/reference/photographs.py` wrote each beside what Pillow shows.

use std::path::PathBuf;

use ocellus_media::Image;

use crate::folder::Folder;
use crate::{in_repository, mean_difference, open, read};

fn photograph(name: &str) -> PathBuf {
    in_repository("tests/fixtures/images/photographs").join(name)
}

#[track_caller]
fn assert_as_pillow(names: &[&str], grey_levels: f64) {
    for name in names {
        let difference = mean_difference(&open(&photograph(name)), &open(&photograph(&format!("{name}.png"))));
        assert!(difference <= grey_levels, "{name} is {difference} grey levels off");
    }
}

#[test]
fn a_heic_is_joined_cropped_turned_and_laid_on_white() {
    let turned = ["orientation-2.heic", "orientation-6.heic", "orientation-7.heic"];
    assert_as_pillow(&turned, 2.0);
    assert_as_pillow(&["tiles.heic", "transparent.heic", "limited-709.heic", "ten-bits.heic"], 2.0);
}

#[test]
fn an_avif_is_turned_and_laid_on_white() {
    assert_as_pillow(&["orientation-2.avif", "orientation-6.avif", "orientation-7.avif", "transparent.avif"], 2.0);
}

#[test]
fn premultiplied_colours_are_not_multiplied_again() {
    assert_as_pillow(&["premultiplied.avif"], 2.0);
}

#[test]
fn a_tiff_is_turned() {
    assert_as_pillow(&["orientation-6.tiff"], 0.0);
}

#[test]
fn a_wide_gamut_profile_is_ignored() {
    assert_as_pillow(&["wide-gamut.png", "wide-gamut.webp", "wide-gamut.tiff"], 0.0);
    assert_as_pillow(&["wide-gamut.jpg", "wide-gamut.heic", "wide-gamut.avif"], 2.0);
}

#[test]
fn an_animation_gives_its_first_frame() {
    assert_as_pillow(&["animated.gif", "animated.png", "animated.webp"], 0.0);
    assert_as_pillow(&["animated.avif"], 2.0);
}

#[test]
fn a_heic_or_avif_cut_short_is_refused() {
    for name in ["tiles.heic", "transparent.avif"] {
        let bytes = read(&photograph(name));
        for length in 32..bytes.len() {
            let message = Image::decode(&bytes[..length]).unwrap_err().to_string();
            assert!(message.contains("truncated"), "{name} cut to {length} bytes: {message}");
        }
    }
}

#[test]
#[cfg(unix)]
fn without_ffmpeg_the_format_and_the_ways_out_are_named() {
    if crate::folder::is_inner(|folder, test| _ = test.env("PATH", &folder.0)) {
        for (name, format) in [("tiles.heic", "HEIC"), ("transparent.avif", "AVIF")] {
            let message = Image::decode(&read(&photograph(name))).unwrap_err().to_string();
            assert!([format, "JPEG or PNG", "install ffmpeg"].iter().all(|it| message.contains(it)), "{message}");
        }
    }
}

#[test]
fn a_sideways_photograph_of_48_megapixels_is_upright_and_held_once() {
    let folder = Folder::new();
    let left_is_black = "-f lavfi -i color=white:s=8000x6000,drawbox=w=4000:h=6000:c=black:t=fill -frames:v 1";
    let stored = read(&folder.make("large.jpg", left_is_black));
    let quarter_turn = b"\xff\xe1\0\x22Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
    let image = Image::decode(&[&stored[..2], quarter_turn, &stored[2..]].concat()).unwrap();
    assert_eq!((image.width(), image.height()), (6000, 8000));
    let is_white = [0, 7999].map(|row| image.crop(3000, row, 1, 1).pixels()[1] > 127);
    assert_eq!(is_white, [false, true], "the top is black and the bottom white");
    let copy = image.clone();
    assert!(std::ptr::eq(image.pixels(), copy.pixels()), "a conversation clones its pictures at every turn");
}
