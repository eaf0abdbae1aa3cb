//! Why a picture, a video or a sound was refused.

/// A picture, a video or a sound that cannot be used. Each message is one line that ends with the remedy.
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

    /// The picture, the sound or the video is larger than [`MediaLimits`](crate::MediaLimits) allow.
    #[error("{found}, over the limit {name} of {limit}; raise it with --limit {name}=N (limits in code)")]
    LimitExceeded {
        /// The limit's field.
        name: &'static str,
        /// What was found, as a clause.
        found: String,
        /// The limit's value.
        limit: u64,
    },

    /// Only ffmpeg decodes this kind of picture, and it is missing or failed.
    #[error(
        "reading {format} pictures needs ffmpeg, which did not decode this one ({cause}); convert it to JPEG or PNG, \
        or install ffmpeg with `apt install ffmpeg`, `brew install ffmpeg` or `winget install ffmpeg`"
    )]
    PictureNeedsFfmpeg {
        /// The format's usual name.
        format: &'static str,
        /// What ffmpeg or the system reported.
        cause: String,
    },

    /// Decoding would take far more memory than the picture's pixels, or than can be addressed.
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

    /// A file name's extension stands for no format that can be written.
    #[error("cannot write an image with the extension {extension:?}; use .png, .jpg, .webp, .gif, .bmp or .tiff")]
    UnknownExtension {
        /// The given extension.
        extension: String,
    },

    /// The format cannot hold the picture.
    #[error("cannot write the image as {format} ({cause}); write it as PNG or TIFF, or scale it down")]
    Unwritable {
        /// The format's usual name.
        format: &'static str,
        /// What stands in the way.
        cause: String,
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

    /// The path does not lead to a file or a pipe that can be read.
    #[error("cannot read the audio ({cause}); give the path of a readable file")]
    AudioUnreadable {
        /// What the system reported.
        cause: String,
    },

    /// The bytes begin like no sound file that is known here.
    #[error("not a recognised audio file; use a WAV, FLAC, MP3, Ogg Vorbis or M4A file, or convert it to one")]
    UnknownAudioFormat,

    /// Only ffmpeg decodes this kind of sound, and ffmpeg reads only files.
    #[error("there is no built-in decoder for {format} audio; convert it to WAV, FLAC, MP3 or Ogg Vorbis")]
    UnsupportedAudio {
        /// The codec's usual name, or failing that the container's.
        format: &'static str,
    },

    /// Only ffmpeg decodes this kind of sound, and it is not installed.
    #[error(
        "reading {format} audio needs ffmpeg, which is not on PATH; convert the file to WAV, FLAC or MP3, or install \
        ffmpeg with `apt install ffmpeg`, `brew install ffmpeg` or `winget install ffmpeg`"
    )]
    AudioNeedsFfmpeg {
        /// The codec's usual name, or failing that the container's.
        format: &'static str,
    },

    /// The file holds only pictures or subtitles.
    #[error("the file has no sound track; give one with sound")]
    NoAudioStream,

    /// The sound file is empty, cut short or corrupt.
    #[error("the audio is truncated or damaged ({cause}); copy or export it again")]
    AudioDamaged {
        /// What was found.
        cause: String,
    },

    /// A sound has no length.
    #[error("the audio has no samples; give a recording that is not empty")]
    NoSamples,

    /// A sample is infinite or not a number, or so large that resampling makes it so.
    #[error("the audio has samples that are infinite, not a number or far too large; give samples between -1 and 1")]
    NonFiniteSamples,

    /// The sample rate is none that sound is recorded at.
    #[error("the sample rate is {rate} Hz; give audio at {min} to {max} Hz")]
    BadSampleRate {
        /// The given rate.
        rate: u32,
        /// The lowest rate allowed.
        min: u32,
        /// The highest rate allowed.
        max: u32,
    },

    /// The samples do not divide among the channels.
    #[error("{length} samples do not divide into {channels} channels; give one or more channels of equal length")]
    RaggedChannels {
        /// How many samples were given.
        length: usize,
        /// The given number of channels.
        channels: usize,
    },

    /// The sound is longer than memory holds.
    #[error("the audio is longer than the {minutes} minutes that can be held in memory; split it into shorter files")]
    AudioTooLong {
        /// How much was decoded.
        minutes: usize,
    },

    /// A setting of the log-mel front end is out of range.
    #[error("the audio feature setting `{name}` is out of range; it must be {allowed}")]
    BadMelSetting {
        /// The field of [`MelSettings`](crate::MelSettings).
        name: &'static str,
        /// The values that it may take.
        allowed: &'static str,
    },
}

impl MediaError {
    /// A stable name for the kind of failure. Videos count as images.
    pub fn code(&self) -> &'static str {
        match self {
            Self::LimitExceeded { .. } => "limit_exceeded",
            Self::AudioUnreadable { .. }
            | Self::UnknownAudioFormat
            | Self::UnsupportedAudio { .. }
            | Self::AudioNeedsFfmpeg { .. }
            | Self::NoAudioStream
            | Self::AudioDamaged { .. }
            | Self::NoSamples
            | Self::NonFiniteSamples
            | Self::BadSampleRate { .. }
            | Self::RaggedChannels { .. }
            | Self::AudioTooLong { .. }
            | Self::BadMelSetting { .. } => "invalid_audio",
            _ => "invalid_image",
        }
    }
}
