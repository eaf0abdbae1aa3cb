//! Writing pictures.

use ocellus_media::{Image, MediaError};

use crate::{in_repository, mean_difference, open};

#[test]
fn each_extension_gives_its_format_and_the_same_picture() {
    let original = open(&in_repository("tests/fixtures/images/126x70.png"));
    let formats: [(&[&str], &[u8], f64); 6] = [
        (&["png", "PNG"], b"\x89PNG", 0.0),
        (&["jpg", "Jpeg"], b"\xff\xd8", 3.0),
        (&["webp"], b"RIFF", 0.0),
        (&["gif"], b"GIF8", 5.0),
        (&["bmp"], b"BM", 0.0),
        (&["tif", "tiff"], b"II*", 0.0),
    ];
    for (extensions, signature, tolerance) in formats {
        for extension in extensions {
            Image::check_extension(extension).unwrap();
            let file = original.encode(extension).unwrap();
            assert!(file.starts_with(signature), "{extension}");
            let difference = mean_difference(&Image::decode(&file).unwrap(), &original);
            assert!(difference <= tolerance, "{extension} is {difference} grey levels off");
        }
    }
}

#[test]
fn other_extensions_are_refused() {
    let dot = Image::from_rgb(1, 1, vec![0; 3]).unwrap();
    for extension in ["", "svg", "avif", "png "] {
        let message = Image::check_extension(extension).unwrap_err().to_string();
        assert!(message.contains(&format!("{extension:?}; use .png")), "{message}");
        assert_eq!(dot.encode(extension).unwrap_err().to_string(), message);
    }
}

#[test]
fn a_picture_too_long_for_its_format_is_refused() {
    let strip = Image::from_rgb(70_000, 1, vec![0; 70_000 * 3]).unwrap();
    for extension in ["jpg", "webp", "gif", "bmp"] {
        assert!(matches!(strip.encode(extension), Err(MediaError::Unwritable { .. })), "{extension}");
    }
    assert_eq!(Image::decode(&strip.encode("png").unwrap()).unwrap(), strip);
}
