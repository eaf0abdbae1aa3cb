//! Paths and files that are unusual or wrong.

use std::ffi::OsString;
use std::path::Path;

use ocellus_media::{Image, MediaError, Video};

use super::{Folder, all_numbers, numbered, open};
use crate::read;

#[track_caller]
fn assert_refused(path: &Path, cause: &str) {
    let message = Video::open(path).expect_err(&path.to_string_lossy()).to_string();
    assert!(message.contains(cause) && message.contains("; ") && !message.contains('\n'), "{path:?}: {message}");
}

#[test]
fn a_name_is_only_a_name() {
    let folder = Folder::new();
    let bytes = read(&folder.make("plain.gif", &numbered(3)));
    let mut names = ["-i", "-", "frame%d.gif", "a b's [1].mp4", "фото 写真", "list.m3u8"].map(OsString::from).to_vec();
    if cfg!(unix) {
        names.extend(["pipe:0", "concat:a|b", "12:30.gif", "*?\n.gif"].map(OsString::from));
    }
    #[cfg(target_os = "linux")]
    names.push(std::os::unix::ffi::OsStringExt::from_vec(b"caf\xe9.gif".into()));
    for name in names {
        assert_eq!(all_numbers(&open(&folder.write(name, &bytes))), [0, 1, 2]);
    }
}

#[test]
fn a_playlist_is_not_followed() {
    let folder = Folder::new();
    folder.make("other.mp4", &numbered(3));
    let concat = "ffconcat version 1.0\nfile other.mp4\n";
    let hls = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nother.mp4\n#EXT-X-ENDLIST\n";
    for (name, text) in [("list.ffconcat", concat), ("list.mp4", concat), ("list.m3u8", hls)] {
        assert_refused(&folder.write(name, text), "not a recognised video");
    }
}

#[test]
fn what_is_no_video_is_named() {
    let folder = Folder::new();
    assert_refused(&folder.0.join("absent.mp4"), "cannot read the video");
    assert_refused(&folder.0, "a folder");
    assert_refused(&folder.write("empty.mp4", ""), "the file is empty");
    assert_refused(&folder.write("notes.txt", "some words\n".repeat(500)), "not a recognised video");
    assert_refused(&folder.make("cover.png", &numbered(1)), "PNG picture");
    assert_refused(&folder.make("photo.jpg", &numbered(1)), "JPEG picture");
    assert_refused(&folder.make("sound.mp4", "-f lavfi -i sine=d=1"), "no video track");
    let covered = "-f lavfi -i sine=d=1 -i cover.png -map 0 -map 1 -c:v copy -disposition:v attached_pic";
    assert_refused(&folder.make("song.m4a", covered), "no video track");
}

#[test]
fn an_unknown_codec_is_named() {
    let folder = Folder::new();
    let mut bytes = read(&folder.make("plain.mov", &format!("{} -c:v qtrle", numbered(3))));
    let tag = bytes.windows(4).rposition(|name| name == b"rle ").unwrap();
    bytes[tag..][..4].copy_from_slice(b"wxyz");
    assert_refused(&folder.write("unknown.mov", bytes), "codec (wxyz)");
}

#[test]
fn a_file_cut_short_is_refused() {
    let folder = Folder::new();
    for (name, options) in [("a.mp4", ""), ("b.mp4", "-movflags faststart"), ("c.webm", ""), ("d.gif", "")] {
        let bytes = read(&folder.make(name, &format!("{} {options}", numbered(40))));
        for length in [10, 40, bytes.len() / 2, bytes.len() - 3] {
            assert_refused(&folder.write(format!("{length}-{name}"), &bytes[..length]), "truncated or damaged");
        }
        let padded = folder.write(name, [&bytes[..], b"a trailer that some camera appended"].concat());
        assert_eq!(open(&padded).frame_count(), 40, "{name}");
    }
}

#[test]
fn a_file_that_shrinks_after_opening_is_an_error() {
    let folder = Folder::new();
    let video = open(&folder.make("clip.mp4", &numbered(9)));
    folder.make("clip.mp4", &numbered(3));
    assert!(matches!(video.for_each_frame(&[1, 8], |_| {}), Err(MediaError::VideoDamaged { .. })));
}

#[test]
fn frames_have_the_pixel_limit_of_pictures() {
    let folder = Folder::new();
    let mut bytes = read(&folder.make("small.gif", &numbered(2)));
    bytes[6..10].copy_from_slice([15_000_u16.to_le_bytes(); 2].as_flattened());
    let Err(MediaError::LimitExceeded { limit, .. }) = Image::decode(&bytes) else { panic!() };
    let cause = format!("15000x15000, over the limit megapixels of {limit}");
    assert_refused(&folder.write("huge.gif", bytes), &cause);
}
