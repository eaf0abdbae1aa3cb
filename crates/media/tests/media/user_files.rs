//! Pictures and sounds in the forms that users bring. They live outside the repository, so these tests run only
//! when `OCELLUS_SHARED` names the folder that holds their `media`.

use std::path::{Path, PathBuf};

use ocellus_media::Filter;

use crate::{audio, fingerprint, mean_difference, open};

fn collection() -> Option<PathBuf> {
    std::env::var_os("OCELLUS_SHARED").map(|shared| Path::new(&shared).join("media"))
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().unwrap_or_else(|error| panic!("{}: {error}", folder.display()));
    let files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    assert!(!files.is_empty(), "{} is empty", folder.display());
    files
}

#[test]
fn lossless_forms_give_the_same_pixels() {
    let Some(media) = collection() else { return };
    for original in ["colour.png", "grey.png"] {
        let expected = fingerprint(&open(&media.join(original)));
        for file in files_in(&media.join("same-as").join(original)) {
            assert_eq!(fingerprint(&open(&file)), expected, "{}", file.display());
        }
    }
}

#[test]
fn lossy_forms_are_upright_and_within_two_grey_levels() {
    let Some(media) = collection() else { return };
    let original = open(&media.join("colour.png"));
    for file in files_in(&media.join("close-to/colour.png")) {
        let difference = mean_difference(&open(&file), &original);
        assert!(difference <= 2.0, "{} is {difference} grey levels off", file.display());
    }
}

#[test]
fn odd_shapes_decode_and_fill_a_tile() {
    let Some(media) = collection() else { return };
    for file in files_in(&media.join("odd-shapes")) {
        let image = open(&file);
        assert!(file.ends_with(format!("{}x{}.png", image.width(), image.height())), "{image:?}");
        assert_eq!(image.resize(64, 64, Filter::Lanczos).pixels().len(), 64 * 64 * 3);
    }
}

#[test]
fn lossless_forms_give_the_same_samples() {
    let Some(media) = collection() else { return };
    let original = audio::decode(&media.join("sound.wav"));
    for file in files_in(&media.join("same-as/sound.wav")) {
        assert_eq!(audio::decode(&file), original, "{}", file.display());
    }
}

#[test]
fn lossy_and_resampled_sounds_line_up_with_the_original() {
    let Some(media) = collection() else { return };
    let original = audio::decode(&media.join("sound.wav"));
    for file in files_in(&media.join("close-to/sound.wav")) {
        let sound = audio::open(&file);
        assert_eq!(sound.samples().len(), original.samples().len(), "{}", file.display());
        let error = audio::relative_error(sound.samples(), original.samples());
        let limit = if file.extension().is_some_and(|extension| extension == "wav") { 0.002 } else { 0.1 };
        assert!(error < limit, "{} is off by {error}", file.display());
    }
}
