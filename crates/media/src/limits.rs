//! How large a picture, and how long a sound or a video, may be.

use crate::MediaError;

/// What a file may hold at most. A few kilobytes can declare more than any memory, so a header is judged first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MediaLimits {
    /// Millions of pixels in a picture, or in one frame of a video.
    pub megapixels: u64,
    /// The length of a sound, of which each second takes 64 kB.
    pub audio_seconds: u64,
    /// The length of a video.
    pub video_seconds: u64,
}

impl MediaLimits {
    /// Admits the 200-megapixel photographs of phones, and twelve hours of sound or video.
    pub const DEFAULT: MediaLimits = MediaLimits { megapixels: 220, audio_seconds: 43_200, video_seconds: 43_200 };

    pub(crate) fn pixels(self) -> u64 {
        self.megapixels.saturating_mul(1_000_000)
    }

    /// `what` has this width and height.
    pub(crate) fn check_size(self, what: &str, [width, height]: [usize; 2]) -> Result<(), MediaError> {
        if (width as u64).saturating_mul(height as u64) > self.pixels() {
            return Err(self.too_large(format!("the {what} is {width}x{height}")));
        }
        Ok(())
    }

    pub(crate) fn too_large(self, found: String) -> MediaError {
        MediaError::LimitExceeded { name: "megapixels", found, limit: self.megapixels }
    }

    pub(crate) fn check_video(self, seconds: f64) -> Result<(), MediaError> {
        if seconds > self.video_seconds as f64 {
            let found = format!("the video lasts at least {seconds:.1} seconds");
            return Err(MediaError::LimitExceeded { name: "video_seconds", found, limit: self.video_seconds });
        }
        Ok(())
    }
}

impl Default for MediaLimits {
    fn default() -> Self {
        Self::DEFAULT
    }
}
