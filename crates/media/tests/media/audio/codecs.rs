//! Each codec and container against the sound that was encoded.

use std::ops::RangeInclusive;

use ocellus_media::{Audio, MediaError};

use super::{decode, folder, medium, mono, open, position_of, relative_error};
use crate::read;

/// Copies one channel to two. `-ac 2` would lower both by 3 dB.
const STEREO: &str = "-af pan=stereo|c0=c0|c1=c0";

/// Checks the timing and the level, and that the length exceeds the original's by `extra` samples.
#[track_caller]
fn assert_close(name: &str, audio: &Audio, limit: f32, extra: RangeInclusive<isize>) {
    let original = medium();
    let found = audio.samples().len().cast_signed() - original.len().cast_signed();
    let error = relative_error(audio.samples(), &original);
    assert!(extra.contains(&found) && error < limit, "{name} has {found} more samples and is off by {error}");
}

#[test]
fn lossless_files_give_the_same_samples() {
    let folder = folder();
    let cases = [
        ("s16.wav", ""),
        ("s24.wav", "-c:a pcm_s24le"),
        ("s32.wav", "-c:a pcm_s32le"),
        ("f32.wav", "-c:a pcm_f32le"),
        ("f64.wav", "-c:a pcm_f64le"),
        ("rf64.wav", "-rf64 always"),
        ("streamed.wav", "-seekable 0"),
        ("six.wav", "-af pan=5.1|c0=c0|c1=c0|c2=c0|c3=c0|c4=c0|c5=c0"),
        ("a.flac", STEREO),
        ("deep.flac", "-sample_fmt s32"),
        ("streamed.flac", "-seekable 0"),
        ("flac.ogg", "-c:a flac"),
        ("alac.m4a", "-c:a alac"),
        ("misnamed.mp3", "-f wav"),
    ];
    for (name, options) in cases {
        assert_eq!(decode(&folder.make(name, &format!("-i in.wav {options}"))), mono(&medium()), "{name}");
    }
}

#[test]
fn lossy_files_keep_their_length_and_timing() {
    let folder = folder();
    let cases = [
        ("alaw.wav", "-c:a pcm_alaw".into()),
        ("mulaw.wav", "-c:a pcm_mulaw".into()),
        ("cbr.mp3", format!("{STEREO} -ar 44100 -b:a 256k")),
        ("vbr.mp3", "-ar 48000 -q:a 0".into()),
        ("mpeg2.mp3", "-b:a 128k".into()),
        ("mpeg2-stereo.mp3", format!("{STEREO} -ar 22050 -b:a 160k")),
        ("a.ogg", format!("{STEREO} -ar 44100 -c:a libvorbis -q:a 8")),
        ("low.ogg", "-c:a libvorbis -q:a 8".into()),
        ("a.m4a", format!("{STEREO} -ar 44100 -b:a 192k")),
        ("early-index.m4a", "-ar 48000 -b:a 128k -movflags faststart".into()),
        ("low.m4a", "-b:a 96k".into()),
        ("film.mp4", "-f lavfi -i color=s=16x16:d=3 -b:a 96k".into()),
    ];
    for (name, options) in cases {
        assert_close(name, &decode(&folder.make(name, &format!("-i in.wav {options}"))), 0.07, 0..=1);
    }
    for codec in ["pcm_u8", "adpcm_ms", "adpcm_ima_wav"] {
        assert_close(codec, &decode(&folder.make("a.wav", &format!("-i in.wav -c:a {codec}"))), 0.15, 0..=2048);
    }
}

#[test]
fn files_that_state_no_length_lose_nothing() {
    let folder = folder();
    // The loud start makes a guess from the first frames' bit rate far too short.
    let bare = "-f lavfi -i anoisesrc=d=1:r=16000 -af apad=whole_dur=5 -q:a 0 -write_xing 0";
    let fragments = "-i in.wav -af apad=whole_dur=5 -movflags empty_moov -frag_duration 500000";
    for (name, options) in [("a.mp3", bare), ("a.m4a", fragments)] {
        let seconds = decode(&folder.make(name, options)).seconds();
        assert!((5.0..5.2).contains(&seconds), "{name} lasts {seconds}");
    }
}

#[test]
fn a_streamed_wav_may_state_any_of_the_usual_stand_ins_for_its_size() {
    let mut bytes = read(&folder().0.join("in.wav"));
    for (outer, inner) in [(0, 0), (36, 0), (0x7fff_f024, 0x7fff_f000), (0x8000_0024, 1 << 31), (u32::MAX, u32::MAX)] {
        bytes[4..8].copy_from_slice(&outer.to_le_bytes());
        bytes[40..44].copy_from_slice(&inner.to_le_bytes());
        assert_eq!(Audio::decode(&bytes).unwrap(), mono(&medium()), "{inner:x}");
    }
}

#[test]
fn joined_files_are_heard_in_turn() {
    let folder = folder();
    for extension in ["mp3", "ogg"] {
        let first = folder.make(&format!("1.{extension}"), "-i in.wav -ar 44100 -ac 2");
        let second = folder.make(&format!("2.{extension}"), "-i in.wav -ar 24000 -t 1");
        let joined = Audio::decode(&[read(&first), read(&second)].concat()).unwrap();
        assert_eq!(joined, mono(&[decode(&first).samples(), decode(&second).samples()].concat()), "{extension}");
    }
}

