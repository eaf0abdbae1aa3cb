//! How ffmpeg is run. Each test runs again in a process of its own, which has its own `PATH` and children.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use ocellus_media::Video;

use super::{Folder, numbered, open};
use crate::folder;

/// As [`folder::is_inner`], in a folder that holds `clip.mp4`.
fn is_inner(prepare: impl FnOnce(&Folder, &mut Command)) -> bool {
    folder::is_inner(|folder, test| {
        folder.make("clip.mp4", &numbered(200));
        prepare(folder, test);
    })
}

#[test]
fn a_missing_ffmpeg_is_explained() {
    if is_inner(|folder, test| _ = test.env("PATH", &folder.0)) {
        let message = Video::open("clip.mp4").unwrap_err().to_string();
        assert!(message.contains("not on PATH") && message.contains("apt install ffmpeg"), "{message}");
    }
}

#[test]
fn a_flood_of_complaints_blocks_nothing() {
    let script = "#!/bin/sh\nn=0\nwhile [ $((n += 1)) -lt 20000 ]; do echo '[h264 @ 0x1] bad slice.'; done >&2\nexit 1";
    if is_inner(|folder, test| {
        fs::set_permissions(folder.write("ffprobe", script), fs::Permissions::from_mode(0o755)).unwrap();
        test.env("PATH", &folder.0);
    }) {
        assert!(Video::open("clip.mp4").unwrap_err().to_string().contains("(bad slice)"));
    }
}

#[test]
fn a_relative_path_is_only_a_path() {
    if is_inner(|_, _| {}) {
        let mut name = "clip.mp4";
        for next in ["-", "-y.mp4", "pipe:0"] {
            fs::rename(name, next).unwrap();
            assert_eq!(super::numbers(&open(next.as_ref()), &[7]), [7]);
            name = next;
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
fn no_child_outlives_a_call() {
    if is_inner(|_, _| {}) {
        let children = || fs::read_to_string("/proc/thread-self/children").unwrap_or_default();
        let video = open("clip.mp4".as_ref());
        video.for_each_frame(&[0], |_| {}).unwrap();
        assert_eq!(children(), "");
        assert!(std::panic::catch_unwind(|| video.for_each_frame(&Vec::from_iter(0..200), |_| panic!())).is_err());
        assert_eq!(children(), "");
    }
}
