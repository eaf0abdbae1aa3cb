//! Why a picture or a video was refused.

/// A picture or a video that cannot be used. Each message is one line that ends with the remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum MediaError {
    /// The file holds no bytes.
    #[error("the image file is empty; copy or download it again")]
    Empty,

    /// The bytes begin like no format that is known here.
    #[error("not a recognised image; use a JPEG, PNG, WebP, GIF, BMP or TIFF file")]
    UnknownFormat,

    /// The format is recognised, but there is no decoder for it.
    #[error("cannot read {format} files; {remedy}")]
    UnsupportedFormat {
        /// The format's usual name.
        format: &'static str,
        /// How to get a file that can be read.
        remedy: &'static str,
    },

    /// The file uses a part of its format that the decoder lacks.
    #[error("this kind of {format} image is not supported ({cause}); save it as an ordinary PNG or JPEG")]
    UnsupportedVariant {
        /// The format's usual name.
        format: &'static str,
        /// What the decoder reported.
        cause: String,
    },

    /// The file is cut short or corrupt.
    #[error("the {format} image is truncated or damaged ({cause}); copy or export it again")]
    Damaged {
        /// The format's usual name.
        format: &'static str,
        /// What the decoder reported.
        cause: String,
    },

    /// The header declares more pixels than the limit.
    #[error("the image is {width}x{height}, over the limit of {max_megapixels} megapixels; scale it down")]
    TooManyPixels {
        /// The declared width.
        width: usize,
        /// The declared height.
        height: usize,
        /// The limit.
        max_megapixels: usize,
    },

    /// Decoding would allocate more than the limit.
    #[error("the image needs too much memory to decode; scale it down or save it with 8 bits a channel")]
    TooMuchMemory,

    /// The width or the height is zero.
    #[error("the image is {width}x{height}; give one with at least one pixel")]
    NoPixels {
        /// The given width.
        width: usize,
        /// The given height.
        height: usize,
    },

    /// A pixel buffer's length does not fit its stated size.
    #[error("{length} bytes are not a {width}x{height} RGB image; give three bytes a pixel, with no alpha or padding")]
    WrongLength {
        /// The given width.
        width: usize,
        /// The given height.
        height: usize,
        /// The buffer's length in bytes.
        length: usize,
    },

    /// A video was made of no frames.
    #[error("the video has no frames; give at least one")]
    NoFrames,

    /// The frames given for a video differ in size.
    #[error(
        "frame {index} is {}x{} but the first is {}x{}; give frames of one size",
        found[0], found[1], first[0], first[1]
    )]
    MixedFrameSizes {
        /// The first frame that differs, counted from zero.
        index: usize,
        /// Its width and height.
        found: [usize; 2],
        /// The width and height of the first frame.
        first: [usize; 2],
    },

    /// The frame rate given for a video is not finite and positive.
    #[error("the frame rate is {rate}; give a positive number of frames a second")]
    BadFrameRate {
        /// The given rate.
        rate: f64,
    },

    /// Frames were asked for in descending order.
    #[error("the frame indices are out of order; sort them from first to last")]
    FramesOutOfOrder,

    /// A frame past the end was asked for.
    #[error("the video has no frame {index}; give indices below {frame_count}")]
    NoSuchFrame {
        /// The given index.
        index: usize,
        /// How many frames the video has.
        frame_count: usize,
    },

    /// ffmpeg is not installed.
    #[error(
        "reading a video needs {program}, which is not on PATH; install ffmpeg with `apt install ffmpeg`, \
        `brew install ffmpeg` or `winget install ffmpeg`"
    )]
    FfmpegMissing {
        /// `ffmpeg`, or `ffprobe`, which comes with it.
        program: &'static str,
    },

    /// The installed ffmpeg is too old or does not start.
    #[error("the installed ffmpeg cannot be used ({cause}); install ffmpeg 5.1 or later")]
    FfmpegUnusable {
        /// What ffmpeg or the system reported.
        cause: String,
    },

    /// The path does not lead to a file that can be read.
    #[error("cannot read the video ({cause}); give the path of a readable file")]
    VideoUnreadable {
        /// What the system reported.
        cause: String,
    },

    /// The file begins like no container that is read here.
    #[error("not a recognised video; use an MP4, MOV, WebM, MKV or GIF file, or convert it to one")]
    UnknownVideoFormat,

    /// A picture was given as a video.
    #[error("the file is a {format} picture, not a video; give it as an image, or convert an animation to MP4 or GIF")]
    PictureAsVideo {
        /// The format's usual name.
        format: &'static str,
    },

    /// The file holds only sound, cover art or subtitles.
    #[error("the file has no video track; give one with moving pictures, not only sound")]
    NoVideoStream,

    /// The installed ffmpeg has no decoder for the video.
    #[error("the installed ffmpeg cannot decode the video's codec ({codec}); export the video again, as H.264")]
    UnsupportedCodec {
        /// ffmpeg's name for the codec.
        codec: String,
    },

    /// The video file is empty, cut short or corrupt.
    #[error("the video is truncated or damaged ({cause}); copy or export it again")]
    VideoDamaged {
        /// What was found.
        cause: String,
    },

    /// A frame has more pixels than the limit.
    #[error("the video is {width}x{height}, over the limit of {max_megapixels} megapixels a frame; scale it down")]
    VideoTooLarge {
        /// The declared width.
        width: usize,
        /// The declared height.
        height: usize,
        /// The limit.
        max_megapixels: usize,
    },
}
