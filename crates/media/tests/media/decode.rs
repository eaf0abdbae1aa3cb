//! Decoding against Pillow, and files that must be refused.

use ocellus_media::{Image, MediaError};

use crate::{fingerprint, in_repository, mean_difference, open, read, table};

const LOSSY: [&str; 5] = ["baseline.jpg", "progressive.jpg", "cmyk.jpg", "turned.jpg", "lossy.webp"];

fn sample(name: &str) -> Vec<u8> {
    read(&in_repository("tests/fixtures/images/formats").join(name))
}

fn refusal(bytes: &[u8]) -> String {
    let message = Image::decode(bytes).unwrap_err().to_string();
    assert!(message.contains("; ") && !message.contains('\n'), "not one line with a remedy: {message}");
    message
}

/// The table includes every pair of value and alpha, every EXIF orientation, palettes and 16-bit colour.
#[test]
fn lossless_files_give_pillows_pixels() {
    for row in table("decode.txt") {
        assert_eq!(fingerprint(&open(&in_repository(&row[0]))), row[1], "{}", row[0]);
    }
}

#[test]
fn lossy_files_come_out_upright_and_close() {
    let original = Image::decode(&sample("plain.png")).unwrap();
    for name in LOSSY {
        let difference = mean_difference(&Image::decode(&sample(name)).unwrap(), &original);
        assert!(difference < 3.0, "{name} is {difference} grey levels off");
    }
}

/// A cut that takes only a trailer may pass, but none may yield a partly filled picture.
#[test]
fn a_truncated_file_never_gives_other_pixels() {
    for name in LOSSY.into_iter().chain(["plain.png", "plain.bmp", "plain.tiff", "plain.gif", "lossless.webp"]) {
        let bytes = sample(name);
        let whole = fingerprint(&Image::decode(&bytes).unwrap());
        assert!(refusal(&bytes[..bytes.len() / 2]).contains("truncated"), "{name}");
        for length in 0..bytes.len() {
            if let Ok(image) = Image::decode(&bytes[..length]) {
                assert_eq!(fingerprint(&image), whole, "{name} cut to {length} bytes");
            }
        }
    }
}

#[test]
fn a_thumbnail_does_not_hide_truncation_and_a_trailer_is_no_damage() {
    let plain = sample("baseline.jpg");
    let segment_length = u16::try_from(plain.len() + 2).unwrap().to_be_bytes();
    let with_thumbnail = [&plain[..2], b"\xff\xe1", &segment_length, &plain, &plain[2..]].concat();
    assert!(refusal(&with_thumbnail[..with_thumbnail.len() - 50]).contains("truncated"));

    let with_trailer = [&with_thumbnail[..], b"\0\0\0\x18ftypmp42\xff\xe0"].concat();
    assert_eq!(Image::decode(&with_trailer).unwrap().pixels(), Image::decode(&plain).unwrap().pixels());
}

#[test]
fn the_pixel_limit_is_judged_from_the_header() {
    let declaring = |width: u32, height: u32| {
        let mut bytes = sample("plain.bmp");
        bytes[18..26].copy_from_slice([width.to_le_bytes(), height.to_le_bytes()].as_flattened());
        Image::decode(&bytes).unwrap_err()
    };
    assert!(matches!(declaring(60_000, 50_000), MediaError::LimitExceeded { name: "megapixels", .. }));
    assert!(matches!(declaring(12_000, 9_000), MediaError::Damaged { .. }), "108 megapixels are within the limit");
}

#[test]
fn other_formats_are_named() {
    let files: [(&[u8], &str); 10] = [
        (b"", "empty"),
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "HEIC"),
        (b"\0\0\0\x1cftypavif\0\0\0\0avifmif1miaf", "AVIF"),
        (b"\0\0\0\x18ftypmif1\0\0\0\0mif1avif", "AVIF"),
        (b"\xff\x0a\xfa\x1f", "JPEG XL"),
        (b"%PDF-1.7\n%\xe2\xe3", "PDF"),
        (b"\xef\xbb\xbf<?xml version=\"1.0\"?>\n<svg width=\"1\"/>", "SVG"),
        (b"<!DOCTYPE html><body><svg/></body>", "HTML"),
        (b"\0\0\0\x10ftypmp42\0\0\0\0heic", "not a recognised image"),
        (b"a shopping list", "not a recognised image"),
    ];
    for (bytes, name) in files {
        let message = refusal(bytes);
        assert!(message.contains(name), "expected {name}: {message}");
    }
}
