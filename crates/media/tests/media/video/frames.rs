//! Videos made of decoded frames.

use ocellus_media::{Image, MediaError, Video};

fn grey(width: usize, level: u8) -> Image {
    Image::from_rgb(width, 2, vec![level; width * 6]).unwrap()
}

#[test]
fn frames_come_back_as_they_are_asked_for() {
    fn shareable(video: impl Send + Sync + Clone) -> impl Sized {
        video
    }
    let video = Video::from_frames(vec![grey(3, 0), grey(3, 1), grey(3, 2)], Some(2.5)).unwrap();
    assert_eq!((video.size(), video.frame_count(), video.frame_rate()), ([3, 2], 3, Some(2.5)));
    let mut levels = Vec::new();
    video.for_each_frame(&[0, 2, 2], |frame| levels.push(frame.pixels()[0])).unwrap();
    assert_eq!(levels, [0, 2, 2]);
    assert!(matches!(video.for_each_frame(&[1, 0], |_| panic!()), Err(MediaError::FramesOutOfOrder)));
    assert!(matches!(video.for_each_frame(&[0, 3], |_| panic!()), Err(MediaError::NoSuchFrame { index: 3, .. })));
    shareable(video);
}

#[test]
fn frames_that_make_no_video_are_refused() {
    assert!(matches!(Video::from_frames(Vec::new(), None), Err(MediaError::NoFrames)));
    let mixed = Video::from_frames(vec![grey(3, 0), grey(4, 0)], None).unwrap_err();
    assert_eq!(mixed.to_string(), "frame 1 is 4x2 but the first is 3x2; give frames of one size");
    for rate in [0.0, -1.0, f64::NAN, f64::INFINITY] {
        assert!(matches!(Video::from_frames(vec![grey(3, 0)], Some(rate)), Err(MediaError::BadFrameRate { .. })));
    }
}
