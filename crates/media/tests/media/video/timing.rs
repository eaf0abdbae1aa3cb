//! Which frames a file gives, and at what rate.

use super::{Folder, all_numbers, numbered, numbers, open};
use crate::read;

#[test]
fn every_container_gives_each_frame_once() {
    let folder = Folder::new();
    for (name, options) in [
        ("plain.mp4", ""),
        ("fragments.mp4", "-g 5 -movflags frag_keyframe+empty_moov"),
        ("hevc.mov", "-c:v libx265 -pix_fmt yuv420p10le"),
        ("sound-first.mp4", "-f lavfi -i sine=d=5 -map 1 -map 0"),
        ("plain.webm", ""),
        ("live.webm", "-c:v libvpx -live 1"),
        ("plain.mkv", ""),
        ("plain.gif", ""),
    ] {
        let video = open(&folder.make(name, &format!("{} {options}", numbered(23))));
        assert_eq!((video.size(), video.frame_count(), video.frame_rate()), ([96, 16], 23, Some(10.0)), "{name}");
        assert_eq!(all_numbers(&video), Vec::from_iter(0..23), "{name}");
        assert_eq!(numbers(&video, &[3, 3, 9, 22, 22]), [3, 3, 9, 22, 22], "{name}");
        assert_eq!(numbers(&video, &[]), [], "{name}");
    }
}

#[test]
fn a_single_frame_is_a_video() {
    let folder = Folder::new();
    for name in ["one.mp4", "one.webm", "one.gif"] {
        let video = open(&folder.make(name, &numbered(1)));
        assert_eq!(all_numbers(&video), [0], "{name}");
        assert!(video.frame_rate().is_some_and(|rate| rate > 0.0), "{name}");
    }
}

#[test]
fn a_variable_rate_neither_repeats_nor_drops_frames() {
    let folder = Folder::new();
    for name in ["slowing.mp4", "slowing.webm", "slowing.gif"] {
        let video = open(&folder.make(name, &format!("{} -vf setpts=N*N -fps_mode passthrough", numbered(12))));
        assert_eq!(all_numbers(&video), Vec::from_iter(0..12), "{name}");
    }
}

#[test]
fn frames_outside_an_edit_list_do_not_count() {
    let folder = Folder::new();
    folder.make("whole.mp4", &numbered(30));
    let video = open(&folder.make("trimmed.mp4", "-ss 1.2 -i whole.mp4 -c copy"));
    assert_eq!(all_numbers(&video), Vec::from_iter(12..30));
}

#[test]
fn frames_that_lean_on_a_part_cut_away_do_not_count() {
    let folder = Folder::new();
    folder.make("whole.mp4", &format!("{} -g 10 -sc_threshold 0", numbered(30)));
    let video = open(&folder.make("cut.mkv", r"-i whole.mp4 -c copy -bsf:v noise=drop=lt(n\,3)"));
    assert_eq!(all_numbers(&video), Vec::from_iter(10..30));
}

#[test]
fn cover_art_is_passed_over() {
    let folder = Folder::new();
    folder.make("cover.png", "-f lavfi -i color=s=320x240 -frames:v 1");
    let options = "-i cover.png -map 1 -map 0 -c:v:0 copy -disposition:v:0 attached_pic";
    let video = open(&folder.make("covered.mp4", &format!("{} {options}", numbered(5))));
    assert_eq!((video.size(), all_numbers(&video)), ([96, 16], vec![0, 1, 2, 3, 4]));
}

#[test]
fn a_change_of_size_keeps_the_count_and_the_first_size() {
    let folder = Folder::new();
    let first = folder.make("first.h264", &format!("{} -bf 0", numbered(6)));
    let later = "-bf 0 -vf trim=start_frame=6,setpts=N,scale=192:48 -pix_fmt yuv420p";
    let second = folder.make("second.h264", &format!("{} {later}", numbered(12)));
    folder.write("both.h264", [read(&first), read(&second)].concat());
    let video = open(&folder.make("both.mp4", "-r 10 -i both.h264 -c copy"));
    assert_eq!((video.size(), video.frame_count()), ([96, 16], 12));
    assert_eq!(numbers(&video, &[1, 5, 6, 10]), [1, 5, 6, 10]);
}

#[test]
fn an_orientation_note_on_some_frames_keeps_the_count() {
    let folder = Folder::new();
    let note = "-g 5 -bsf:v h264_metadata=display_orientation=insert:flip=vertical";
    let video = open(&folder.make("noted.mp4", &format!("{} {note}", numbered(12))));
    assert_eq!(numbers(&video, &[0, 3, 7, 11]), [0, 3, 7, 11]);
}

#[test]
fn a_long_video_gives_many_scattered_frames() {
    let folder = Folder::new();
    let video = open(&folder.make("long.mp4", &format!("{} -preset ultrafast", numbered(4000))));
    for count in [768, 1777] {
        let indices: Vec<_> = (0..count).map(|step| step * 3999 / (count - 1)).collect();
        assert_eq!(numbers(&video, &indices), indices);
    }
}
