//! Files that must not be read, or not in part.

use std::path::Path;

use ocellus_media::Audio;

use super::{folder, position_of};
use crate::read;

#[track_caller]
fn assert_refused(path: &Path, words: &str) {
    let message = Audio::open(path).map_or_else(|error| error.to_string(), |audio| format!("{audio:?}"));
    assert!(message.contains(words) && !message.contains('\n'), "{}: {message}", path.display());
}

const BUILT_IN: [(&str, &str); 11] = [
    ("a.wav", ""),
    ("rf64.wav", "-rf64 always"),
    ("adpcm.wav", "-c:a adpcm_ms"),
    ("a.flac", ""),
    ("streamed.flac", "-seekable 0"),
    ("a.mp3", ""),
    ("bare.mp3", "-write_xing 0"),
    ("a.ogg", "-c:a libvorbis"),
    ("a.m4a", ""),
    ("alac.m4a", "-c:a alac -movflags faststart"),
    ("fragments.m4a", "-movflags empty_moov+skip_trailer -frag_duration 500000"),
];

#[test]
fn what_is_no_sound_is_named() {
    let folder = folder();
    assert_refused(&folder.0.join("absent.wav"), "cannot read the audio");
    assert_refused(&folder.0, "a folder");
    assert_refused(&folder.write("empty.wav", ""), "the file is empty");
    assert_refused(&folder.write("notes.mp3", "some words\n".repeat(500)), "not a recognised audio file");
    assert_refused(&folder.make("silent.wav", "-i in.wav -t 0"), "no samples");
    assert_refused(&folder.make("slow.wav", "-i in.wav -ar 500"), "500 Hz");
    assert_refused(&folder.make("photo.jpg", "-f lavfi -i testsrc -frames:v 1"), "not a recognised audio file");
    for name in ["film.mp4", "film.mkv"] {
        assert_refused(&folder.make(name, "-f lavfi -i color=s=16x16:d=1"), "no sound track");
    }
    let mut floats = read(&folder.make("floats.wav", "-i in.wav -c:a pcm_f32le"));
    floats[5000..5008].fill(0xff);
    assert_refused(&folder.write("floats.wav", floats), "not a number");
}

#[test]
fn a_playlist_is_not_followed() {
    let folder = folder();
    let (concat, hls) = ("ffconcat version 1.0\nfile in.wav\n", "#EXTM3U\n#EXTINF:1,\nin.wav\n#EXT-X-ENDLIST\n");
    for (name, text) in [("list.ffconcat", concat), ("list.opus", concat), ("list.m3u8", hls)] {
        assert_refused(&folder.write(name, text), "not a recognised audio file");
    }
}

#[test]
fn a_file_cut_short_is_refused() {
    let folder = folder();
    let others = ["a.opus", "a.webm", "a.aiff", "a.au", "a.w64", "a.caf", "a.avi", "a.aac", "a.wv", "a.wma"];
    for (name, options) in BUILT_IN.into_iter().chain(others.map(|name| (name, ""))) {
        let bytes = read(&folder.make(name, &format!("-i in.wav {options}")));
        for length in [30, bytes.len() / 2, bytes.len() - 11] {
            assert_refused(&folder.write(format!("{length}-{name}"), &bytes[..length]), "truncated or damaged");
        }
    }
}

#[test]
fn a_file_cut_between_frames_is_refused() {
    let folder = folder();
    // At this bit rate every frame has 288 bytes.
    let mp3 = read(&folder.make("a.mp3", "-i in.wav -b:a 64k"));
    assert_refused(&folder.write("a.mp3", &mp3[..mp3.len() - 288]), "fewer frames than it states");
    for codec in ["libvorbis", "libopus"] {
        let ogg = read(&folder.make("a.ogg", &format!("-i in.wav -c:a {codec} -page_duration 200000")));
        let page = ogg.len() / 2 + position_of(b"OggS", &ogg[ogg.len() / 2..]);
        let next = page + 4 + position_of(b"OggS", &ogg[page + 4..]);
        assert_refused(&folder.write("a.ogg", [&ogg[..page], &ogg[next..]].concat()), "a page is missing");
        if codec == "libvorbis" {
            assert_refused(&folder.write("a.ogg", &ogg[..page]), "ends early");
        }
    }
}

#[test]
fn a_hole_is_refused() {
    let folder = folder();
    let lossy_or_checked = BUILT_IN.into_iter().filter(|(name, _)| !name.ends_with("wav") && !name.starts_with("alac"));
    for (name, options) in lossy_or_checked.chain([("a.opus", ""), ("a.webm", "")]) {
        let mut bytes = read(&folder.make(name, &format!("-i in.wav {options}")));
        let middle = bytes.len() / 2;
        bytes[middle..][..1000].fill(0);
        assert_refused(&folder.write(name, bytes), "truncated or damaged");
    }
}

#[test]
fn an_index_that_points_outside_the_file_is_refused() {
    let folder = folder();
    let fragments = "-movflags empty_moov";
    for (name, options) in [(b"stco", ""), (b"tfhd", fragments), (b"trun", fragments)] {
        let mut bytes = read(&folder.make("a.m4a", &format!("-i in.wav {options}")));
        let place = position_of(name, &bytes) + 12;
        bytes[place] = 0xf0;
        assert_refused(&folder.write("a.m4a", bytes), "points past the end");
    }
}

#[test]
fn no_corruption_causes_a_panic() {
    let folder = folder();
    let mut state = 1_u64;
    let mut random = |limit: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % limit
    };
    for (name, options) in BUILT_IN {
        let path = folder.make(name, &format!("-i in.wav -t 0.2 -metadata_header_padding 0 {options}"));
        let whole = read(&path);
        assert!(Audio::decode(&whole).is_ok(), "{name}");
        for round in 0..400 {
            let mut bytes = whole.clone();
            for _ in 0..=random(3) {
                // Every other round keeps to the headers.
                let place = random(if round % 2 == 0 { bytes.len() } else { bytes.len().min(100) });
                bytes[place] = [0, 0xff, random(256) as u8][random(3)];
            }
            let _ = Audio::decode(&bytes);
        }
    }
}