#[test]
fn tags_and_cover_art_are_passed_over() {
    let folder = folder();
    folder.make("cover.png", "-f lavfi -i testsrc=s=300x300 -frames:v 1");
    let covered = "-i in.wav -i cover.png -map 0 -map 1 -c:v copy -disposition:v attached_pic";
    let id3v1 = [&b"TAG"[..], &[b' '; 125]].concat();
    for extension in ["mp3", "flac", "m4a"] {
        let plain = decode(&folder.make(&format!("plain.{extension}"), "-i in.wav"));
        let bytes = read(&folder.make(&format!("covered.{extension}"), covered));
        assert_eq!(Audio::decode(&bytes).unwrap(), plain, "{extension}");
        assert_eq!(Audio::decode(&[&bytes[..], &id3v1].concat()).unwrap(), plain, "{extension}");
        if extension != "m4a" {
            assert_eq!(Audio::decode(&[b"ID3\x04\0\0\0\0\0\x03\0\0\0", &bytes[..]].concat()).unwrap(), plain);
        }
    }
}

#[test]
fn an_edit_list_chooses_what_is_heard() {
    let folder = folder();
    folder.make("whole.m4a", "-i in.wav -c:a alac");
    let cut = decode(&folder.make("cut.m4a", "-i whole.m4a -itsoffset -0.1 -i whole.m4a -map 1 -c copy"));
    assert_eq!(cut, mono(&medium()[1600..]));
}

#[test]
fn apples_gapless_tag_is_honoured() {
    let folder = folder();
    let mut bytes = read(&folder.make("a.m4a", "-i in.wav -b:a 96k -use_editlist 0"));
    let wrap = |name: &[u8], content: &[u8]| [&(content.len() as u32 + 8).to_be_bytes(), name, content].concat();
    let text = format!("\0\0\0\x01\0\0\0\0 00000000 00000400 00000064 {:016X}", medium().len() - 100);
    let parts = [
        wrap(b"mean", b"\0\0\0\0com.apple.iTunes"),
        wrap(b"name", b"\0\0\0\0iTunSMPB"),
        wrap(b"data", text.as_bytes()),
    ];
    let tag = wrap(b"----", &parts.concat());
    // The list of tags ends the file, and so do the boxes around it.
    for name in [b"moov", b"udta", b"meta", b"ilst"] {
        let start = position_of(name, &bytes) - 4;
        let size = (bytes.len() - start + tag.len()) as u32;
        bytes[start..][..4].copy_from_slice(&size.to_be_bytes());
    }
    assert_close("the tagged file", &Audio::decode(&[bytes, tag].concat()).unwrap(), 0.07, -100..=-100);
}

#[test]
fn other_codecs_are_named_and_go_through_ffmpeg() {
    let folder = folder();
    let opus = "-ar 48000 -c:a libopus -b:a 128k";
    let cases = [
        ("a.opus", opus, "Opus"),
        ("a.webm", opus, "Opus"),
        ("live.webm", "-c:a libopus -b:a 128k -live 1", "Opus"),
        ("opus.mp4", opus, "Opus"),
        ("film.mkv", "-f lavfi -i color=s=16x16:d=3 -c:a flac", "WebM or MKV"),
        ("a.aiff", "", "AIFF"),
        ("a.au", "", "AU"),
        ("a.caf", "", "CAF"),
        ("a.w64", "", "Wave64"),
        ("a.wv", "", "WavPack"),
        ("a.avi", "-c:a pcm_s16le", "AVI"),
        ("pcm.mov", "-c:a pcm_s16le", "this kind of MP4"),
    ];
    for (name, options, expected) in cases {
        let path = folder.make(name, &format!("-i in.wav {options}"));
        let refusal = Audio::decode(&read(&path));
        assert!(matches!(refusal, Err(MediaError::UnsupportedAudio { format }) if format == expected), "{refusal:?}");
        assert_close(name, &open(&path), 0.15, -1..=320);
    }
    // These state no delay.
    let fragments = "-i in.wav -f lavfi -i color=s=16x16:d=2 -movflags empty_moov+omit_tfhd_offset";
    assert!((2.3..2.5).contains(&open(&folder.make("fragments.mp4", fragments)).seconds()));
    for name in ["a.aac", "a.ac3", "a.mp2", "a.wma", "a.ts", "a.mpg", "a.flv"] {
        let seconds = open(&folder.make(name, "-i in.wav -ar 44100")).seconds();
        assert!((2.25..2.4).contains(&seconds), "{name} lasts {seconds}");
    }
}

#[test]
fn channels_are_averaged_with_and_without_ffmpeg() {
    let folder = folder();
    let quarter: Vec<_> = medium().iter().map(|sample| sample / 4.0).collect();
    for name in ["a.wav", "a.flac", "a.aiff"] {
        assert!(open(&folder.make(name, "-i in.wav -af pan=quad|c3=c0")).samples() == quarter, "{name}");
    }
}

#[test]
fn he_aac_is_not_taken_for_its_lower_half() {
    let folder = folder();
    let plain = read(&folder.make("a.m4a", "-i in.wav -ar 22050"));
    // ffmpeg ends the configuration by denying the extension. The first change affirms it, the second leads with it.
    let start = position_of(b"\x13\x88\x56\xe5\x00", &plain);
    for configuration in [b"\x13\x88\x56\xe5\xa0", b"\x2b\x8a\x08\x00\x00"] {
        let mut bytes = plain.clone();
        bytes[start..][..5].copy_from_slice(configuration);
        let message = Audio::decode(&bytes).unwrap_err().to_string();
        assert!(message.contains("HE-AAC"), "{message}");
    }
}
